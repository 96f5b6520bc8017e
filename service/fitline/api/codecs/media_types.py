"""The media types of answers, and the choice among them."""

import re
from functools import lru_cache

JSON = "application/json"
CSV = "text/csv; charset=utf-8"
ARROW = "application/vnd.apache.arrow.stream"
BINARY = "application/octet-stream"


@lru_cache(maxsize=64)
def negotiate(accept: bytes | None) -> str:
    """The answer's media type: the one of ours that `Accept` weighs highest, or else JSON."""
    weights = {}
    for item in (accept or b"").decode("latin-1").lower().split(","):
        weight = re.search(r";\s*q=(\d(\.\d*)?)", item)
        weights[item.partition(";")[0].strip()] = float(weight[1]) if weight else 1.0

    def preference(media_type: str) -> tuple[float, int]:
        """The narrowest range that matches gives the weight (RFC 9110, 12.5.1), and wins among equal weights."""
        ranges = ["*/*", media_type.partition("/")[0] + "/*", media_type.partition(";")[0]]
        matches = [(weights[each], narrowness) for narrowness, each in enumerate(ranges) if each in weights]
        return matches[-1] if matches and matches[-1][0] else (0, 0)

    return max((JSON, CSV, ARROW), key=preference)

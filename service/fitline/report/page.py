"""The page around a report's contents. It carries its own scripts and styles, and its policy allows nothing else."""

import base64
import hashlib
import re
from functools import cache
from html import escape
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import orjson

from fitline.arrays import Floats

CONSOLE = Path(__file__).parents[1] / "console"

# The report shares these with the console. Each comes after those that it imports.
_MODULES = [CONSOLE / f"{name}.js" for name in ("dom", "format", "families", "results", "labels", "charts")]
_MODULES += [Path(__file__).with_name(f"{name}.js") for name in ("figures", "checks", "report")]

_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · fitline</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
<main class="report"><noscript>This report needs JavaScript.</noscript></main>
<script type="application/json" id="contents">{contents}</script>
<script>{plotly}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def render(model_id: str | None, contents: dict[str, Any]) -> bytes:
    # With no "<" in it, no text of a user's can end the script element.
    data = orjson.dumps({"id": model_id, **contents}, default=_packed).decode().replace("<", "\\u003c")
    title = escape(f"Report on {contents['model']['spec']['target']}")
    return _PAGE.format(policy=policy(), title=title, contents=data, **_inlined()).encode()


def plotly_script() -> Path:
    """Found without importing Plotly, which is slow to load and large."""
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))


@cache
def policy(*own: str) -> str:
    """A content security policy that allows a report's scripts and styles, and those from the sources in `own`."""
    inlined = _inlined()
    # Plotly adds two style elements of its own: an empty one for its rules, and one for maps.
    styles = [inlined["style"], "", *re.findall(r"textContent=`(\.maplibregl[^`]*)`", inlined["plotly"])]
    sources = {
        "script-src": [_hash(inlined["plotly"]), _hash(inlined["script"])],
        "style-src": [_hash(style) for style in styles],
        "img-src": ["data:"],
    }
    allowed = "; ".join(" ".join([kind, *own, *each]) for kind, each in sources.items())
    return f"default-src 'none'; {allowed}; base-uri 'none'; form-action 'none'"


def _inlined() -> dict[str, str]:
    modules = "\n".join(module.read_text("utf-8") for module in _MODULES)
    return {
        "style": (CONSOLE / "theme.css").read_text("utf-8"),
        "plotly": plotly_script().read_text("utf-8"),
        "script": re.sub(r"^import [^;]*;\n", "", modules, flags=re.MULTILINE),
    }


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _packed(values: Floats) -> dict[str, str]:
    """Exact, and as long whatever the values are."""
    return {"float64": base64.b64encode(values.astype("<f8").tobytes()).decode()}

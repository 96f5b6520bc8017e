"""The path under which a proxy publishes the service, such as /fitline."""

from collections.abc import Mapping

from fitline.settings import Settings, as_root_path

SCOPE_KEY = "fitline.prefix"


def prefix_of(headers: Mapping[bytes, bytes], settings: Settings) -> str:
    """The setting, or else what proxies say that they took off the path. Each proxy in a chain adds its own part."""
    if settings.root_path or not (forwarded := headers.get(b"x-forwarded-prefix")):
        return settings.root_path
    try:
        return "".join(as_root_path(part.strip()) for part in forwarded.decode("latin-1").split(","))
    except ValueError:  # No client can mend its proxy, and most never follow a Location.
        return ""

"""`fitline openapi`."""

import json


def openapi() -> None:
    """Print the OpenAPI document."""
    from fitline.api.http.framework import Framework
    from fitline.app import ROUTERS

    print(json.dumps(Framework(ROUTERS).openapi(), indent=2))

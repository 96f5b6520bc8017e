"""`fitline serve`."""

import gc
from pathlib import Path
from typing import Annotated

from typer import Option


def serve(
    host: Annotated[str | None, Option(help="The address to listen on.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, Option(help="The port; 0 picks a free one.", show_default="8000")] = None,
    data_dir: Annotated[
        Path | None, Option(help="Where datasets and models are kept.", show_default="the user's data directory")
    ] = None,
    store: Annotated[
        str | None, Option(help="'memory' or a database URL.", show_default="SQLite in the data folder")
    ] = None,
    workers: Annotated[int | None, Option(help="How many processes answer requests.", show_default="1")] = None,
    no_auth: Annotated[bool, Option("--no-auth", help="Listen beyond loopback without FITLINE_API_KEY.")] = False,
) -> None:
    """Run the service. Every option is also an environment variable, such as FITLINE_PORT."""
    gc.disable()  # Imports leave no garbage, and looking for it would slow the start. The server turns this back on.
    from fitline.server import process
    from fitline.settings import Settings

    process.run(
        Settings.load(host=host, port=port, data_dir=data_dir, store=store, workers=workers, no_auth=no_auth or None)
    )

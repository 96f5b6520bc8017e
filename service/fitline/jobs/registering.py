"""The registration of external files, as it runs in a worker process."""

from pathlib import Path

from fitline.engine import Threads
from fitline.errors import Notice, UnavailableError
from fitline.jobs.cluster import open_engine
from fitline.limits import MIB, Limits
from fitline.tables.external.registration import Listing, Registered, register
from fitline.tables.external.roots import Reach
from fitline.tables.options import ReadOptions

# No more than an upload brings. Such files need not wait for a cluster that has scaled down to nothing.
_SMALL_BYTES = 256 * MIB


def register_files(uri: str, options: ReadOptions, destination: Path, reach: Reach, limits: Limits) -> Registered:
    listing = Listing.of(uri, reach.roots)
    try:
        with open_engine(reach.scheduler) as engine:
            return register(listing, options, destination, limits, engine.map)
    except UnavailableError as error:
        if error.code != "cluster_unavailable" or listing.is_over(_SMALL_BYTES):
            raise
        message = f"{error.detail} The service read these files itself, since they are small; fits need the cluster."
        listing.warnings.append(Notice(code=error.code, message=message))
    return register(listing, options, destination, limits, Threads().map)

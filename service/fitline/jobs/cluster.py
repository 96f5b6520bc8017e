"""Passes on a Dask cluster. Tasks and results cross as pickles of our own, which Dask has no reason to look into."""

import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from importlib.metadata import version
from itertools import islice, takewhile
from typing import Any, TypeVar

from fitline.engine import Engine, Threads
from fitline.errors import FitlineError, UnavailableError
from fitline.limits import MIB
from fitline.tables.external.files import File
from fitline.tables.external.partitions import ExternalPartition, Span
from fitline.tables.selection import whole_partition

P = TypeVar("P")
T = TypeVar("T")
Waiting = Callable[[str | None], None]

CONNECT_SECONDS = 5.0
# How long a request, which has no job to show its wait in, waits for a first worker.
PATIENCE_SECONDS = 5.0
_POLL_SECONDS = 0.25
_SILENCE_SECONDS = 60.0
# Partitions under way for each thread of the cluster, so that a slow one at the head of the line idles no other.
_AHEAD = 4
_GATHERED_BYTES = 32 * MIB


@contextmanager
def open_engine(scheduler: str | None, waiting: Waiting | None = None) -> Iterator[Engine]:
    """`waiting` is told why nothing moves, and then None. Without it, a cluster with no worker is an error."""
    with ExitStack() as resources:
        yield Threads() if scheduler is None else Cluster(scheduler, waiting, resources)


class Cluster:
    """The engine that runs passes on Dask.

    It connects at the first pass over external files. Workers cannot see uploads, so those stay on this machine.
    """

    def __init__(self, scheduler: str, waiting: Waiting | None, resources: ExitStack) -> None:
        self._scheduler = scheduler
        self._waiting = waiting
        self._resources = resources
        self._client: Any = None
        # Fetching blocks while a lost result is made again, so this thread stays free to watch the cluster.
        self._fetcher = resources.enter_context(ThreadPoolExecutor(1))
        self._threads = 0
        self._watched = 0.0
        self._idle_since: float | None = None

    def map(self, task: Callable[[P], T], partitions: Sequence[P]) -> Iterator[T]:
        if not (partitions and isinstance(whole_partition(partitions[0]), ExternalPartition | Span | File)):
            yield from Threads().map(task, partitions)
            return
        with self._explaining():
            self._connect()
            for answer in self._answers(partial(_work, _release(), pickle.dumps(task)), map(pickle.dumps, partitions)):
                result = pickle.loads(answer)
                if isinstance(result, FitlineError):
                    raise result
                yield result

    def _answers(self, work: Callable[[bytes], bytes], partitions: Iterator[bytes]) -> Iterator[bytes]:
        """Results wait on the workers. They are fetched in order, as many at once as are ready and small enough."""
        under_way = deque[Any]()
        most = 1
        sent = 0
        while True:
            room = _AHEAD * max(self._threads, 1) - len(under_way)
            if more := list(islice(partitions, max(room, 0))):
                under_way += self._client.map(work, more, key="fitline", pure=False, priority=-sent)
                sent += len(more)
            if not under_way:
                return
            ready = sum(1 for _ in takewhile(lambda future: future.done(), islice(under_way, most)))
            fetching = self._fetcher.submit(self._client.gather, [under_way.popleft() for _ in range(max(ready, 1))])
            while not wait([fetching], _POLL_SECONDS).done:
                self._watch()
            if self._idle_since is not None or time.monotonic() > self._watched + 1:
                self._watch()
            answers = fetching.result()
            most = max(_GATHERED_BYTES // max(map(len, answers)), 1)
            yield from answers

    def _connect(self) -> None:
        if self._client is None:
            from distributed import Client  # Heavy, optional, and never loaded by the server.

            client = Client(self._scheduler, timeout=CONNECT_SECONDS, set_as_default=False, name="fitline")
            self._client = self._resources.enter_context(closing(client))
        self._watch()

    def _watch(self) -> None:
        if self._client.status != "running":
            raise ConnectionError
        self._threads = sum(self._client.nthreads(callback_timeout=_SILENCE_SECONDS).values())
        self._watched = time.monotonic()
        self._idle_since = None if self._threads else self._idle_since or self._watched
        if self._waiting:
            self._waiting(None if self._threads else f"Waiting for a worker to join the cluster at {self._scheduler}.")
        elif self._idle_since and self._watched > self._idle_since + PATIENCE_SECONDS:
            detail = f"The Dask cluster at {self._scheduler} has no worker. Start one, and try again."
            raise UnavailableError("cluster_unavailable", detail)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from distributed import KilledWorker

        cluster = f"The Dask scheduler at {self._scheduler} (FITLINE_DASK_SCHEDULER)"
        try:
            yield
        except FitlineError:
            raise
        except KilledWorker as error:
            detail = "Several workers died on the same partition, most likely for lack of memory. Give them more."
            raise UnavailableError("cluster_failed", detail) from error
        except Exception as error:
            if self._client is None:
                detail = f"{cluster} cannot be reached. Start it, or correct the address."
                raise UnavailableError("cluster_unavailable", detail) from error
            if isinstance(error, OSError | CancelledError) or self._client.status != "running":
                raise UnavailableError("cluster_unavailable", f"{cluster} has gone away. Start it again.") from error
            if isinstance(error, ImportError) or isinstance(error.__cause__, ImportError):
                raise _mismatch(_release()) from error
            raise


def _work(release: str, task: bytes, partition: bytes) -> bytes:
    """On a worker. A refusal is an answer like any other, so that Dask neither logs nor retries it."""
    try:
        if release != _release():
            raise _mismatch(release)
        return pickle.dumps(pickle.loads(task)(pickle.loads(partition)))
    except FitlineError as error:
        return pickle.dumps(error)


@cache
def _release() -> str:
    return version("fitline")


def _mismatch(release: str) -> UnavailableError:
    detail = f"The Dask scheduler and every worker need fitline {release} installed, as the service has."
    return UnavailableError("cluster_failed", detail)

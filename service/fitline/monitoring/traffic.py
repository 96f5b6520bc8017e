"""Counts the backlog into histograms every few seconds, and adds those to the store's."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

from fitline.arrays import Floats
from fitline.errors import FitlineError
from fitline.execution.executor import Executor
from fitline.monitoring.backlog import Backlog, Caller, WaitingRows
from fitline.monitoring.profiles import Profiles
from fitline.prediction.drift import drift, empty_histogram
from fitline.prediction.histograms import Histogrammer
from fitline.schemas.drift import KEPT_DAYS, Drift
from fitline.store.names import is_id
from fitline.store.served import ServedModel
from fitline.store.store import Store

log = logging.getLogger(__name__)

ROUND_SECONDS = 4.0
# Counting takes no more of a round's time than this. With thousands of busy models, some then wait for the next.
_ROUND_SHARE = 0.04
_CALLERS_AT_ONCE = 50
# Prometheus gets series for this many names, and one for all other models.
MOST_NAMES = 200
OTHER_MODELS = "(other)"
_SECONDS_PER_DAY = 86_400


def today() -> int:
    return int(time.time() // _SECONDS_PER_DAY)


class TrafficMonitor:
    """One process's counting. `add` takes a request's rows; `on_rows` hears a model's name and its rows by outcome."""

    def __init__(self, store: Store, executor: Executor, on_rows: Callable[[str, Counter[str]], None]) -> None:
        self.profiles = Profiles(store, executor)
        self._store = store
        self._on_rows = on_rows
        self._backlog = Backlog()
        self.add = self._backlog.add
        self._unsaved: dict[tuple[str, int], Floats] = {}
        self._counting = asyncio.Lock()
        self._profiling: asyncio.Task[None] | None = None
        self._holders: dict[str, str] = {}
        self._expired_on = 0

    async def __aenter__(self) -> Self:
        self._rounds = asyncio.create_task(self._keep_counting())
        return self

    async def __aexit__(self, *_: object) -> None:
        tasks = [task for task in (self._rounds, self._profiling) if task]
        async with self._counting:
            for task in tasks:
                task.cancel()
        await asyncio.wait(tasks)
        if self._store.available:
            await self.count()

    async def drift(self, served: ServedModel, days: int) -> Drift:
        """Over all processes. This one's rows are all in it, and the others' up to their last round."""
        profile = await self.profiles.get(served)
        await self.count(served)
        histogram = empty_histogram(profile)
        for counts in await self._store.traffic(lambda traffic: traffic.since(served.id, today() - days)):
            if counts.size == histogram.size:
                histogram += counts.reshape(histogram.shape)
        return await asyncio.to_thread(drift, served.model, profile, histogram)

    async def named_drifts(self) -> dict[str, Drift]:
        """Of today and yesterday, for the named models that had rows then."""
        await self._read_holders()
        busy = await self._store.traffic(lambda traffic: traffic.busy(set(self._holders.values()), today() - 1))
        drifts = {}
        for name, model_id in self._holders.items():
            with suppress(FitlineError):
                if model_id in busy and self.profiles.known(served := await self._store.serve(model_id)):
                    drifts[name] = await self.drift(served, 1)
        return drifts

    async def count(self, only: ServedModel | None = None) -> None:
        """One round, or one model's part of it. It never fails: what the store does not take waits for the next."""
        async with self._counting:
            try:
                await self._count_backlog(only)
                await self._save()
            except FitlineError as error:
                log.debug("Counts of predicted rows could not be stored: %s", error)
            except Exception:
                log.exception("Counting predicted rows failed")

    async def _keep_counting(self) -> None:
        while True:
            await asyncio.sleep(ROUND_SECONDS)
            await self.count()

    async def _count_backlog(self, only: ServedModel | None) -> None:
        waiting = [caller for caller in self._backlog.waiting if only is None or caller[0].id == only.id]
        callers = [caller for caller in waiting if self._is_ready(caller[0])]
        if self._store.available and any(is_id(reference) for _, reference, _ in callers):
            with suppress(FitlineError):
                await self._read_holders()
        names = {model_id: name for name, model_id in self._holders.items()}
        seconds = 0.0
        for start in range(0, len(callers), _CALLERS_AT_ONCE):
            if seconds > _ROUND_SHARE * ROUND_SECONDS:
                break
            taken = [(caller, self._backlog.take(caller)) for caller in callers[start : start + _CALLERS_AT_ONCE]]
            counted, spent = await asyncio.to_thread(self._count_rows, taken)
            seconds += spent
            for (served, reference, _), outcomes, histogram in counted:
                self._on_rows(names.get(served.id, OTHER_MODELS) if is_id(reference) else reference, outcomes)
                if histogram is not None:
                    key = served.id, today()
                    self._unsaved[key] = self._unsaved.get(key, 0) + histogram

    def _count_rows(
        self, taken: Sequence[tuple[Caller, WaitingRows]]
    ) -> tuple[list[tuple[Caller, Counter[str], Floats | None]], float]:
        """Each caller's outcomes and histogram, and the seconds that they took."""
        started = time.thread_time()
        counted = []
        for caller, waiting in taken:
            served, _, is_refused = caller
            histogrammer = Histogrammer(served.predictor, self.profiles.known(served))
            rows = histogrammer.read(waiting.batch())
            weight = waiting.n_rows / max(waiting.n_kept, 1)
            outcomes = Counter({outcome: round(weight * count) for outcome, count in rows.outcomes().items()})
            if is_refused:
                outcomes = Counter(refused=waiting.n_rows, unseen=outcomes["unseen"])
            counted.append((caller, outcomes, weight * histogrammer.count(rows) if histogrammer.profile else None))
        return counted, time.thread_time() - started

    def _is_ready(self, served: ServedModel) -> bool:
        """A model's rows wait while its profile is sought."""
        if self.profiles.is_settled(served):
            return True
        if self._profiling is None or self._profiling.done():
            self._profiling = asyncio.create_task(self._find_profiles())
        return False

    async def _find_profiles(self) -> None:
        for served in {served for served, _, _ in self._backlog.waiting}:
            with suppress(FitlineError):
                await self.profiles.get(served)

    async def _read_holders(self) -> None:
        self._holders = await self._store.names.holders(MOST_NAMES)

    async def _save(self) -> None:
        if self._unsaved:
            await self._store.traffic(lambda traffic: traffic.add(self._unsaved))
            self._unsaved = {}
        if self._expired_on != today():
            await self._store.traffic(lambda traffic: traffic.expire(today() - KEPT_DAYS))
            self._expired_on = today()

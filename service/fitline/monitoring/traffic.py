"""Counts the backlog into histograms every few seconds, and adds those to the store's."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from fitline.arrays import Floats
from fitline.errors import FitlineError
from fitline.execution.executor import Executor
from fitline.monitoring.backlog import Backlog, WaitingRows
from fitline.monitoring.profiles import Profiles
from fitline.prediction.drift import drift, empty_histogram
from fitline.prediction.histograms import Histogrammer
from fitline.prediction.profile import Profile
from fitline.schemas.drift import KEPT_DAYS, Drift
from fitline.store.names import is_id
from fitline.store.served import ServedModel
from fitline.store.store import Store

log = logging.getLogger(__name__)

ROUND_SECONDS = 4.0
# Counting takes no more of a round's time than this. With thousands of busy models, some then wait for the next.
_ROUND_SHARE = 0.04
_COUNTED_AT_ONCE = 50
# Prometheus gets series for this many names, and one for all other models.
MOST_NAMES = 200
OTHER_MODELS = "(other)"
_SECONDS_PER_DAY = 86_400


def today() -> int:
    return int(time.time() // _SECONDS_PER_DAY)


class _Counted(NamedTuple):
    rows: WaitingRows
    outcomes: Counter[str]
    histogram: Floats | None


def _count(waiting: WaitingRows, profile: Profile | None) -> _Counted:
    """Without a profile there is no histogram."""
    histogrammer = Histogrammer(waiting.served.predictor, profile)
    rows = histogrammer.read(waiting.batch())
    weight = waiting.n_rows / max(waiting.n_kept, 1)
    outcomes = Counter({outcome: round(weight * count) for outcome, count in rows.outcomes().items()})
    if waiting.is_refused:
        outcomes = Counter(refused=waiting.n_rows, unseen=outcomes["unseen"])
    return _Counted(waiting, outcomes, weight * histogrammer.count(rows) if profile else None)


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
        self._holders: dict[str, str] = {}
        self._expired_on = 0

    async def __aenter__(self) -> Self:
        self._rounds = asyncio.create_task(self._keep_counting())
        return self

    async def __aexit__(self, *_: object) -> None:
        async with self._counting:
            self._rounds.cancel()
        await asyncio.wait([self._rounds])
        if self._store.available:
            await self.count()
        await self.profiles.close()

    async def drift(self, served: ServedModel, days: int) -> Drift:
        """Over all processes. This one's rows are all in it, and the others' up to their last round."""
        profile = await self.profiles.get(served)
        await self.count(served)
        return await self._stored_drift(served, profile, days)

    async def _stored_drift(self, served: ServedModel, profile: Profile, days: int) -> Drift:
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
            if model_id in busy:
                with suppress(FitlineError):
                    served = await self._store.serve(model_id)
                    if self.profiles.seek(served) and (profile := self.profiles.known(served)):
                        drifts[name] = await self._stored_drift(served, profile, 1)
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
        wanted = [rows for rows in self._backlog.waiting() if only is None or rows.served.id == only.id]
        # A model's rows wait while its profile is sought.
        ready = [rows for rows in wanted if self.profiles.seek(rows.served)]
        if self._store.available and any(is_id(rows.reference) for rows in ready):
            with suppress(FitlineError):
                await self._read_holders()
        # Waiting rows keep their model in memory, so those of a model that has left the cache never wait for time.
        loaded = self._store.models.loaded.by_reference
        is_urgent = {rows: loaded.get(rows.served.id) is not rows.served for rows in ready}
        ready.sort(key=is_urgent.__getitem__, reverse=True)
        names = {model_id: name for name, model_id in self._holders.items()}
        seconds = 0.0
        for start in range(0, len(ready), _COUNTED_AT_ONCE):
            if seconds > _ROUND_SHARE * ROUND_SECONDS and not is_urgent[ready[start]]:
                break
            taken = ready[start : start + _COUNTED_AT_ONCE]
            for rows in taken:
                self._backlog.remove(rows)
            counted, spent = await asyncio.to_thread(self._count_each, taken)
            seconds += spent
            for rows, outcomes, histogram in counted:
                model_id = rows.served.id
                self._on_rows(names.get(model_id, OTHER_MODELS) if is_id(rows.reference) else rows.reference, outcomes)
                if histogram is not None:
                    key = model_id, today()
                    self._unsaved[key] = self._unsaved.get(key, 0) + histogram

    def _count_each(self, taken: Sequence[WaitingRows]) -> tuple[list[_Counted], float]:
        """The counts, and the seconds that they took. A model that fails loses only its own."""
        started = time.thread_time()
        counted = []
        for rows in taken:
            try:
                counted.append(_count(rows, self.profiles.known(rows.served)))
            except Exception:
                log.exception("Counting the predicted rows of model %s failed", rows.served.id)
        return counted, time.thread_time() - started

    async def _read_holders(self) -> None:
        self._holders = await self._store.names.holders(MOST_NAMES)

    async def _save(self) -> None:
        if self._unsaved:
            await self._store.traffic(lambda traffic: traffic.add(self._unsaved))
            self._unsaved = {}
        if self._expired_on != today():
            await self._store.traffic(lambda traffic: traffic.expire(today() - KEPT_DAYS))
            self._expired_on = today()

"""Histograms of the rows that models were asked about, by model and day. Days count from 1970 in UTC."""

import threading
from collections.abc import Collection, Mapping
from typing import Protocol

from fitline.arrays import Floats

# A model's id and a day.
ModelDay = tuple[str, int]


class Traffic(Protocol):
    """A part of the repository. Histograms come back flat."""

    def add(self, histograms: Mapping[ModelDay, Floats]) -> None:
        """Add them to the stored ones, all at once. A power cut may undo that."""

    def since(self, model_id: str, day: int) -> list[Floats]: ...

    def busy(self, model_ids: Collection[str], day: int) -> set[str]:
        """Those of these models that have a histogram of this day or a later one."""

    def expire(self, day: int) -> None:
        """Delete those of earlier days."""


def added(stored: Floats | None, histogram: Floats) -> Floats:
    """One of another size is from other bins, and is replaced."""
    return histogram.ravel() + (0 if stored is None or stored.size != histogram.size else stored)


class MemoryTraffic:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._days: dict[str, dict[int, Floats]] = {}

    def add(self, histograms: Mapping[ModelDay, Floats]) -> None:
        with self._lock:
            for (model_id, day), histogram in histograms.items():
                days = self._days.setdefault(model_id, {})
                days[day] = added(days.get(day), histogram)

    def since(self, model_id: str, day: int) -> list[Floats]:
        with self._lock:
            return [histogram for each, histogram in self._days.get(model_id, {}).items() if each >= day]

    def busy(self, model_ids: Collection[str], day: int) -> set[str]:
        return {model_id for model_id in model_ids if self.since(model_id, day)}

    def expire(self, day: int) -> None:
        with self._lock:
            for days in self._days.values():
                for earlier in [each for each in days if each < day]:
                    del days[earlier]

    def discard(self, model_ids: Collection[str]) -> None:
        with self._lock:
            for model_id in model_ids:
                self._days.pop(model_id, None)

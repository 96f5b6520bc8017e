"""The histograms of predicted rows, in SQL."""

from collections.abc import Collection, Mapping

import numpy as np
from sqlalchemy import bindparam, select

from fitline.arrays import Floats
from fitline.store.sql.database import Database
from fitline.store.sql.record_tables import batches
from fitline.store.sql.schema import traffic
from fitline.store.traffic import ModelDay, added

_STORED = np.dtype("<f8")
_OF_MODELS = traffic.c.model_id.in_(bindparam("ids", expanding=True))
_SINCE = traffic.c.day >= bindparam("since")
_UPDATE = traffic.update().where(traffic.c.model_id == bindparam("model"), traffic.c.day == bindparam("on_day"))


class SqlTraffic:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, histograms: Mapping[ModelDay, Floats]) -> None:
        since = min(day for _, day in histograms)
        # Writers take turns, so no other process adds between the reading and the writing.
        with self._database.writing(durable=False) as connection:
            stored = {
                (row.model_id, row.day): np.frombuffer(row.counts, _STORED)
                for ids in batches({model_id for model_id, _ in histograms})
                for row in connection.execute(select(traffic).where(_OF_MODELS, _SINCE), {"ids": ids, "since": since})
            }
            sums = {key: added(stored.get(key), each).astype(_STORED).tobytes() for key, each in histograms.items()}
            if old := [{"model": key[0], "on_day": key[1], "counts": sums[key]} for key in sums.keys() & stored]:
                connection.execute(_UPDATE, old)
            if new := [{"model_id": key[0], "day": key[1], "counts": sums[key]} for key in sums.keys() - stored]:
                connection.execute(traffic.insert(), new)

    def since(self, model_id: str, day: int) -> list[Floats]:
        query = select(traffic.c.counts).where(_OF_MODELS, _SINCE)
        with self._database.reading() as connection:
            found = connection.scalars(query, {"ids": [model_id], "since": day})
            return [np.frombuffer(counts, _STORED) for counts in found]

    def busy(self, model_ids: Collection[str], day: int) -> set[str]:
        query = select(traffic.c.model_id).where(_OF_MODELS, _SINCE)
        with self._database.reading() as connection:
            return {
                each for ids in batches(model_ids) for each in connection.scalars(query, {"ids": ids, "since": day})
            }

    def expire(self, day: int) -> None:
        with self._database.writing(durable=False) as connection:
            connection.execute(traffic.delete().where(traffic.c.day < day))

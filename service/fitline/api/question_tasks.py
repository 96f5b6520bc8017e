"""The computing behind questions to a model, as tasks for the executor."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import orjson
import pyarrow as pa

from fitline.api.codecs import media_types, output
from fitline.errors import Remedy, TooLargeError
from fitline.execution.cost import Budget
from fitline.execution.spool import SPOOLED_BYTES, spool_for
from fitline.inference import hypotheses
from fitline.inference.effects import average_effects
from fitline.inference.influence import residual_tables
from fitline.limits import Limits
from fitline.prediction.absorbed import effects_of
from fitline.prediction.groups.models import Asked, groups_page
from fitline.prediction.predictor import Predictor
from fitline.schemas.groups import GroupsQuery
from fitline.schemas.levels import LevelsQuery
from fitline.schemas.questions import Hypotheses, ResidualOptions
from fitline.store.files import DatasetFile, disk_full, explaining_full_disk
from fitline.tables import writer
from fitline.tables.storage.reading import rows_as_json

_NUMBER_BYTES = 24
_VALUES_AT_ONCE = 1 << 17
# Arrow's marker for the end of a stream.
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def levels(query: LevelsQuery, predictor: Predictor, _: Budget) -> bytes:
    return effects_of(predictor.linear).page(query).model_dump_json().encode()


def groups(query: GroupsQuery, predictor: Predictor, _: Budget) -> bytes:
    return groups_page(predictor.linear, query).model_dump_json().encode()


def anova(fit: Asked) -> bytes:
    return hypotheses.anova(fit.model, fit.load_details()).model_dump_json().encode()


def joint_test(fit: Asked, asked: Hypotheses) -> bytes:
    return hypotheses.joint_test(fit.model, fit.load_details(), asked).model_dump_json().encode()


def covariance(fit: Asked, limits: Limits, budget: Budget) -> bytes | Path:
    matrix = hypotheses.covariance_matrix(fit.model, fit.load_details())
    return output.as_json(matrix, spool_for(_NUMBER_BYTES * len(fit.model.coefficients) ** 2, budget, limits))


def effects(fit: Asked, file: DatasetFile) -> bytes:
    found = average_effects(fit.model, fit.load_details(), file.source(), file.limits, among=fit.rows)
    return found.model_dump_json().encode()


def residuals(fit: Asked, file: DatasetFile, options: ResidualOptions, media_type: str, budget: Budget) -> bytes | Path:
    """The whole answer is written before any of it is sent, so one that fails midway never looks complete."""
    tables = residual_tables(fit.model, fit.load_details(), file.source(), options, file.limits, fit.rows)
    first = next(tables)
    step = max(_VALUES_AT_ONCE // first.num_columns, 1)
    parts = (table.slice(start, step) for table in chain([first], tables) for start in range(0, len(table), step))
    return _gathered(_encoded(first.slice(0, 0), parts, media_type, options.offset), budget, file.limits)


def _encoded(empty: pa.Table, parts: Iterable[pa.Table], media_type: str, offset: int) -> Iterator[bytes]:
    if media_type == media_types.JSON:
        yield b'{"rows":['
        yield from (b"," * bool(at) + orjson.dumps(rows_as_json(part))[1:-1] for at, part in enumerate(parts))
        yield b'],"offset":%d}' % offset
    elif media_type == media_types.CSV:
        yield (header := writer.to_csv(empty))
        yield from (writer.to_csv(part)[len(header) :] for part in parts)
    else:
        yield empty.schema.serialize().to_pybytes()
        yield from (batch.serialize().to_pybytes() for part in parts for batch in part.to_batches())
        yield _END_OF_STREAM


def _gathered(chunks: Iterator[bytes], budget: Budget, limits: Limits) -> bytes | Path:
    """In memory or, once it proves large, in a scratch file."""
    chunks = _within_limit(chunks, limits)
    begun = bytearray()
    for chunk in chunks:
        begun += chunk
        if len(begun) > SPOOLED_BYTES:
            budget.claim(0, isolated=True)
            if (spool := spool_for(len(begun), budget, limits)) is None:
                raise disk_full()
            with explaining_full_disk(), spool.open("wb") as file:
                file.writelines(chain([begun], chunks))
            return spool
    return bytes(begun)


def _within_limit(chunks: Iterable[bytes], limits: Limits) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > limits.max_answer_bytes:
            remedy = Remedy(parameter="limit")
            detail = f"These rows have more bytes than {limits.describe('max_answer_bytes')}."
            raise TooLargeError("limit_exceeded", f"{detail} Ask for them in parts, with {remedy}.", remedy)
        yield chunk

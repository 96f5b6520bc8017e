"""The computing behind questions to a model, as tasks for the executor."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import orjson
import pyarrow as pa

from fitline.api.codecs import media_types, output
from fitline.errors import Remedy
from fitline.execution.cost import Budget
from fitline.execution.spool import gathered, spool_for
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
from fitline.store.files import DatasetFile
from fitline.tables import writer
from fitline.tables.storage.reading import rows_as_json

_NUMBER_BYTES = 24
_VALUES_AT_ONCE = 1 << 17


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
    tables = residual_tables(fit.model, fit.load_details(), file.source(), options, file.limits, fit.rows)
    first = next(tables)
    step = max(_VALUES_AT_ONCE // first.num_columns, 1)
    parts = (table.slice(start, step) for table in chain([first], tables) for start in range(0, len(table), step))
    chunks = _encoded(first.slice(0, 0), parts, media_type, options.offset)
    remedy = Remedy(parameter="limit")
    return gathered(chunks, budget, file.limits, f"Ask for its rows in parts, with {remedy}.", remedy)


def _encoded(empty: pa.Table, parts: Iterable[pa.Table], media_type: str, offset: int) -> Iterator[bytes]:
    if media_type == media_types.JSON:
        yield b'{"rows":['
        yield from (b"," * bool(at) + orjson.dumps(rows_as_json(part))[1:-1] for at, part in enumerate(parts))
        yield b'],"offset":%d}' % offset
    elif media_type == media_types.CSV:
        yield writer.to_csv(empty)
        yield from map(writer.csv_rows, parts)
    else:
        yield empty.schema.serialize().to_pybytes()
        yield from map(writer.arrow_rows, parts)
        yield writer.END_OF_STREAM

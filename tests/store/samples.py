"""Small real datasets and models for the tests of the store and of jobs."""

import asyncio
import functools
import tempfile
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from fitline.fitting.planning import plan_fit
from fitline.limits import Limits
from fitline.pipeline.fit import fit
from fitline.schemas.fit import FitSpec
from fitline.store.names import new_id
from fitline.store.records import DatasetRecord, FileStamp, JobRecord, ModelRecord
from fitline.tables.schema import ColumnFormat
from fitline.tables.storage.reading import open_source
from fitline.tables.synthetic import SyntheticSpec, generate
from fitline.terms.language.scanner import Scope
from fitline.terms.parser import parse_term

PLANE = TypeAdapter(SyntheticSpec).validate_python({"kind": "linear", "n_rows": 200, "n_features": 2, "noise": 1})
SPEC = FitSpec(dataset="plane", target="y")


@functools.cache
def fitted(n_features=2, features=None):
    """A model and its details."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "plane.arrow"
        summary = generate(PLANE.model_copy(update={"n_features": n_features}), path, Limits())
        spec = FitSpec(dataset="plane", target="y", features=list(features)) if features else SPEC
        return fit(plan_fit(spec, summary, None, Limits()), open_source(path, summary), None, lambda _: None)


def a_dataset(**fields):
    stamp = FileStamp(size=0, modified=0, crc32=0)
    return DatasetRecord(id=new_id("dataset"), n_rows=0, columns=[], stamp=stamp, **fields)


def a_model(dataset_id=None):
    return ModelRecord(id=new_id("model"), dataset_id=dataset_id, model=fitted()[0])


def a_job(name=None, **fields):
    return JobRecord(id=new_id("job"), spec=SPEC, name=name, **fields)


async def add_plane(store, name="plane", **conditions):
    async with store.scratch() as file:
        return await store.datasets.add(file, generate(PLANE, file, store.limits), name, **conditions)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def predicting(target, unit=""):
    """A model whose spec has this target, read from the column that it names."""
    model = fitted()[0]
    name = "price" if "price" in target else "y"
    column = model.internals.target.model_copy(update={"name": name, "format": ColumnFormat(unit=unit)})
    terms = replace(model.terms(), target=parse_term(target, Scope({name: "number"})).factors[0])
    changes = {
        "spec": model.spec.model_copy(update={"target": target}),
        "internals": model.internals.model_copy(update={"target": column, "terms": terms}),
    }
    return ModelRecord(id=new_id("model"), dataset_id=None, model=model.model_copy(update=changes))

"""The models in memory: what they cost, which of them go, and that the others stay."""

import asyncio
import gc
import tracemalloc
from itertools import combinations

import pytest

from fitline.limits import Limits
from fitline.prediction.model import FittedModel
from fitline.schemas.predict import PredictOptions
from fitline.store.files import DetailsFile
from fitline.store.opening import open_store
from fitline.store.records import ModelRecord
from fitline.store.served import ServedModel, ServedModels
from fitline.store.sql.repository import SqlRepository
from tests.store.samples import a_model, fitted, until

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def _without_preloading(monkeypatch):
    monkeypatch.setattr(SqlRepository, "recent_models", lambda *_: [])


def predict(served, **options):
    options, row = PredictOptions(**options), {column.name: [0.5] for column in served.model.inputs}
    return served.predictor.predict(served.predictor.reader(options).from_columns(row), options).columns


def loaded(model, limits):
    record = ModelRecord(id="any", dataset_id=None, model=FittedModel.model_validate_json(model.model_dump_json()))
    served = ServedModel(record, DetailsFile("any", None), limits, print)
    predict(served)
    return served


PRODUCTS = tuple(f"x{first}:x{second}" for first, second in combinations(range(1, 11), 2))
POLYNOMIALS = tuple(f"poly(x{number}, 6)" for number in range(1, 11))


@pytest.mark.parametrize(("n_features", "features"), [(1, ()), (10, ()), (150, ()), (10, PRODUCTS), (10, POLYNOMIALS)])
@pytest.mark.parametrize("shares_reader", [False, True])
def test_a_model_counts_for_the_memory_that_it_takes(n_features, features, shares_reader):
    model = fitted(n_features, features)[0]
    limits = [Limits()] * 20 if shares_reader else [Limits() for _ in range(20)]
    first = loaded(model, limits[0])
    tracemalloc.start()
    try:
        models = [loaded(model, each) for each in limits]
        taken = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 0.95 * taken < sum(served.size for served in models) < 2 * taken
    assert models[-1].model == model
    assert (models[-1].predictor.reader(PredictOptions()) is first.predictor.reader(PredictOptions())) == shares_reader


def test_the_default_holds_50_000_small_models():
    assert 50_000 * loaded(fitted(8)[0], Limits()).size < Limits().max_served_bytes


async def test_the_models_in_use_stay_and_the_others_make_room(tmp_path):
    limits = Limits(max_served_bytes=int(4.8 * loaded(fitted()[0], Limits()).size))
    async with open_store(None, tmp_path, limits) as store:
        names = [(await store.models.add(*fitted(), f"m{index}")).names[0] for index in range(20)]
        busy = await store.serve("m0")
        for name in names[1:]:
            assert store.served("m0") is busy
            await store.serve(name)
        kept = [name for name in names if store.served(name)]
        assert kept == ["m0", *names[1 - len(kept) :]]
        assert 0.7 < sum(store.served(name).size for name in kept) / limits.max_served_bytes <= 1
        assert predict(await store.serve("m1")) == predict(busy)


async def test_callers_that_miss_a_model_together_read_it_once(tmp_path, monkeypatch):
    reads = []
    read = SqlRepository.get_model
    monkeypatch.setattr(SqlRepository, "get_model", lambda *arguments: reads.append(1) or read(*arguments))
    async with open_store(None, tmp_path, Limits()) as store:
        await store.models.add(*fitted(), "live")
        served = await asyncio.gather(*(store.serve("live") for _ in range(20)))
    assert len(set(served)) == len(reads) == 1


async def test_a_covariance_counts_once_it_is_loaded(tmp_path):
    model, details = fitted(150)
    limits = Limits(max_served_bytes=2 * loaded(model, Limits()).size + 100_000)
    async with open_store(None, tmp_path, limits) as store:
        idle, asked = [await store.serve((await store.models.add(model, details)).id) for _ in range(2)]
        await asyncio.to_thread(predict, store.served(asked.id), interval="confidence")
        assert (store.served(idle.id), store.served(asked.id)) == (None, asked)


async def test_2_000_models_that_have_answered_outlast_the_database(postgres, tmp_path):
    async def keep_naming():
        while not serving.done():
            await store.names.put(names[0], "moving")
            await asyncio.sleep(0.1)

    async def serve_all():
        for name in names:
            await store.serve(name)

    async with open_store(postgres.new_database(), tmp_path, Limits()) as store:
        names = [f"m{index}" for index in range(2000)]
        await asyncio.to_thread(lambda: [store._backend.repository.add_model(a_model(), name) for name in names])
        serving = asyncio.create_task(serve_all())
        await asyncio.gather(serving, keep_naming())
        with postgres.stopped():
            await until(lambda: not store.available)
            answers = [predict(await store.serve(name))["predictions"][0] for name in names]
    assert answers == [predict(loaded(fitted()[0], Limits()))["predictions"][0]] * 2000


async def test_many_models_are_kept_from_the_garbage_collector(monkeypatch):
    monkeypatch.setattr("fitline.store.served._FREEZING_BYTES", 1)
    served = loaded(fitted()[0], Limits())
    assert any(each is served.predictor for each in gc.get_objects())
    ServedModels(capacity=10**6).keep("any", served)
    assert not any(each is served.predictor for each in gc.get_objects())


async def test_a_name_is_described_though_its_former_holder_goes_meanwhile(tmp_path, monkeypatch):
    read = SqlRepository.get_model_header

    def overtaken(repository, reference):
        header = read(repository, reference)
        repository.put_name(new.id, "live", False)
        repository.delete_model(old.id, old.id, False)
        return header

    monkeypatch.setattr(SqlRepository, "get_model_header", overtaken)
    async with open_store(None, tmp_path, Limits()) as store:
        old = await store.models.add(*fitted(), "live")
        new = await store.models.add(*fitted())
        assert (await store.models.get("live")).id == new.id


async def test_a_model_that_cannot_predict_is_still_described(tmp_path):
    model, details = fitted()
    damaged = model.model_copy(update={"coefficients": model.coefficients[:-1]})
    async with open_store(None, tmp_path, Limits()) as store:
        await store.models.add(damaged, details, "damaged")
        with pytest.raises(ValueError, match="coefficients"):
            await store.serve("damaged")
        assert (await store.models.get("damaged")).model == damaged

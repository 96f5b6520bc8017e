"""What every repository promises."""

import random
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from math import isfinite

import numpy as np
import pytest

from fitline.errors import ConflictError, InvalidError, NotFoundError
from fitline.schemas.fit import FitSpec
from fitline.schemas.results import Progress
from fitline.store import naming
from fitline.store.headers import ModelHeader
from fitline.store.memory import MemoryRepository
from fitline.store.pruning import Inventory
from fitline.store.receipts import Receipt
from fitline.store.records import MAX_TRIES, JobRecord, now
from fitline.store.sql.addresses import parse_url
from fitline.store.sql.database import Database
from fitline.store.sql.repository import SqlRepository
from fitline.tables.schema import Column
from tests.store.samples import a_dataset, a_job, a_model, predicting


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def repository(request, tmp_path):
    if request.param == "memory":
        yield MemoryRepository()
        return
    url = (
        f"sqlite:///{tmp_path}/db" if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()
    )
    with closing(Database(parse_url(url))) as database:
        database.upgrade("contract")
        yield SqlRepository(database)


def start(repository, name=None, **fields):
    job = a_job(name, **fields)
    assert repository.add_job(job, max_queued=100)
    return repository.claim_job("owner", [job.id])


def complete(repository, job):
    return repository.complete_job(job.id, job.claim, a_model(), Progress())


def model_ids(repository, name=None, dataset=None):
    return [model.id for model in repository.list_models(100, None, name, dataset).items]


def test_records_come_back_as_they_went_in(repository):
    dataset, model, job = a_dataset(reading={"format": "csv"}), a_model(), a_job("größe")
    repository.add_dataset(dataset, None)
    repository.add_model(model, None)
    repository.add_job(job, max_queued=1)
    assert repository.get_dataset(dataset.id) == dataset
    assert repository.get_model(model.id) == model
    assert repository.get_jobs([job.id, "unknown"]) == [job]


def test_every_bit_of_a_number_and_any_text_survive(repository):
    drawn = struct.unpack("2000d", random.Random(0).randbytes(16000))
    numbers = [-0.0, 5e-324, 1.7976931348623157e308, 0.1, *filter(isfinite, drawn)]
    truth = {f"'\"\0😀{index}": number for index, number in enumerate(numbers)}
    stored = repository.get_dataset(repository.add_dataset(a_dataset(truth=truth), None).id).truth
    assert {key: value.hex() for key, value in stored.items()} == {key: value.hex() for key, value in truth.items()}


@pytest.mark.parametrize("reference", ["nothing", "", "a\0b", "\ud800", "' OR 1=1 --", "%", "x" * 5000], ids=range(7))
def test_an_unknown_reference_is_not_found(repository, reference):
    repository.add_model(a_model(), "prices")
    for read in (repository.get_dataset, repository.get_model, repository.delete_dataset):
        with pytest.raises(NotFoundError):
            read(reference)
    with pytest.raises(NotFoundError):
        repository.change_job(reference, JobRecord.cancelled, True)
    assert model_ids(repository, name=reference) == model_ids(repository, dataset=reference) == []
    assert repository.resolve_models([reference]) == {}


def test_a_name_given_again_moves_and_the_old_holder_stays(repository):
    old, new = (repository.add_dataset(a_dataset(), "houses") for _ in range(2))
    assert repository.get_dataset("houses") == new
    assert new.names == ["houses"]
    assert repository.get_dataset(old.id).names == []


def test_datasets_and_models_may_share_a_name(repository):
    dataset, model = repository.add_dataset(a_dataset(), "houses"), repository.add_model(a_model(), "houses")
    assert repository.get_dataset("houses") == dataset
    repository.delete_dataset("houses")
    assert repository.get_model("houses") == model
    with pytest.raises(NotFoundError):
        repository.get_dataset("houses")


def test_names_are_put_and_removed(repository):
    first, second = repository.add_model(a_model(), "b"), repository.add_model(a_model(), None)
    assert repository.put_name("b", "a").names == repository.put_name(first.id, "a").names == ["a", "b"]
    assert repository.put_name(second.id, "a").names == ["a"]
    with pytest.raises(NotFoundError, match="does not hold"):
        repository.delete_name(first.id, "a")
    repository.delete_name(first.id, "b")
    assert repository.resolve_models(["a", "b", first.id]) == {"a": second.id, first.id: first.id}


def test_a_named_model_is_deleted_by_id_only_with_force(repository):
    first, second = repository.add_model(a_model(), "a"), repository.add_model(a_model(), "b")
    with pytest.raises(ConflictError, match="force=true"):
        repository.delete_model(first.id, first.id, force=False)
    assert repository.holds(first.id)
    repository.delete_model(first.id, first.id, force=True)
    repository.delete_model(second.id, "b", force=False)
    assert repository.resolve_models(["a", "b", first.id, second.id]) == {}
    assert not repository.holds(first.id)


def test_deleting_by_one_name_does_not_take_another_by_accident(repository):
    model = repository.put_name(repository.add_model(a_model(), "staging").id, "production")
    with pytest.raises(ConflictError, match="holds the name 'production'"):
        repository.delete_model(model.id, "staging", force=False)


def test_models_are_found_by_a_name_they_once_held_and_by_dataset(repository):
    dataset = repository.add_dataset(a_dataset(), "houses")
    old, new = (repository.add_model(a_model(dataset.id), "prices").id for _ in range(2))
    other = repository.add_model(a_model(), "other").id
    assert model_ids(repository, name="prices") == model_ids(repository, dataset="houses") == [new, old]
    repository.put_name(other, "prices")
    assert model_ids(repository, name="prices") == [other, new, old]
    repository.delete_dataset("houses")
    assert model_ids(repository, name="prices", dataset=dataset.id) == [new, old]


def test_pages_are_newest_first_and_unmoved_by_changes(repository):
    ids = [repository.add_dataset(a_dataset(), None).id for _ in range(6)][::-1]
    first = repository.list_datasets(3, None)
    repository.delete_dataset(ids[2])
    repository.add_dataset(a_dataset(), None)
    second = repository.list_datasets(3, first.next)
    assert [dataset.id for dataset in first.items + second.items] == ids
    assert second.next is None


@pytest.mark.parametrize("cursor", ["", "1", "job-1", "dataset-", "dataset--1", "dataset-" + "f" * 16, "dataset-1\n"])
def test_a_cursor_from_elsewhere_is_refused(repository, cursor):
    with pytest.raises(InvalidError, match="cursor"):
        repository.list_datasets(1, cursor)


def test_changes_to_models_and_names_can_be_followed(repository):
    old = repository.add_model(a_model(), "old")
    readings = [repository.models_changed_at()]
    repository.add_dataset(a_dataset(), "houses")
    assert repository.models_changed_at() == readings[0]
    new = complete(repository, start(repository, "new")).model_id
    assert repository.recent_models(readings[0], 10) == ["new", new]
    assert repository.recent_models(0, 1) == ["new", new]
    for change in (
        lambda: repository.put_name(old.id, "new"),
        lambda: repository.delete_name(old.id, "old"),
        lambda: repository.delete_model(new, new, force=False),
    ):
        readings.append(repository.models_changed_at())
        change()
    readings.append(repository.models_changed_at())
    assert readings == sorted(set(readings))


def test_jobs_start_oldest_first_and_the_queue_is_bounded(repository):
    jobs = [a_job() for _ in range(3)]
    assert [repository.add_job(job, max_queued=2) for job in jobs] == [True, True, False]
    assert repository.claim_job("owner", []) is None
    assert repository.claim_job("owner", None).id == jobs[0].id
    assert (repository.count_jobs("queued"), repository.count_jobs("running")) == (1, 1)
    assert [job.id for job in repository.list_jobs(5, None, "queued").items] == [jobs[1].id]
    assert [job.id for job in repository.list_jobs(5, None, None).items] == [jobs[1].id, jobs[0].id]


def test_each_job_is_claimed_once(repository):
    for _ in range(20):
        repository.add_job(a_job(), max_queued=20)
    with ThreadPoolExecutor(4) as threads:
        claimed = [job.id for job in threads.map(lambda _: repository.claim_job("owner", None), range(30)) if job]
    assert len(claimed) == len(set(claimed)) == 20


def test_only_the_latest_claim_yields_a_model_and_only_once(repository):
    paused = start(repository)
    repository.change_job(paused.id, JobRecord.crashed, True)
    successor = repository.claim_job("successor", None)
    assert complete(repository, paused).status == "running"
    done = complete(repository, successor)
    assert complete(repository, successor) == complete(repository, paused) == done
    assert model_ids(repository) == [done.model_id]
    assert (done.status, done.progress.fraction) == ("succeeded", 1)


def test_a_cancelled_job_yields_no_model_and_a_finished_one_cannot_be_cancelled(repository):
    job = start(repository)
    repository.change_job(job.id, JobRecord.cancelled, True)
    assert complete(repository, job).status == "cancelled"
    assert model_ids(repository) == []
    with pytest.raises(ConflictError, match="already succeeded"):
        repository.change_job(complete(repository, start(repository)).id, JobRecord.cancelled, True)


def test_a_job_fails_after_a_few_crashes(repository):
    job = start(repository)
    for _ in range(MAX_TRIES - 1):
        assert repository.change_job(job.id, JobRecord.crashed, True).status == "queued"
        repository.claim_job("owner", None)
    assert repository.change_job(job.id, JobRecord.crashed, True).error.code == "job_crashed"
    assert repository.claim_job("owner", None) is None


@pytest.mark.parametrize("rival", ["job", "put"])
def test_a_late_job_does_not_take_a_name_back(repository, rival):
    holder = repository.add_model(a_model(), None).id
    late = start(repository, "prices")
    if rival == "job":
        holder = complete(repository, start(repository, "prices")).model_id
    else:
        repository.put_name(holder, "prices")
    late = complete(repository, late)
    assert model_ids(repository, name="prices") == [repository.get_model("prices").id] == [holder]
    assert [warning.code for warning in late.warnings] == ["name_not_moved"]
    assert repository.get_model(late.model_id).model.warnings[-1:] == late.warnings


def test_jobs_that_finish_in_order_pass_the_name_on(repository):
    for job in [start(repository, "prices") for _ in range(2)]:
        done = complete(repository, job)
        assert (repository.get_model("prices").id, done.warnings) == (done.model_id, [])


def test_a_name_always_leads_to_a_model_that_holds_it(repository):
    def replace():
        for _ in range(30):
            old = repository.get_model("prices").id
            repository.add_model(a_model(), "prices")
            repository.delete_model(old, old, force=False)

    repository.add_model(a_model(), "prices")
    with ThreadPoolExecutor(1) as thread:
        replacing = thread.submit(replace)
        while not replacing.done():
            assert repository.get_model("prices").names == ["prices"]
        replacing.result()


def test_a_name_moves_to_another_target_or_scale_only_by_force(repository):
    held = repository.add_model(predicting("log(price)", "kg"), "live")
    for other in (
        predicting("price", "kg"),
        predicting("sqrt(price)"),
        predicting("log(y)"),
        predicting("log(price)", "lb"),
    ):
        with pytest.raises(ConflictError, match=r"'log\(price\)' in 'kg'.*force=true") as caught:
            repository.add_model(other, "live")
        assert caught.value.code == "target_changed"
        assert not repository.holds(other.id)
        with pytest.raises(ConflictError, match="force=true"):
            repository.put_name(repository.add_model(other, None).id, "live")
        assert model_ids(repository, name="live") == [repository.get_model("live").id] == [held.id]
    assert repository.put_name(other.id, "live", force=True).names == ["live"]
    assert repository.add_model(a_model(), "live", force=True).names == ["live"]


def test_a_targets_spelling_an_unknown_unit_and_a_past_holder_are_no_change(repository):
    repository.delete_name(repository.add_model(a_model(), "live").id, "live")
    for same in (predicting("log(price)", "kg"), predicting(" log( `price` )", "kg"), predicting("log (price)")):
        assert repository.add_model(same, "live").names == ["live"]


@pytest.mark.parametrize("force", [False, True])
def test_a_job_whose_name_has_come_to_mean_another_target_still_yields_its_model(repository, force):
    earlier, later = start(repository, "live"), start(repository, "live", force=force)
    holder = repository.complete_job(earlier.id, earlier.claim, predicting("log(y)"), Progress()).model_id
    done = complete(repository, later)
    assert repository.holds(done.model_id)
    assert repository.get_model("live").id == (done.model_id if force else holder)
    assert [(w.code, "force=true" in w.message) for w in done.warnings] == ([] if force else [("name_not_moved", True)])


def test_long_pages_hold_each_models_header_once(repository):
    added = [repository.add_model(a_model("ds_1"), f"m{index}") for index in range(60)][::-1]
    for limit in (25, 26, 52, 60, 61):
        first = repository.list_models(limit, None, None, None)
        rest = repository.list_models(100, first.next, None, None).items if first.next else []
        assert len(first.items) == min(limit, 60)
        assert first.items + rest == [ModelHeader.of(model) for model in added]


def test_short_jobs_can_be_claimed_ahead_of_long_ones(repository):
    disguised = a_job().model_copy(update={"spec": a_job().spec.model_copy(update={"target": '"short":true'})})
    jobs = [disguised, a_job(short=True), a_job(short=True)]
    for job in jobs:
        repository.add_job(job, max_queued=3)
    assert [repository.claim_job("owner", None, short_only=True).id for _ in range(2)] == [jobs[1].id, jobs[2].id]
    assert repository.claim_job("owner", None, short_only=True) is None
    assert repository.claim_job("owner", None).id == disguised.id


def test_given_names_are_told_apart_from_removals(repository):
    old = repository.add_model(a_model(), "a")
    since = repository.models_changed_at()
    repository.add_dataset(a_dataset(), "houses")
    new = complete(repository, start(repository, "a")).model_id
    repository.put_name(old.id, "b")
    assert sorted(repository.names_given(since)) == ["a", "b"]
    for remove in (lambda: repository.delete_name(old.id, "b"), lambda: repository.delete_model(new, "a", force=False)):
        since = repository.models_changed_at()
        assert repository.names_given(since) == []
        remove()
        repository.add_model(a_model(), "c")
        assert repository.names_given(since) is None


def test_a_list_counts_a_datasets_columns_and_leaves_them_out(repository):
    columns = [Column(name=f"x{index}", type="number", missing=0) for index in range(500)]
    added = repository.add_dataset(a_dataset().model_copy(update={"columns": columns, "n_rows": 7}), "wide")
    (header,) = repository.list_datasets(1, None).items
    assert (header.names, header.created_at, header.n_rows, header.n_columns) == (["wide"], added.created_at, 7, 500)
    assert not hasattr(header, "columns")


def test_histograms_add_up_by_day_expire_and_go_with_their_model(repository):
    traffic = repository.traffic
    model = repository.add_model(a_model(), None).id
    ones = np.ones((2, 3))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(traffic.add, [{(model, 100): ones, (model, 101): 2 * ones, ("other", 99): ones}] * 8))
    assert sorted(each.tolist() for each in traffic.since(model, 100)) == [[8] * 6, [16] * 6]
    assert traffic.busy([model, "other"], 100) == {model}
    traffic.expire(101)
    assert [each.sum() for each in traffic.since(model, 0) + traffic.since("other", 0)] == [96]
    repository.delete_model(model, model, force=False)
    assert traffic.since(model, 0) == []


def test_a_file_is_held_while_any_dataset_needs_it(repository):
    old = repository.add_dataset(a_dataset(), None)
    new = repository.add_dataset(a_dataset().model_copy(update={"earlier": tuple(old.segments)}), None)
    assert repository.dataset_files([new.id]) == {old.id: True, new.id: False}
    assert repository.dataset_files([old.id, new.id]) == {old.id: False, new.id: False}
    repository.delete_dataset(old.id)
    assert repository.holds(old.id)
    assert repository.dataset_files([new.id]) == {old.id: False, new.id: False}
    repository.delete_records([], [new.id], [])
    assert not repository.holds(old.id)


def holders_of(repository, name):
    return [move.model_id for move in naming.get(repository, name).history]


def roll_back(repository, name="live", force=False):
    return naming.roll_back(repository, name, force, "ops").model_id


def test_every_move_is_recorded_with_when_and_by_whom(repository):
    before = now()
    first = repository.add_model(a_model(), "live", by="ann").id
    second = complete(repository, start(repository, "live", by="ci")).model_id
    repository.put_name(second, "live", by="no move")
    repository.delete_name(second, "live", by="bo")
    with pytest.raises(NotFoundError, match=r"removed at 20.* by 'bo'"):
        naming.get(repository, "live")
    assert repository.list_names(10, "") == []
    repository.put_name(first, "live")
    repository.delete_model(first, "live", force=False, by="cy")
    history = repository.histories(["live", "never", "a\0"])["live"]
    expected = [(None, "cy"), (first, None), (None, "bo"), (second, "ci"), (first, "ann")]
    assert [(move.model_id, move.by) for move in history] == expected
    times = [now(), *(move.at for move in history), before]
    assert times == sorted(times, reverse=True)


def test_a_rollback_undoes_moves_and_not_holders(repository):
    a, b, c = (repository.add_model(a_model(), None).id for _ in range(3))
    for model in (a, b, a, c):
        repository.put_name(model, "live")
    assert [roll_back(repository) for _ in range(3)] == [a, b, a]
    with pytest.raises(ConflictError, match="no move left"):
        roll_back(repository)
    assert holders_of(repository, "live") == [a, b, a, c, a, b, a]
    assert [move.rollback for move in naming.get(repository, "live").history] == [True] * 3 + [False] * 4


def test_rollbacks_among_moves_and_deletions_behave_as_a_stack(repository):
    draw = random.Random(0)
    models = [repository.add_model(a_model(), None).id for _ in range(12)]
    stack = [repository.put_name(models[0], "live").id]
    for _ in range(100):
        model = draw.choice([each for each in models if each != stack[-1]])
        step = draw.choices(["put", "roll back", "delete"], [10, 10, len(models) > 3])[0]
        below = [at for at, each in enumerate(stack) if each in models and each != stack[-1]]
        if step == "put":
            stack.append(repository.put_name(model, "live").id)
        elif step == "delete":
            repository.delete_model(model, model, force=False)
            models.remove(model)
        elif below:
            del stack[below[-1] + 1 :]
            assert roll_back(repository) == stack[-1]
        else:
            with pytest.raises(ConflictError):
                roll_back(repository)
        assert repository.get_model("live").id == stack[-1]


def test_a_rollback_keeps_a_names_meaning_and_outranks_a_job_from_before_it(repository):
    old = repository.add_model(predicting("log(y)"), "live").id
    repository.add_model(a_model(), "live", force=True)
    job = start(repository, "live", force=True)
    with pytest.raises(ConflictError, match="force=true"):
        roll_back(repository)
    assert roll_back(repository, force=True) == old
    assert [warning.code for warning in complete(repository, job).warnings] == ["name_not_moved"]


def test_of_rivals_that_beat_one_holder_only_one_takes_its_name(repository):
    holder = repository.add_model(a_model(), "live").id
    rivals = [repository.add_model(a_model(), None).id for _ in range(6)]
    with ThreadPoolExecutor(6) as threads:
        taken = threads.map(lambda rival: naming.take(repository, rival, "live", holder, False, None), rivals)
    assert [model.id for model in taken if model] + [holder] == holders_of(repository, "live")
    assert len(holders_of(repository, "live")) == 2
    assert naming.take(repository, holder, "live", None, False, None) is None


def test_pages_of_names_are_unmoved_by_moves(repository):
    first, second = (repository.add_model(a_model(), None).id for _ in range(2))
    for name in "dbeac":
        repository.put_name(first, name)
    page = naming.page(repository, 3, None)
    for name in "ae":
        repository.put_name(second, name)
    rest = naming.page(repository, 2, page.next)
    assert ([name.name for name in page.items + rest.items], rest.next) == (list("abcde"), None)
    with pytest.raises(InvalidError, match="cursor"):
        naming.page(repository, 3, "model-1")


def test_models_are_found_by_their_tags(repository):
    tags = [{"git": "4f2a", "team": "a:b '%"}, {"git": "4f2a", "team": ""}, {"git": "😀" * 500}, {}]
    ids = [repository.add_model(a_model().model_copy(update={"tags": each}), None).id for each in tags]

    def found(*wanted):
        return [ids.index(model.id) for model in repository.list_models(10, None, None, None, wanted).items]

    assert found(("git", "4f2a")) == [1, 0]
    assert found(("git", "4f2a"), ("team", "a:b '%")) == [0]
    assert (found(("git", None)), found(("team", "")), found(("team", "4f2a"))) == ([2, 1, 0], [1], [])
    assert [repository.get_model_header(each).tags for each in ids] == tags


def test_a_receipt_counts_until_it_is_old_and_its_key_is_then_free(repository):
    old, new = (Receipt("key", "request", "{}", written_at) for written_at in (1.8e9 + 0.25, 1.9e9))
    repository.add_receipt(old, since=0)
    assert (repository.receipt("key", old.written_at), repository.receipt("other", 0)) == (old, None)
    assert repository.receipt("key", old.written_at + 1) is None
    repository.add_receipt(new, since=old.written_at + 1)
    assert repository.receipt("key", 0) == new


@pytest.mark.parametrize("repository", ["sqlite", "postgres"], indirect=True)  # Memory does not outlive a crash.
def test_a_transaction_that_breaks_off_leaves_neither_the_write_nor_its_receipt(repository):
    dataset = a_dataset()
    with suppress(KeyboardInterrupt), repository.transaction():
        repository.add_dataset(dataset, "houses")
        repository.add_receipt(Receipt("key", "request", "{}", 1), since=0)
        assert repository.get_dataset("houses").id == dataset.id
        raise KeyboardInterrupt
    assert (repository.holds(dataset.id), repository.receipt("key", 0)) == (False, None)


def fitted_on(dataset, held_out=None):
    spec = FitSpec(dataset=dataset, target="y", validation=held_out and {"dataset": held_out})
    model = a_model(dataset)
    return model.model_copy(update={"model": model.model.model_copy(update={"spec": spec})})


def test_only_what_is_old_and_unneeded_is_pruned(repository):
    unused, of_doomed, of_kept, held_out, of_job, of_young = (
        repository.add_dataset(a_dataset(), None).id for _ in range(6)
    )
    repository.add_dataset(a_dataset(), "named")
    doomed = repository.add_model(fitted_on(of_doomed), "live").id
    kept = repository.add_model(fitted_on(of_kept, held_out), "live").id
    deleted = repository.add_model(a_model(), "live").id
    repository.put_name(repository.add_model(a_model(), "live").id, "live")
    repository.delete_model(deleted, deleted, force=False)
    ended = complete(repository, start(repository))
    repository.add_job(a_job().model_copy(update={"spec": FitSpec(dataset=of_job, target="y")}), 10)
    cutoff = now()
    repository.add_model(fitted_on(of_young), None)
    repository.add_dataset(a_dataset(), None)

    unneeded = Inventory(repository, cutoff).unneeded(keep=2)
    assert unneeded == ([ended.model_id, doomed], [of_doomed, unused], [ended.id])
    assert Inventory(repository, cutoff).unneeded(keep=0).models == [ended.model_id, kept, doomed]
    since = repository.models_changed_at()
    repository.delete_records(*unneeded)
    assert Inventory(repository, cutoff).unneeded(keep=2) == ([], [], [])
    assert not any(map(repository.holds, [doomed, of_doomed, unused]))
    assert repository.names_given(since) is None


def test_what_comes_to_be_needed_after_the_inventory_is_not_pruned(repository):
    of_job, of_model, unused = (repository.add_dataset(a_dataset(), None).id for _ in range(3))
    model = repository.add_model(fitted_on(of_model), None).id
    inventory = Inventory(repository, now())
    assert inventory.unneeded(keep=1) == ([model], [unused, of_model, of_job], [])
    repository.put_name(model, "live")
    repository.add_job(a_job().model_copy(update={"spec": FitSpec(dataset=of_job, target="y")}), 10)
    assert inventory.unneeded(keep=1) == ([], [unused], [])

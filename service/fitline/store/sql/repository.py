"""The repository's operations in SQL."""

from collections.abc import Collection
from contextlib import AbstractContextManager

from sqlalchemy import Connection, bindparam, func, literal, select, union

from fitline.schemas.names import Move
from fitline.schemas.resources import JobStatus
from fitline.schemas.results import Progress
from fitline.store.headers import DatasetHeader, ModelHeader
from fitline.store.moves import NameHolder, check_move, move_to, why_name_stays
from fitline.store.names import check_deletable, name_not_held
from fitline.store.paging import RecordPage
from fitline.store.receipts import Receipt
from fitline.store.records import DatasetRecord, JobRecord, ModelRecord
from fitline.store.repository import Tag, Transition
from fitline.store.sql.database import Database
from fitline.store.sql.record_tables import NamedRecordTable, RecordTable, batches, sendable
from fitline.store.sql.schema import datasets, jobs, models, moves, names, receipts, segments, state, traffic
from fitline.store.sql.schema import tags as model_tags
from fitline.store.sql.traffic import SqlTraffic

_DATASETS = NamedRecordTable("dataset", datasets, DatasetRecord, DatasetHeader.read)
_MODELS = NamedRecordTable("model", models, ModelRecord, ModelHeader.read)
_JOBS = RecordTable("job", jobs, JobRecord)

_TICK = state.update().values(clock=state.c.clock + 1).returning(state.c.clock)
_CHANGE_MODELS = _TICK.values(models_changed_at=state.c.clock + 1)
_MODELS_CHANGED_AT = select(state.c.models_changed_at)
_SINCE = bindparam("since", type_=state.c.clock.type)
_GIVEN = select(names.c.name).where(names.c.kind == "model", names.c.given_at > _SINCE)
# Each tick of the clock leaves its reading in some row, unless it was for a removal or the row was replaced since.
_TICKS_WITH_ROWS = union(
    _GIVEN.with_only_columns(names.c.given_at),
    *(select(table.c.position).where(table.c.position > _SINCE) for table in (datasets, models, jobs)),
).subquery()
_OTHER_TICKS = select(state.c.clock - _SINCE - select(func.count()).select_from(_TICKS_WITH_ROWS).scalar_subquery())
_HOLDER = (
    select(models.c.document, names.c.asked_at)
    .join_from(names, models, names.c.holder == models.c.id)
    .where(names.c.kind == "model", names.c.name == bindparam("name"))
)
_NEXT_NUMBER = select(func.coalesce(func.max(moves.c.number), 0) + 1).where(moves.c.name == bindparam("moved"))
_ADD_MOVE = moves.insert().values(name=bindparam("moved"), number=_NEXT_NUMBER.scalar_subquery())
_RECEIPT = select(receipts).where(receipts.c.key == bindparam("key"), receipts.c.written_at >= bindparam("since"))
_DROP_RECEIPTS = receipts.delete().where(receipts.c.written_at < bindparam("since"))
_COUNT_JOBS = select(func.count()).where(jobs.c.status == bindparam("status"))
_SOME_JOBS = _JOBS.all.where(jobs.c.id.in_(bindparam("ids", expanding=True)))
_NEXT_JOB = _JOBS.all.where(jobs.c.status == "queued").order_by(jobs.c.position).limit(1)
# JSON escapes the quotes inside a string, so no user's text can match.
_IS_SHORT = jobs.c.document.contains('"short":true')
_SAVE_JOB = jobs.update().where(jobs.c.id == bindparam("job_id"))


class SqlRepository:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.traffic = SqlTraffic(database)

    def transaction(self) -> AbstractContextManager[object]:
        return self._database.writing()

    def add_dataset(self, dataset: DatasetRecord, name: str | None) -> DatasetRecord:
        with self._database.writing() as connection:
            position = connection.execute(_TICK).scalar_one()
            _DATASETS.add(connection, dataset, position)
            if shared := [{"dataset_id": dataset.id, "file_id": segment.id} for segment in dataset.earlier]:
                connection.execute(segments.insert(), shared)
            if name is None:
                return dataset
            _DATASETS.give(connection, name, dataset.id, position, position)
            return dataset.named([name])

    def get_dataset(self, reference: str) -> DatasetRecord:
        with self._database.reading() as connection:
            return _DATASETS.get(connection, reference)

    def list_datasets(self, limit: int, cursor: str | None) -> RecordPage[DatasetHeader]:
        with self._database.reading() as connection:
            return _DATASETS.page(connection, _DATASETS.header, limit, cursor)

    def delete_dataset(self, reference: str) -> None:
        with self._database.writing() as connection:
            dataset_id = _DATASETS.header(_DATASETS.row(connection, reference)).id
            _DATASETS.remove(connection, dataset_id)
            connection.execute(segments.delete().where(segments.c.dataset_id == dataset_id))

    def dataset_files(self, dataset_ids: Collection[str]) -> dict[str, bool]:
        theirs = set(dataset_ids)
        with self._database.reading() as connection:
            files = dict.fromkeys(theirs, False)
            for batch in batches(theirs):
                earlier = select(segments.c.file_id).where(segments.c.dataset_id.in_(batch))
                files |= dict.fromkeys(connection.scalars(earlier), False)
            for batch in batches(files):
                own = select(datasets.c.id, datasets.c.id.label("needer")).where(datasets.c.id.in_(batch))
                shared = select(segments.c.file_id, segments.c.dataset_id).where(segments.c.file_id.in_(batch))
                files |= {row[0]: True for row in connection.execute(own.union_all(shared)) if row[1] not in theirs}
        return files

    def add_model(
        self, model: ModelRecord, name: str | None, force: bool = False, by: str | None = None
    ) -> ModelRecord:
        with self._database.writing() as connection:
            if name is not None and not force:
                check_move(name, _holder(connection, name), model.target)
            _add_model(connection, model, name, None, by)
            return model if name is None else model.named([name])

    def get_model(self, reference: str) -> ModelRecord:
        with self._database.reading() as connection:
            return _MODELS.get(connection, reference)

    def get_model_header(self, reference: str) -> ModelHeader:
        with self._database.reading() as connection:
            return _MODELS.header(_MODELS.row(connection, reference))

    def list_models(
        self, limit: int, cursor: str | None, name: str | None, dataset: str | None, tags: Collection[Tag] = ()
    ) -> RecordPage[ModelHeader]:
        wanted = []
        if name is not None:
            wanted.append(models.c.id.in_(select(moves.c.model_id).where(moves.c.name == sendable(name))))
        for key, value in tags:
            tagged = select(model_tags.c.model_id).where(model_tags.c.key == key)
            wanted.append(models.c.id.in_(tagged if value is None else tagged.where(model_tags.c.value == value)))
        of_dataset = [] if dataset is None else [models.c.dataset_id == _DATASETS.meant(literal(sendable(dataset)))]
        with self._database.reading() as connection:
            return _MODELS.page(connection, _MODELS.header, limit, cursor, *wanted, *of_dataset)

    def delete_model(self, model_id: str, reference: str, force: bool, by: str | None = None) -> None:
        with self._database.writing() as connection:
            held = _MODELS.header(_MODELS.row(connection, model_id)).names
            check_deletable(reference, held, force)
            for name in held:
                _take_name(connection, name, by)
            self.delete_records([model_id], [], [])

    def holder(self, name: str) -> NameHolder | None:
        with self._database.reading() as connection:
            return _holder(connection, name)

    def put_name(
        self, reference: str, name: str, force: bool = False, by: str | None = None, rollback: bool = False
    ) -> ModelRecord:
        with self._database.writing() as connection:
            model = _MODELS.get(connection, reference)
            if not force:
                check_move(name, _holder(connection, name), model.target)
            now = connection.execute(_CHANGE_MODELS).scalar_one()
            _MODELS.give(connection, name, model.id, now, now)
            if name not in model.names:
                _add_move(connection, name, move_to(model.id, by, rollback))
            return model.named(list({*model.names, name}))

    def delete_name(self, reference: str, name: str, by: str | None = None) -> None:
        with self._database.writing() as connection:
            if name not in _MODELS.header(_MODELS.row(connection, reference)).names:
                raise name_not_held(reference, name)
            _take_name(connection, name, by)
            connection.execute(_CHANGE_MODELS).all()

    def list_names(self, limit: int, after: str) -> list[str]:
        later = select(names.c.name).where(names.c.kind == "model", names.c.name > sendable(after))
        with self._database.reading() as connection:
            return list(connection.scalars(later.order_by(names.c.name).limit(limit)))

    def histories(self, names: Collection[str]) -> dict[str, list[Move]]:
        found: dict[str, list[Move]] = {}
        with self._database.reading() as connection:
            for batch in batches(names):
                newest_first = select(moves).where(moves.c.name.in_(batch)).order_by(moves.c.number.desc())
                for row in connection.execute(newest_first):
                    move = Move(model_id=row.model_id, at=row.moved_at, by=row.moved_by, rollback=row.is_rollback)
                    found.setdefault(row.name, []).append(move)
        return found

    def resolve_models(self, references: Collection[str]) -> dict[str, str]:
        meant: dict[str, str] = {}
        with self._database.reading() as connection:
            for batch in batches(references):
                by_id = select(models.c.id, models.c.id.label("holder")).where(models.c.id.in_(batch))
                by_name = select(names.c.name, names.c.holder).where(names.c.kind == "model", names.c.name.in_(batch))
                meant.update((row[0], row[1]) for row in connection.execute(by_id.union_all(by_name)).all())
        return meant

    def models_changed_at(self) -> int:
        with self._database.reading() as connection:
            return int(connection.execute(_MODELS_CHANGED_AT).scalar_one())

    def names_given(self, since: int) -> list[str] | None:
        with self._database.reading() as connection:
            if connection.scalar(_OTHER_TICKS, {"since": since}):
                return None
            return list(connection.scalars(_GIVEN, {"since": since}))

    def recent_models(self, since: int, limit: int) -> list[str]:
        added = select(models.c.id).where(models.c.position > since)
        with self._database.reading() as connection:
            return [
                *connection.scalars(_GIVEN.order_by(names.c.given_at.desc()).limit(limit), {"since": since}),
                *connection.scalars(added.order_by(models.c.position.desc()).limit(limit)),
            ]

    def holds(self, record_id: str) -> bool:
        with self._database.writing(durable=False) as connection:
            columns = (datasets.c.id, models.c.id, segments.c.file_id)
            return any(connection.scalar(select(column).where(column == record_id).limit(1)) for column in columns)

    def add_job(self, job: JobRecord, max_queued: int) -> bool:
        with self._database.writing() as connection:
            if connection.execute(_COUNT_JOBS, {"status": "queued"}).scalar_one() >= max_queued:
                return False
            _JOBS.add(connection, job, connection.execute(_TICK).scalar_one(), status=job.status)
            return True

    def get_jobs(self, job_ids: Collection[str]) -> list[JobRecord]:
        with self._database.reading() as connection:
            rows = [row for batch in batches(job_ids) for row in connection.execute(_SOME_JOBS, {"ids": batch})]
            return [_JOBS.record(row) for row in rows]

    def list_jobs(self, limit: int, cursor: str | None, status: JobStatus | None) -> RecordPage[JobRecord]:
        wanted = [] if status is None else [jobs.c.status == status]
        with self._database.reading() as connection:
            return _JOBS.page(connection, _JOBS.record, limit, cursor, *wanted)

    def count_jobs(self, status: JobStatus) -> int:
        with self._database.reading() as connection:
            return connection.execute(_COUNT_JOBS, {"status": status}).scalar_one()

    def claim_job(self, owner: str, among: Collection[str] | None, short_only: bool = False) -> JobRecord | None:
        oldest = _NEXT_JOB if among is None else _NEXT_JOB.where(jobs.c.id.in_(among))
        with self._database.writing(durable=False) as connection:
            row = connection.execute(oldest.where(_IS_SHORT) if short_only else oldest).first()
            return None if row is None else _save_job(connection, _JOBS.record(row).started(owner))

    def change_job(self, job_id: str, transition: Transition, durable: bool) -> JobRecord:
        with self._database.writing(durable) as connection:
            job = _JOBS.get(connection, job_id)
            changed = transition(job)
            return job if changed is job else _save_job(connection, changed)

    def complete_job(self, job_id: str, claim: int, model: ModelRecord, progress: Progress) -> JobRecord:
        with self._database.writing() as connection:
            asked_at, job = _JOBS.find(connection, job_id)
            if not job.is_held(claim):
                return job
            warnings = [] if job.name is None else why_name_stays(job, asked_at, model, _holder(connection, job.name))
            model = model.warned(warnings)
            _add_model(connection, model, None if warnings else job.name, asked_at, job.by)
            return _save_job(connection, job.succeeded(model, progress))

    def delete_records(
        self, model_ids: Collection[str], dataset_ids: Collection[str], job_ids: Collection[str]
    ) -> None:
        doomed = {
            models.c.id: model_ids,
            model_tags.c.model_id: model_ids,
            traffic.c.model_id: model_ids,
            datasets.c.id: dataset_ids,
            segments.c.dataset_id: dataset_ids,
            jobs.c.id: job_ids,
        }
        with self._database.writing() as connection:
            for column, ids in doomed.items():
                for batch in batches(ids):
                    connection.execute(column.table.delete().where(column.in_(batch)))
            if model_ids:
                connection.execute(_CHANGE_MODELS).all()

    def receipt(self, key: str, since: float) -> Receipt | None:
        with self._database.reading() as connection:
            row = connection.execute(_RECEIPT, {"key": key, "since": since}).first()
            return None if row is None else Receipt(*row)

    def add_receipt(self, receipt: Receipt, since: float) -> None:
        with self._database.writing() as connection:
            connection.execute(_DROP_RECEIPTS, {"since": since})
            connection.execute(receipts.insert(), receipt._asdict())


def _holder(connection: Connection, name: str) -> NameHolder | None:
    row = connection.execute(_HOLDER, {"name": sendable(name)}).first()
    return None if row is None else NameHolder(ModelHeader.read(row.document), row.asked_at)


def _add_model(
    connection: Connection, model: ModelRecord, name: str | None, asked_at: int | None, by: str | None
) -> None:
    position = connection.execute(_CHANGE_MODELS).scalar_one()
    _MODELS.add(connection, model, position, dataset_id=model.dataset_id)
    if model.tags:
        rows = [{"model_id": model.id, "key": key, "value": value} for key, value in model.tags.items()]
        connection.execute(model_tags.insert(), rows)
    if name is not None:
        _MODELS.give(connection, name, model.id, asked_at or position, position)
        _add_move(connection, name, move_to(model.id, by))


def _take_name(connection: Connection, name: str, by: str | None) -> None:
    _MODELS.take(connection, name)
    _add_move(connection, name, move_to(None, by))


def _add_move(connection: Connection, name: str, move: Move) -> None:
    columns = {"model_id": move.model_id, "moved_by": move.by, "is_rollback": move.rollback}
    connection.execute(_ADD_MOVE, {"moved": name, "moved_at": move.at and move.at.isoformat(), **columns})


def _save_job(connection: Connection, job: JobRecord) -> JobRecord:
    connection.execute(_SAVE_JOB, {"job_id": job.id, "status": job.status, "document": job.model_dump_json()})
    return job

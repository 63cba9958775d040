"""This module writes runs straight into the tables of an MLflow store on SQLite or PostgreSQL.

MLflow's client takes several transactions for each run. The tables are private to MLflow, so they are written only at a
revision of the schema that a contract test has compared with the client. Run that test when moving MLflow's pin.
"""

import json
import math
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Engine, bindparam, text

from dashboards.mlflow.writers import rows
from dashboards.mlflow.writers.rows import CONTENT_TAG, DRAWING_PREFIX, NAME_TAG, Changes, RunRows, StoredRun

_KNOWN_REVISIONS = ("f4a9b2c7d1e6",)
_SQLITE = "sqlite"
_POSTGRESQL = "postgresql"
_SESSION_SETTINGS = {
    # A transaction changes pages all over a dozen indexes, and the default cache holds only 2 MB of them.
    _SQLITE: "PRAGMA cache_size = -65536",
    # The plan for checking a foreign key is made once. One made while `runs` was small would scan it for every row.
    _POSTGRESQL: "SET LOCAL enable_seqscan = off",
}
# SQLite's planner gets these statistics, which `ANALYZE` gave for 100,000 runs: the table, the index, and the rows in
# all and for each prefix of the index. Without any, sorting runs by a metric takes time in the square of their number.
# They are fixed, because a server that is already running would not read newer ones.
_SQLITE_STATISTICS = (
    ("runs", "sqlite_autoindex_runs_1", "100000 1"),
    ("latest_metrics", "sqlite_autoindex_latest_metrics_1", "3500000 500 1"),
    ("latest_metrics", "index_latest_metrics_run_uuid", "3500000 35"),
    ("params", "sqlite_autoindex_params_1", "1500000 1000 1"),
    ("params", "index_params_run_uuid", "1500000 15"),
    ("tags", "sqlite_autoindex_tags_1", "1500000 700 1"),
    ("tags", "index_tags_run_uuid", "1500000 15"),
)
_Row = tuple[Any, ...]
_METRIC_COLUMNS = {
    "run_uuid": "text",
    "key": "text",
    "value": "float8",
    "is_nan": "boolean",
    "step": "bigint",
    "timestamp": "bigint",
}
_KEY_VALUE_COLUMNS = {"run_uuid": "text", "key": "text", "value": "text"}
# These are the columns that are written, with their types in PostgreSQL. A table comes after those that it refers to.
_TABLES = {
    "runs": {
        "run_uuid": "text",
        "experiment_id": "integer",
        "name": "text",
        "status": "text",
        "start_time": "bigint",
        "end_time": "bigint",
        "artifact_uri": "text",
        "lifecycle_stage": "text",
        "user_id": "text",
        "source_type": "text",
        "source_name": "text",
        "entry_point_name": "text",
        "source_version": "text",
    },
    "params": _KEY_VALUE_COLUMNS,
    "tags": _KEY_VALUE_COLUMNS,
    "metrics": _METRIC_COLUMNS,
    "latest_metrics": _METRIC_COLUMNS,
    "datasets": {
        "dataset_uuid": "text",
        "experiment_id": "integer",
        "name": "text",
        "digest": "text",
        "dataset_source_type": "text",
        "dataset_source": "text",
    },
    "inputs": dict.fromkeys(("input_uuid", "source_type", "source_id", "destination_type", "destination_id"), "text"),
    "input_tags": dict.fromkeys(("input_uuid", "name", "value"), "text"),
}
# The client gives every run these values of the columns from `lifecycle_stage` on.
_RUN_DEFAULTS = ("active", "unknown", "UNKNOWN", "", "", "")
_UPDATE_RUN = (
    "ON CONFLICT (run_uuid) DO UPDATE SET name = excluded.name, status = excluded.status, "
    "start_time = excluded.start_time, end_time = excluded.end_time, artifact_uri = excluded.artifact_uri, "
    "lifecycle_stage = 'active', deleted_time = NULL"
)
_UPDATE_TAG = "ON CONFLICT (key, run_uuid) DO UPDATE SET value = excluded.value"
_KEEP_EXISTING = "ON CONFLICT DO NOTHING"


class SqlWriter:
    """A `SqlWriter` is the `BulkWriter` of a database.

    Args:
        engine: The engine of MLflow's own store.
    """

    draws_served_files = False

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @classmethod
    def open(cls, store: Any) -> "SqlWriter | None":
        """Return a writer for one of MLflow's stores, or None unless that is a database whose schema is known."""
        engine = getattr(store, "engine", None)
        if engine is None or engine.dialect.name not in _SESSION_SETTINGS:
            return None
        with engine.connect() as database:
            revision = database.scalar(text("SELECT version_num FROM alembic_version"))
        return cls(engine) if revision in _KNOWN_REVISIONS else None

    def read_runs(self, experiment_id: str, run_ids: Sequence[str] | None = None) -> list[StoredRun]:
        """Return the runs that sweeps have written to an experiment, deleted or not, or only those with these ids."""
        tag_columns = [
            f"(SELECT value FROM tags WHERE tags.run_uuid = runs.run_uuid AND key = '{name}')"
            for name in rows.STORED_RUN_TAGS
        ]
        query = (
            f"SELECT run_uuid, name, status, start_time, artifact_uri, lifecycle_stage, {', '.join(tag_columns)} "
            "FROM runs WHERE experiment_id = :experiment"
        )
        values: dict[str, Any] = {"experiment": int(experiment_id)}
        if run_ids is not None:
            query += " AND run_uuid IN :ids"
            values["ids"] = list(run_ids)
        stored_runs = []
        with self._engine.connect() as database:
            for run_id, name, status, start_time, artifact_uri, stage, *tag_values in _execute(database, query, values):
                pairs = zip(rows.STORED_RUN_TAGS, tag_values, strict=True)
                tags = {tag: value for tag, value in pairs if value is not None}
                if CONTENT_TAG in tags:
                    stored = StoredRun.from_tags(
                        tags,
                        run_id=run_id,
                        name=name,
                        status=status,
                        start_time=start_time,
                        artifact_uri=artifact_uri,
                        is_deleted=stage == "deleted",
                    )
                    stored_runs.append(stored)
        return stored_runs

    def apply(self, experiment_id: str, changes: Changes) -> None:
        """Make the changes in one transaction.

        Raises:
            ValueError: If the experiment is missing or deleted, or a run that is named is not one of its own.
        """
        experiment = int(experiment_id)
        with self._engine.begin() as database:
            database.exec_driver_sql(_SESSION_SETTINGS[database.dialect.name])
            location = _find_artifact_location(database, experiment)
            existing_ids = _find_existing_runs(database, experiment, changes)
            _clear_values(database, [run.run_id for run in changes.runs if run.run_id in existing_ids])
            _write_runs(database, experiment, location, changes.runs)
            _write_datasets(database, experiment, [run for run in changes.runs if run.dataset])
            _set_tags(database, changes.tags)
            _delete_runs(database, changes.deleted)
            if database.dialect.name == _SQLITE:
                _add_statistics(database)


def _execute(database: Connection, query: str, values: Mapping[str, Any]) -> Any:
    """Run a query, in which a list stands for the values after an `IN`."""
    lists: list[Any] = [bindparam(name, expanding=True) for name, value in values.items() if isinstance(value, list)]
    return database.execute(text(query).bindparams(*lists), values)


def _insert(database: Connection, table: str, new_rows: Sequence[_Row], on_conflict: str = "") -> None:
    """Insert rows by the fastest way that all the drivers of the database offer."""
    if not new_rows:
        return
    columns = _TABLES[table]
    start = f"INSERT INTO {table} ({', '.join(columns)})"
    if database.dialect.name == _SQLITE:
        placeholders = ", ".join("?" for _ in columns)
        database.connection.cursor().executemany(f"{start} VALUES ({placeholders}) {on_conflict}", new_rows)
        return
    # Each column travels as one JSON array, so that a table takes one statement and not one for each row.
    casts = ", ".join(f"CAST(given.{name} AS {kind})" for name, kind in columns.items())
    arrays = ", ".join(f"json_array_elements_text(CAST(:{name} AS json))" for name in columns)
    query = f"{start} SELECT {casts} FROM ROWS FROM ({arrays}) AS given ({', '.join(columns)}) {on_conflict}"
    texts = (json.dumps(column, ensure_ascii=False) for column in zip(*new_rows, strict=True))
    database.execute(text(query), dict(zip(columns, texts, strict=True)))


def _add_statistics(database: Connection) -> None:
    """Give SQLite's planner its statistics, unless the store has some already."""
    if database.exec_driver_sql("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_stat1'").first():
        return
    # This makes the table of statistics the first time, and has them read the second time.
    database.exec_driver_sql("ANALYZE sqlite_master")
    database.exec_driver_sql("INSERT INTO sqlite_stat1 VALUES (?, ?, ?)", list(_SQLITE_STATISTICS))
    database.exec_driver_sql("ANALYZE sqlite_master")


def _find_artifact_location(database: Connection, experiment: int) -> str:
    query = "SELECT artifact_location FROM experiments WHERE experiment_id = :id AND lifecycle_stage = 'active'"
    location = _execute(database, query, {"id": experiment}).scalar()
    if location is None:
        raise ValueError(f"There is no active experiment with the id {experiment}.")
    return str(location)


def _find_existing_runs(database: Connection, experiment: int, changes: Changes) -> set[str]:
    """Return the ids of the runs that exist among those to be changed, having checked that they may be changed."""
    amended_ids = {*changes.tags, *changes.deleted}
    ids = [*amended_ids, *(run.run_id for run in changes.runs)]
    if not ids:
        return set()
    query = "SELECT run_uuid, experiment_id FROM runs WHERE run_uuid IN :ids"
    experiments = dict(_execute(database, query, {"ids": ids}).all())
    for run_id in amended_ids | experiments.keys():
        if experiments.get(run_id) != experiment:
            raise ValueError(f"The experiment {experiment} has no run {run_id}.")
    return set(experiments)


def _clear_values(database: Connection, run_ids: list[str]) -> None:
    if run_ids:
        for table in ("params", "metrics", "latest_metrics"):
            _execute(database, f"DELETE FROM {table} WHERE run_uuid IN :ids", {"ids": run_ids})


def _write_runs(database: Connection, experiment: int, location: str, runs: Iterable[RunRows]) -> None:
    """Insert or update the runs, with their parameters, tags and metrics."""
    run_rows = []
    parameters: list[_Row] = []
    tags: list[_Row] = []
    metrics: list[_Row] = []
    latest_metrics: list[_Row] = []
    for run in runs:
        run_id = run.run_id
        uri = rows.locate_run_files(location, run_id)
        if uri.startswith("file:") and f"{rows.PACKED_TAG_PREFIX}0" in run.tags:
            uri = DRAWING_PREFIX + uri
        run_rows.append((run_id, experiment, run.name, run.status, run.start_time, run.end_time, uri, *_RUN_DEFAULTS))
        parameters += [(run_id, name, value) for name, value in run.parameters.items()]
        tags += [(run_id, name, value) for name, value in (run.tags | {NAME_TAG: run.name}).items()]
        points, latest_points = _list_metric_rows(run)
        metrics += points
        latest_metrics += latest_points
    _insert(database, "runs", run_rows, _UPDATE_RUN)
    _insert(database, "params", parameters)
    _insert(database, "tags", tags, _UPDATE_TAG)
    _insert(database, "metrics", metrics)
    _insert(database, "latest_metrics", latest_metrics)


def _list_metric_rows(run: RunRows) -> tuple[list[_Row], list[_Row]]:
    """Return the rows of all a run's points, and of the latest point of each metric."""
    points = [
        (run.run_id, name, value, False, step, run.start_time)
        if math.isfinite(value)
        else (run.run_id, name, _replace_special_value(value), math.isnan(value), step, run.start_time)
        for name, value, step in run.metrics
    ]
    if len({name for name, _, _ in run.metrics}) == len(points):
        return points, points
    histories = defaultdict(list)
    distinct_points = list(dict.fromkeys(points))
    for point in distinct_points:
        histories[point[1]].append(point)
    return distinct_points, [max(history, key=_get_recency) for history in histories.values()]


def _get_recency(point: _Row) -> tuple[int, float]:
    """Return the key by which MLflow finds the latest among points with the same time."""
    _, _, value, _, step, _ = point
    return step, value


def _replace_special_value(value: float) -> float:
    """Return what MLflow stores in place of NaN or an infinity."""
    return 0.0 if math.isnan(value) else math.copysign(sys.float_info.max, value)


def _write_datasets(database: Connection, experiment: int, runs: Sequence[RunRows]) -> None:
    """Make each run's data set one of its inputs, unless it is one already."""
    if not runs:
        return
    source = (rows.DATASET_SOURCE_TYPE, rows.DATASET_SOURCE)
    datasets = {run.dataset for run in runs if run.dataset}
    _insert(database, "datasets", [(uuid.uuid4().hex, experiment, *each, *source) for each in datasets], _KEEP_EXISTING)
    query = "SELECT name, digest, dataset_uuid FROM datasets WHERE experiment_id = :id"
    dataset_ids: dict[Any, str] = {
        (name, digest): dataset_id for name, digest, dataset_id in _execute(database, query, {"id": experiment})
    }
    query = "SELECT source_id, destination_id FROM inputs WHERE destination_type = 'RUN' AND destination_id IN :ids"
    existing_links = set(map(tuple, _execute(database, query, {"ids": [run.run_id for run in runs]})))
    inputs = []
    input_tags = []
    for run in runs:
        dataset_id = dataset_ids[run.dataset]
        if (dataset_id, run.run_id) not in existing_links:
            input_id = uuid.uuid4().hex
            inputs.append((input_id, "DATASET", dataset_id, "RUN", run.run_id))
            input_tags += [(input_id, name, value) for name, value in rows.DATASET_TAGS.items()]
    _insert(database, "inputs", inputs)
    _insert(database, "input_tags", input_tags)


def _set_tags(database: Connection, tags_by_run: Mapping[str, Mapping[str, str]]) -> None:
    tag_rows = [(run_id, name, value) for run_id, tags in tags_by_run.items() for name, value in tags.items()]
    _insert(database, "tags", tag_rows, _UPDATE_TAG)
    if renamed_ids := [run_id for run_id, tags in tags_by_run.items() if NAME_TAG in tags]:
        name = f"SELECT value FROM tags WHERE tags.run_uuid = runs.run_uuid AND key = '{NAME_TAG}'"
        _execute(database, f"UPDATE runs SET name = ({name}) WHERE run_uuid IN :ids", {"ids": renamed_ids})


def _delete_runs(database: Connection, run_ids: list[str]) -> None:
    if run_ids:
        query = "UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = :now WHERE run_uuid IN :ids"
        _execute(database, query, {"now": round(time.time() * 1000), "ids": run_ids})

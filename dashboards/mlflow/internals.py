"""This module holds the uses of MLflow's private modules, private attributes and database tables.

MLflow may change any of these in any release, so check this module, `writers/sql.py` and `files/repository.py` when
moving MLflow's pin. Importing MLflow takes seconds, so each function imports only what it needs.
"""

import sqlite3
import sys
from collections.abc import Callable
from contextlib import closing
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from dashboards.mlflow.writers.rows import DRAWING_PREFIX, PACKED_TAG_PREFIX

# A server's workers find the value of `--artifacts-destination` here.
ARTIFACTS_DESTINATION_VARIABLE = "_MLFLOW_SERVER_ARTIFACT_DESTINATION"
# MLflow stores the absolute address of files in these columns of these tables.
_ARTIFACT_COLUMNS = {"experiments": "artifact_location", "runs": "artifact_uri"}
_BUSY_TIMEOUT_SECONDS = 30


def create_schema(uri: str, artifact_location: str | None) -> None:
    """Create MLflow's tables in the database at `uri`, and close every connection to it."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    SqlAlchemyStore(uri, artifact_location).engine.dispose()


def is_database_sound(path: Path) -> bool:
    """Return whether an SQLite store passes SQLite's quick check.

    Raises:
        sqlite3.DatabaseError: If the file cannot be read, or lacks MLflow's table of experiments.
    """
    with _connect(path) as database:
        database.execute("SELECT 1 FROM experiments")
        return bool(database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))


def read_experiment_ids(path: Path) -> dict[str, str]:
    """Return the id of each active experiment in an SQLite store, by name."""
    with _connect(path) as database:
        rows = database.execute("SELECT name, experiment_id FROM experiments WHERE lifecycle_stage = 'active'")
        return {name: str(experiment_id) for name, experiment_id in rows}


def find_tagged_experiments(path: Path, tag: str) -> set[str]:
    """Return the ids of the experiments in an SQLite store that have a tag."""
    with _connect(path) as database:
        rows = database.execute("SELECT experiment_id FROM experiment_tags WHERE key = ?", (tag,))
        return {str(experiment_id) for (experiment_id,) in rows}


def relocate_all_artifacts(path: Path, new_location: str | None) -> None:
    """Point every experiment and run of an SQLite store to files under `new_location`."""
    with _connect(path) as database, database:
        # MLflow's default experiment has the id 0, and keeps its files in a folder of that name.
        query = "SELECT artifact_location FROM experiments WHERE experiment_id = 0"
        (default_location,) = database.execute(query).fetchone()
        old_location = default_location.removesuffix("/0")
        if old_location == new_location:
            return
        for table, column in _ARTIFACT_COLUMNS.items():
            database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old_location, new_location))
        _clear_artifact_cache()


def relocate_experiment_artifacts(uri: str, experiment_id: str, old_location: str, new_location: str | None) -> None:
    """Point one experiment and its runs, in the database at `uri`, to files under `new_location`."""
    from sqlalchemy import NullPool, create_engine, text

    values = {"old": old_location, "new": new_location, "id": int(experiment_id)}
    with create_engine(uri, poolclass=NullPool).begin() as database:
        for table, column in _ARTIFACT_COLUMNS.items():
            query = f"UPDATE {table} SET {column} = replace({column}, :old, :new) WHERE experiment_id = :id"
            database.execute(text(query), values)
        if not old_location.startswith("file:"):
            # A server drew these runs' files, and now the plug-in must.
            query = (
                f"UPDATE runs SET artifact_uri = '{DRAWING_PREFIX}' || artifact_uri WHERE experiment_id = :id "
                f"AND run_uuid IN (SELECT run_uuid FROM tags WHERE key = '{PACKED_TAG_PREFIX}0')"
            )
            database.execute(text(query), values)
    _clear_artifact_cache()


@cache
def fetch_databricks_user(uri: str) -> str:
    """Ask the Databricks workspace at `uri` for the name of the user who is signed in."""
    from mlflow.utils.databricks_utils import get_databricks_host_creds
    from mlflow.utils.rest_utils import http_request_safe

    response = http_request_safe(get_databricks_host_creds(uri), "/api/2.0/preview/scim/v2/Me", "GET")
    return str(response.json()["userName"])


def get_client_store(client: Any) -> Any:
    """Return the store behind an `MlflowClient`."""
    return client._tracking_client.store


def send_request(store: Any, method: str, path: str, **options: Any) -> Any:
    """Send a request to the server of a REST store, with the client's credentials, and return the response."""
    from mlflow.utils.rest_utils import http_request

    return http_request(store.get_host_creds(), path, method, raise_on_status=False, **options)


def open_artifact_repository(artifact_uri: str, tracking_uri: str) -> Any:
    """Return the repository of the files at an address, without reading their run as the client does."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
    from mlflow.utils.uri import add_databricks_profile_info_to_artifact_uri

    uri = add_databricks_profile_info_to_artifact_uri(artifact_uri, tracking_uri)
    return get_artifact_repository(uri, tracking_uri=tracking_uri)


def read_run(tracking_uri: str | None, run_id: str) -> Any:
    """Return a run from the store at that address. Without one, use the store of this server or of this program."""
    from mlflow import MlflowClient
    from mlflow.store.artifact.host_policy import is_tracking_server_process

    if tracking_uri is None and is_tracking_server_process():
        return get_server_store().get_run(run_id)
    return MlflowClient(tracking_uri).get_run(run_id)


def get_server_store() -> Any:
    """Return the store of the MLflow server that this process is a worker of."""
    from mlflow.server.handlers import _get_tracking_store

    return _get_tracking_store()


def add_api_route(app: Any, path: str, method: str, handler: Callable[[], Any]) -> None:
    """Add a route to the server's Flask application, with the prefix, guard and error replies of MLflow's own."""
    from mlflow.server.handlers import _add_static_prefix, _disable_if_artifacts_only, catch_mlflow_exception

    guarded_handler = catch_mlflow_exception(_disable_if_artifacts_only(handler))
    app.add_url_rule(_add_static_prefix(path), path, guarded_handler, methods=[method])


def open_tracing_client(uri: str) -> Any:
    """Return a `TracingClient`, which writes to the store at `uri` and not to the process's global store."""
    from mlflow.tracing.client import TracingClient

    return TracingClient(uri)


def fetch_server_major_version(tracing_client: Any) -> int | None:
    """Return the major version of MLflow on the client's server, or None if there is no server or it does not say."""
    from mlflow.store.tracking.rest_store import RestStore

    store = tracing_client.store
    if not isinstance(store, RestStore):
        return None
    version = store._get_server_version(store.get_host_creds())
    return None if version is None else int(version.major)


def upload_trace_file(tracing_client: Any, trace_info: Any, trace_data: Any) -> None:
    """Store all the spans of a trace as one file."""
    tracing_client._upload_trace_data(trace_info, trace_data)


def load_flask_app() -> Any:
    """Return the Flask application that answers the REST requests of MLflow's server."""
    from mlflow.server import app

    return app


def load_fastapi_app() -> Any:
    """Return the FastAPI application that MLflow's server runs, which wraps the Flask one."""
    from mlflow.server.fastapi_app import app

    return app


def read_index_page() -> str:
    """Return the HTML page that loads MLflow's front end."""
    return files("mlflow.server").joinpath("js/build/index.html").read_text("utf-8")


def _connect(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS))


def _clear_artifact_cache() -> None:
    """Make MLflow forget where each run's files go, which it otherwise remembers for as long as the process lives."""
    if module := sys.modules.get("mlflow.tracking._tracking_service.utils"):
        module._artifact_repos_cache.clear()

"""Which MLflow store a workspace uses, and opening it."""

import logging
import os
import sqlite3
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from causal_tasks.io.database import is_damage
from causal_tasks.runtime.environment import set_default_environment

ARTIFACTS = "mlartifacts"
# The kinds of address that MLflow opens itself. Any other, such as `azureml://` or `arn:`, is a server's.
_LOCAL_SCHEMES = ("", "file", "sqlite", "postgresql", "mysql", "mssql")
_APP = "causal-sweeps"
# Where MLflow keeps a saved view, and the name of the one that every experiment of ours opens on.
VIEW_TAG, RANKING = "mlflow.sharedViewState.", "ranking"
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # Repeating a request whose answer was lost would make a run twice. The mirror looks first, and then tries again.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    # Without this a server takes 5 GB and most of a minute to start.
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


@dataclass(frozen=True)
class Tracking:
    """SQLite and artifacts under `folder`, unless `named_uri`, from MLFLOW_TRACKING_URI, names another store."""

    folder: Path
    named_uri: str | None

    @classmethod
    def of(cls, folder: Path) -> "Tracking":
        return cls(folder.resolve(), os.environ.get("MLFLOW_TRACKING_URI") or None)

    @property
    def database(self) -> Path:
        return self.folder / "mlflow.db"

    @property
    def uri(self) -> str:
        return self.named_uri or _sqlite_uri(self.database)

    @property
    def is_server(self) -> bool:
        """Whether a server keeps the runs and their files, and we do not open a database ourselves."""
        return self._is_databricks or urlsplit(self.uri).scheme.partition("+")[0] not in _LOCAL_SCHEMES

    @property
    def _is_databricks(self) -> bool:
        return self.uri.partition(":")[0] == "databricks"

    def name_experiment(self, name: str) -> str:
        """Return what the store calls that experiment.

        On Databricks it is a file in a folder, which is the user's own unless CAUSAL_SWEEPS_MLFLOW_FOLDER names one.
        """
        if not self._is_databricks:
            return name
        folder = os.environ.get("CAUSAL_SWEEPS_MLFLOW_FOLDER") or f"/Users/{_find_databricks_user(self.uri)}"
        return f"/{folder.strip('/')}/{name.replace('/', ' - ')}"

    def artifact_location(self) -> str | None:
        """A server keeps artifacts where it likes; a database would put them in the current directory."""
        return None if self.is_server else (self.folder / ARTIFACTS).as_uri()

    def client(self) -> Any:
        """Return an `MlflowClient`. Use it within `use_mlflow_settings`."""
        with use_mlflow_settings():
            from mlflow import MlflowClient

            if self.named_uri is None:
                if not self.database.exists():
                    self._create_database()
                self.follow_move()
            return MlflowClient(self.uri)

    def describe_damage(self) -> str | None:
        """Return what is wrong with the embedded store and what to do about it, or None if it is sound."""
        if self.named_uri is not None or not self.database.exists():
            return None
        try:
            with closing(sqlite3.connect(self.database, timeout=30)) as database:
                database.execute("SELECT 1 FROM experiments")
                if database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",):
                    return None
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                return None
        return (
            f"{self.database} is damaged. The results are safe: move it and {ARTIFACTS}/ aside, and "
            "`causal-sweeps sync` builds them again, without any notes that you wrote in MLflow."
        )

    def _create_database(self) -> None:
        """Build the schema aside and move it in: MLflow cannot open one whose migrations were cut short."""
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        for leftover in self.folder.glob("mlflow.*.partial*"):
            leftover.unlink()
        partial = self.folder / f"mlflow.{os.urandom(4).hex()}.partial"
        SqlAlchemyStore(_sqlite_uri(partial), self.artifact_location()).engine.dispose()
        with closing(sqlite3.connect(partial)) as database:
            database.execute("PRAGMA journal_mode = WAL")
        for stale in self.folder.glob("mlflow.db-*"):
            stale.unlink()
        partial.rename(self.database)

    def follow_move(self) -> None:
        """MLflow stores absolute artifact paths; point them here if the workspace was moved or copied."""
        with closing(sqlite3.connect(self.database, timeout=30)) as database, database:
            (first,) = database.execute("SELECT artifact_location FROM experiments WHERE experiment_id = 0").fetchone()
            old, new = first.removesuffix("/0"), self.artifact_location()
            if old != new:
                database.execute(
                    "UPDATE experiments SET artifact_location = replace(artifact_location, ?, ?)", (old, new)
                )
                database.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", (old, new))
                _forget_artifact_locations()

    def move_artifacts(self, old: str, experiment_id: str) -> None:
        """Point one experiment of a named database, whose files were at the URI `old`, to this workspace's."""
        from sqlalchemy import NullPool, create_engine, text

        values = {"old": old, "new": self.artifact_location(), "id": int(experiment_id)}
        with create_engine(self.uri, poolclass=NullPool).begin() as database:
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                query = f"UPDATE {table} SET {column} = replace({column}, :old, :new) WHERE experiment_id = :id"
                database.execute(text(query), values)
        _forget_artifact_locations()

    def experiment_ids(self) -> dict[str, str]:
        """The embedded store's experiments by name, read without the seconds that importing MLflow takes."""
        if self.named_uri is not None or not self.database.exists():
            return {}
        with closing(sqlite3.connect(self.database, timeout=30)) as database:
            rows = database.execute("SELECT name, experiment_id FROM experiments WHERE lifecycle_stage = 'active'")
            return {name: str(number) for name, number in rows}

    def with_views(self) -> set[str]:
        """The ids of the embedded store's experiments that have a saved ranking."""
        with closing(sqlite3.connect(self.database, timeout=30)) as database:
            rows = database.execute("SELECT experiment_id FROM experiment_tags WHERE key = ?", (VIEW_TAG + RANKING,))
            return {str(number) for (number,) in rows}

    def server_command(self, host: str, port: int) -> tuple[list[str], dict[str, str]]:
        """The arguments and environment of an MLflow server on this store."""
        arguments = [sys.executable, "-m", "mlflow", "server", "--host", host, "--port", str(port), "--workers", "1"]
        arguments += ["--no-serve-artifacts", "--default-artifact-root", str(self.artifact_location())]
        # A checkout that was installed before it had the plug-in still serves.
        arguments += ["--app-name", _APP] * (_APP in entry_points(group="mlflow.app").names)
        return arguments, {**_ENVIRONMENT, **os.environ, "MLFLOW_BACKEND_STORE_URI": self.uri}


@contextmanager
def use_mlflow_settings() -> Iterator[None]:
    """Keep MLflow private and quiet within this block, and leave the caller's own use of it as it was."""
    warnings.filterwarnings("ignore", module=r"(mlflow|sqlalchemy|alembic)\b")
    with set_default_environment(_ENVIRONMENT), ExitStack() as stack:
        # It sets its loggers' levels as it loads.
        import mlflow  # noqa: F401

        for logger in map(logging.getLogger, ("mlflow", "alembic", "urllib3")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


def _forget_artifact_locations() -> None:
    """MLflow remembers where each run's files go, for as long as the process lives."""
    if remembering := sys.modules.get("mlflow.tracking._tracking_service.utils"):
        remembering._artifact_repos_cache.clear()


@cache
def _find_databricks_user(uri: str) -> str:
    from mlflow.utils.databricks_utils import get_databricks_host_creds
    from mlflow.utils.rest_utils import http_request_safe

    response = http_request_safe(get_databricks_host_creds(uri), "/api/2.0/preview/scim/v2/Me", "GET")
    return str(response.json()["userName"])


def runs_page(base_url: str, experiment_id: str, **query: str) -> str:
    """Without `workflowType`, MLflow opens an experiment on its page for LLM traces. With no base, it is relative."""
    base, query = base_url and f"{base_url.rstrip('/')}/", {"workflowType": "machine_learning", **query}
    return f"{base}#/experiments/{experiment_id}/runs?{urlencode(query, quote_via=quote)}"


def _sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(str(path), safe='/ ') if set('%?') & set(str(path)) else path}"

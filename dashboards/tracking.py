"""Which MLflow store a workspace uses, and opening it."""

import logging
import os
import re
import sqlite3
import sys
import warnings
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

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
        return self.uri.startswith(("http://", "https://", "databricks"))

    def artifact_location(self) -> str | None:
        """A server keeps artifacts where it likes; a database would put them in the current directory."""
        return None if self.is_server else (self.folder / "mlartifacts").as_uri()

    def client(self) -> Any:
        os.environ.update({**_ENVIRONMENT, **os.environ})
        warnings.filterwarnings("ignore", module=r"(mlflow|sqlalchemy|alembic)\b")
        from mlflow import MlflowClient

        for name in ("mlflow", "alembic", "urllib3"):
            logging.getLogger(name).setLevel(logging.ERROR)
        if self.named_uri is None:
            if not self.database.exists():
                self._create_database()
            self.follow_move()
        return MlflowClient(self.uri)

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


def runs_page(base_url: str, experiment_id: str, **query: str) -> str:
    """Without `workflowType`, MLflow opens an experiment on its page for LLM traces. With no base, it is relative."""
    base, query = base_url and f"{base_url.rstrip('/')}/", {"workflowType": "machine_learning", **query}
    return f"{base}#/experiments/{experiment_id}/runs?{urlencode(query, quote_via=quote)}"


def without_credentials(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)


def _sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(str(path), safe='/ ') if set('%?') & set(str(path)) else path}"

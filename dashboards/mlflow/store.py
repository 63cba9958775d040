"""This module decides which MLflow store a workspace uses, and opens it."""

import logging
import os
import sqlite3
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from causal_tasks.io.database import is_damage
from causal_tasks.runtime.environment import set_default_environment
from dashboards.mlflow import internals
from dashboards.mlflow.files import plug_in
from dashboards.mlflow.writers.rows import DRAWING_PREFIX

ARTIFACTS_FOLDER = "mlartifacts"
# The address of files that a server stores and serves for its clients starts like this.
SERVED_FILES_SCHEME = "mlflow-artifacts:"
# MLflow keeps a saved view in an experiment's tag, whose name is this prefix followed by the view's.
VIEW_TAG_PREFIX = "mlflow.sharedViewState."
# A sweep's experiments open on the saved view of this name.
RANKING_VIEW = "ranking"
# MLflow opens these kinds of address itself. Any other, such as `azureml://` or `arn:`, is a server's.
_LOCAL_SCHEMES = ("", "file", "sqlite", "postgresql", "mysql", "mssql")
_APP_NAME = "causal-sweeps"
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
    """This class locates and opens the MLflow store of a workspace.

    Attributes:
        folder: The workspace's folder. It holds the embedded store, which is an SQLite file and a folder of artifacts.
        named_uri: The store that MLFLOW_TRACKING_URI names in place of the embedded one, if there is one.
    """

    folder: Path
    named_uri: str | None

    @classmethod
    def from_folder(cls, folder: Path) -> "Tracking":
        """Return the store of the workspace in `folder`, as the environment chooses it."""
        return cls(folder.resolve(), os.environ.get("MLFLOW_TRACKING_URI") or None)

    @property
    def database(self) -> Path:
        """The embedded store keeps its runs in this SQLite file."""
        return self.folder / "mlflow.db"

    @property
    def uri(self) -> str:
        """MLflow reaches the store at this address."""
        return self.named_uri or _format_sqlite_uri(self.database)

    @property
    def is_server(self) -> bool:
        """This is true if a server keeps the runs and their files, and false if we open a database ourselves."""
        scheme_without_driver = urlsplit(self.uri).scheme.partition("+")[0]
        return self._is_databricks or scheme_without_driver not in _LOCAL_SCHEMES

    @property
    def artifact_location(self) -> str | None:
        """Runs keep their files under this URI. It is None for a server, which chooses the place itself.

        Unless it is given one, MLflow puts the files of a database's runs in the current directory.
        """
        return None if self.is_server else (self.folder / ARTIFACTS_FOLDER).as_uri()

    @property
    def _is_databricks(self) -> bool:
        return self.uri.partition(":")[0] == "databricks"

    def name_experiment(self, name: str) -> str:
        """Return what the store calls an experiment.

        On Databricks an experiment is a file in a folder, which is the user's own unless CAUSAL_SWEEPS_MLFLOW_FOLDER
        names one.
        """
        if not self._is_databricks:
            return name
        folder = os.environ.get("CAUSAL_SWEEPS_MLFLOW_FOLDER") or f"/Users/{internals.fetch_databricks_user(self.uri)}"
        return f"/{folder.strip('/')}/{name.replace('/', ' - ')}"

    def open_client(self) -> Any:
        """Return an `MlflowClient`, creating the embedded store if needed. Use it within `use_mlflow_settings`."""
        with use_mlflow_settings():
            from mlflow import MlflowClient

            if self.named_uri is None:
                if not self.database.exists():
                    self._create_database()
                self.relocate_artifacts()
            return MlflowClient(self.uri)

    def describe_damage(self) -> str | None:
        """Return what is wrong with the embedded store and what to do about it, or None if it is sound."""
        if not self._has_embedded_database():
            return None
        try:
            is_damaged = not internals.is_database_sound(self.database)
        except sqlite3.DatabaseError as error:
            is_damaged = is_damage(error)
        if not is_damaged:
            return None
        return (
            f"{self.database} is damaged. The results are safe: move it and {ARTIFACTS_FOLDER}/ aside, and "
            "`causal-sweeps sync` builds them again, without any notes that you wrote in MLflow."
        )

    def relocate_artifacts(self) -> None:
        """Point the embedded store's absolute artifact paths here, in case the workspace was moved or copied."""
        internals.relocate_all_artifacts(self.database, self.artifact_location)

    def read_experiment_ids(self) -> dict[str, str]:
        """Return the ids of the embedded store's experiments by name, without the slow import of MLflow."""
        return internals.read_experiment_ids(self.database) if self._has_embedded_database() else {}

    def find_ranked_experiments(self) -> set[str]:
        """Return the ids of the embedded store's experiments that have a saved ranking."""
        return internals.find_tagged_experiments(self.database, VIEW_TAG_PREFIX + RANKING_VIEW)

    def build_server_command(self, host: str, port: int) -> tuple[list[str], dict[str, str]]:
        """Return the arguments and the environment that start an MLflow server on this store."""
        arguments = [sys.executable, "-m", "mlflow", "server", "--host", host, "--port", str(port), "--workers", "1"]
        # An installation whose metadata lacks the plug-ins still gets MLflow's plain server.
        prefix = DRAWING_PREFIX if plug_in.is_installed() else ""
        arguments += ["--artifacts-destination", f"{prefix}{self.artifact_location}"]
        if _APP_NAME in entry_points(group="mlflow.app").names:
            arguments += ["--app-name", _APP_NAME]
        return arguments, {**_ENVIRONMENT, **os.environ, "MLFLOW_BACKEND_STORE_URI": self.uri}

    def _has_embedded_database(self) -> bool:
        return self.named_uri is None and self.database.exists()

    def _create_database(self) -> None:
        """Build the database aside and move it in, since MLflow cannot open one whose migrations were cut short."""
        for leftover in self.folder.glob("mlflow.*.partial*"):
            leftover.unlink()
        unfinished = self.folder / f"mlflow.{os.urandom(4).hex()}.partial"
        internals.create_schema(_format_sqlite_uri(unfinished), self.artifact_location)
        with closing(sqlite3.connect(unfinished)) as database:
            database.execute("PRAGMA journal_mode = WAL")
        for stale_journal in self.folder.glob("mlflow.db-*"):
            stale_journal.unlink()
        unfinished.rename(self.database)


@contextmanager
def use_mlflow_settings() -> Iterator[None]:
    """Keep MLflow private and quiet within this block, and leave the caller's own use of it as it was."""
    warnings.filterwarnings("ignore", module=r"(mlflow|sqlalchemy|alembic)\b")
    with set_default_environment(_ENVIRONMENT), ExitStack() as stack:
        # MLflow sets its loggers' levels as it loads, so it must load before they are changed.
        import mlflow  # noqa: F401

        for logger in map(logging.getLogger, ("mlflow", "alembic", "urllib3")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


def format_runs_url(base_url: str, experiment_id: str, **query: str) -> str:
    """Return the address of an experiment's table of runs. The address is relative if `base_url` is empty."""
    base = f"{base_url.rstrip('/')}/" if base_url else ""
    # Without `workflowType`, MLflow opens an experiment on its page for LLM traces.
    query_string = urlencode({"workflowType": "machine_learning", **query}, quote_via=quote)
    return f"{base}#/experiments/{experiment_id}/runs?{query_string}"


def _format_sqlite_uri(path: Path) -> str:
    """Return the URI of an SQLite file. The path is escaped only if it has a character that a URI would misread."""
    text = str(path)
    if "%" in text or "?" in text:
        text = quote(text, safe="/ ")
    return f"sqlite:///{text}"

"""This module writes runs through the bulk route of the MLflow server that causal-sweeps ships."""

import json
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from dashboards.mlflow import internals
from dashboards.mlflow.writers.rows import Changes, StoredRun

# MLflow guards every route under `/api/` against pages from other origins. The number is the version of the route.
BULK_PATH = "/api/2.0/causal-sweeps/bulk/1"
# Listing 100,000 runs takes seconds, and longer on a busy server.
_TIMEOUT_SECONDS = 120


class HttpWriter:
    """An `HttpWriter` is the `BulkWriter` of a server. It sends the same credentials as MLflow's client.

    Args:
        store: The client's own store.
        draws_served_files: Whether the server draws the files of the runs whose files it serves.
    """

    def __init__(self, store: Any, draws_served_files: bool) -> None:
        self._store = store
        self.draws_served_files = draws_served_files

    @classmethod
    def open(cls, store: Any) -> "HttpWriter | None":
        """Return a writer for the store of an HTTP server, or None if that server has no bulk route.

        Raises:
            MlflowException: If the server does not answer.
        """
        response = internals.send_request(store, "GET", BULK_PATH)
        if response.status_code != HTTPStatus.OK:
            return None
        try:
            return cls(store, response.json()["draws_served_files"])
        except (ValueError, KeyError, TypeError):
            # Some proxies answer every unknown address with a page of their own.
            return None

    def read_runs(self, experiment_id: str, run_ids: Sequence[str] | None = None) -> list[StoredRun]:
        """Return the runs that sweeps have written to an experiment, deleted or not, or only those with these ids."""
        answer = self._post("read", {"experiment_id": experiment_id, "run_ids": run_ids})
        return [StoredRun(*fields) for fields in answer["runs"]]

    def apply(self, experiment_id: str, changes: Changes) -> None:
        """Have the server make the changes in one transaction."""
        self._post("apply", {"experiment_id": experiment_id, "changes": changes})

    def _post(self, action: str, request: object) -> Any:
        response = internals.send_request(
            self._store,
            "POST",
            f"{BULK_PATH}/{action}",
            data=json.dumps(request, default=vars, separators=(",", ":")),
            extra_headers={"Content-Type": "application/json"},
            timeout=_TIMEOUT_SECONDS,
        )
        response.raise_for_status()
        return response.json()

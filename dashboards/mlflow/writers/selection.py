"""This module finds the fastest way to write to a store."""

from typing import Any

from dashboards.mlflow import internals
from dashboards.mlflow.writers.http import HttpWriter
from dashboards.mlflow.writers.rows import BulkWriter
from dashboards.mlflow.writers.sql import SqlWriter


def open_bulk_writer(client: Any) -> BulkWriter | None:
    """Return the bulk writer of an `MlflowClient`'s store, or None if only the client can write to it.

    Raises:
        Exception: If the store does not answer.
    """
    store = internals.get_client_store(client)
    if client.tracking_uri.startswith(("http://", "https://")):
        return HttpWriter.open(store)
    return SqlWriter.open(store)

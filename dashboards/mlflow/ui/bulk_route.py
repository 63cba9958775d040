"""This module gives MLflow's server the route through which sweeps read and write many runs at once.

The route lies in MLflow's own Flask application, under `/api/`, so MLflow's checks of hosts, origins and workspaces
apply to it. It can do nothing that MLflow's own routes could not do in more requests.
"""

import os
from typing import Annotated, Any

import flask
from mlflow.exceptions import MlflowException
from pydantic import BaseModel, Field, StringConstraints
from sqlalchemy.exc import DataError, IntegrityError

from dashboards.mlflow import internals
from dashboards.mlflow.writers.http import BULK_PATH
from dashboards.mlflow.writers.rows import DRAWING_PREFIX, Changes, RunId
from dashboards.mlflow.writers.sql import SqlWriter

_MAX_IDS = 10_000
_MAX_MESSAGE_LENGTH = 500


class _Request(BaseModel):
    experiment_id: Annotated[str, StringConstraints(pattern=r"^[0-9]{1,18}$")]


class _ReadRequest(_Request):
    run_ids: Annotated[list[RunId], Field(max_length=_MAX_IDS)] | None = None


class _ApplyRequest(_Request):
    changes: Changes


def add_bulk_route(app: flask.Flask) -> None:
    """Add the route to MLflow's Flask application."""
    internals.add_api_route(app, BULK_PATH, "GET", _describe_route)
    internals.add_api_route(app, f"{BULK_PATH}/read", "POST", _read_runs)
    internals.add_api_route(app, f"{BULK_PATH}/apply", "POST", _apply_changes)


def _describe_route() -> dict[str, Any]:
    _open_writer()
    destination = os.environ.get(internals.ARTIFACTS_DESTINATION_VARIABLE, "")
    return {"draws_served_files": destination.startswith(DRAWING_PREFIX)}


def _read_runs() -> dict[str, Any]:
    request = _parse_request(_ReadRequest)
    return {"runs": _open_writer().read_runs(request.experiment_id, request.run_ids)}


def _apply_changes() -> dict[str, Any]:
    request = _parse_request(_ApplyRequest)
    try:
        _open_writer().apply(request.experiment_id, request.changes)
    except (ValueError, DataError, IntegrityError) as error:
        raise _build_refusal(error) from None
    return {}


def _parse_request(model: type[_Request]) -> Any:
    """Return the request's content, if it is valid and names an experiment that the caller may see."""
    # Another site's page can send any other type without asking the server first.
    if not flask.request.is_json:
        raise _build_refusal("The request's Content-Type must be application/json.")
    try:
        request = model.model_validate_json(flask.request.get_data())
    except ValueError as error:
        raise _build_refusal(error) from None
    internals.get_server_store().get_experiment(request.experiment_id)
    return request


def _open_writer() -> SqlWriter:
    """Return the writer of the server's store. If it has none, answer as a server without the route does."""
    writer = SqlWriter.open(internals.get_server_store())
    if writer is None:
        flask.abort(404)
    return writer


def _build_refusal(cause: object) -> MlflowException:
    return MlflowException.invalid_parameter_value(str(cause)[:_MAX_MESSAGE_LENGTH])

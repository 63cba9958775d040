"""This module adapts MLflow's server. Its `app` is the `mlflow.app` plug-in that `causal-sweeps ui` runs."""

import re

import flask
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Route

from dashboards.mlflow import internals

# A search that has one of these operators is a filter in MLflow's own language.
_FILTER_OPERATOR = re.compile(r"""[=<>]|\b(I?LIKE\s*['"]|IN\s*\(|IS\s+(NOT\s+)?NULL\b)""", re.IGNORECASE)
_DEFAULTS_SCRIPT = """<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
</script>"""


def _serve_index_page(request: Request) -> HTMLResponse:
    """Serve MLflow's page with a script that gives defaults to two settings that only the browser keeps.

    A new browser would otherwise start in MLflow's GenAI mode, in which a run's breadcrumb leads to traces and not to
    runs. It would also give a quarter of the window to an assistant.
    """
    return HTMLResponse(internals.read_index_page().replace("<head>", f"<head>{_DEFAULTS_SCRIPT}", 1))


def _rewrite_search_by_name() -> None:
    """Turn a search for plain text, which MLflow would refuse, into a filter on the names of runs."""
    if not flask.request.path.endswith("/runs/search"):
        return
    # Flask caches the parsed body, so MLflow's handler sees the change.
    search = flask.request.get_json(force=True, silent=True)
    if not isinstance(search, dict):
        return
    text = str(search.get("filter") or "").strip()
    if text and not _FILTER_OPERATOR.search(text):
        # MLflow's filters have no escapes, so a quote is matched by the wildcard for any one character.
        pattern = re.sub(r"['\"`\\]", "_", text)
        search["filter"] = f"attributes.run_name ILIKE '%{pattern}%'"


app = internals.load_fastapi_app()
app.router.routes.insert(0, Route("/", _serve_index_page))
internals.load_flask_app().before_request(_rewrite_search_by_name)

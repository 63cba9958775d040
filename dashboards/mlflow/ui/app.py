"""MLflow's server, as the `mlflow.app` plug-in that `ui` runs."""

import re
from importlib.resources import files

import flask
from mlflow.server import app as flask_app
from mlflow.server.fastapi_app import app
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Route

_COMPARISON = re.compile(r"""[=<>]|\b(I?LIKE\s*['"]|IN\s*\(|IS\s+(NOT\s+)?NULL\b)""", re.IGNORECASE)
_SCRIPT = """<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
</script>"""


def _first_page(request: Request) -> HTMLResponse:
    """Set two things that only the browser keeps, once.

    A new one is in MLflow's GenAI mode, in which a run's breadcrumb leads to traces and not to runs, and it gives a
    quarter of the window to an assistant.
    """
    page = files("mlflow.server").joinpath("js/build/index.html").read_text("utf-8")
    return HTMLResponse(page.replace("<head>", f"<head>{_SCRIPT}", 1))


def _search_by_name() -> None:
    """Take a search that compares nothing for part of a run's name. MLflow would refuse it."""
    search = flask.request.get_json(force=True, silent=True) if flask.request.path.endswith("/runs/search") else None
    if isinstance(search, dict) and (text := str(search.get("filter") or "").strip()) and not _COMPARISON.search(text):
        # MLflow's filters have no escapes, so a quote is matched by any one character.
        pattern = re.sub(r"['\"`\\]", "_", text)
        search["filter"] = f"attributes.run_name ILIKE '%{pattern}%'"


app.router.routes.insert(0, Route("/", _first_page))
flask_app.before_request(_search_by_name)

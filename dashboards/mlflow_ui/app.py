"""MLflow's server, as the `mlflow.app` plug-in that `ui` runs.

A new browser is in MLflow's GenAI mode, in which a run's breadcrumb leads to traces and not to runs, and it gives a
quarter of the window to an assistant. Both are kept only in the browser, so the first page sets them, once.
"""

from importlib.resources import files

from mlflow.server.fastapi_app import app
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Route

_SCRIPT = """<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
</script>"""


def _first_page(request: Request) -> HTMLResponse:
    page = files("mlflow.server").joinpath("js/build/index.html").read_text("utf-8")
    return HTMLResponse(page.replace("<head>", f"<head>{_SCRIPT}", 1))


app.router.routes.insert(0, Route("/", _first_page))

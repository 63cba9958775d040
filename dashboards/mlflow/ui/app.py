"""This module adapts MLflow's server. Its `app` is the `mlflow.app` plug-in that `causal-sweeps ui` runs."""

import json
from importlib.resources import files

import flask
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Route

from dashboards.mlflow import internals
from dashboards.mlflow.names import VARIANT_TAG
from dashboards.mlflow.store import RANKING_VIEW, VIEW_TAG_PREFIX
from dashboards.mlflow.ui.bulk_route import add_bulk_route
from dashboards.mlflow.ui.search import rewrite_search

_SCRIPT_SETTINGS = {
    "rankingView": RANKING_VIEW,
    "rankingTag": VIEW_TAG_PREFIX + RANKING_VIEW,
    "variantTag": VARIANT_TAG,
}


def _serve_index_page(request: Request) -> HTMLResponse:
    """Serve MLflow's page with a script and styles, which do what a saved view cannot."""
    folder = files("dashboards.mlflow.ui")
    script = folder.joinpath("front_end.js").read_text("utf-8")
    style = folder.joinpath("front_end.css").read_text("utf-8")
    # The function keeps the script's names apart from MLflow's.
    additions = f"<script>((settings) => {{\n{script}}})({json.dumps(_SCRIPT_SETTINGS)})</script><style>{style}</style>"
    return HTMLResponse(internals.read_index_page().replace("<head>", f"<head>{additions}", 1))


def _rewrite_search_request() -> None:
    if not flask.request.path.endswith("/runs/search"):
        return
    # Flask caches the parsed body, so MLflow's handler sees the change.
    search = flask.request.get_json(force=True, silent=True)
    if isinstance(search, dict) and isinstance(search.get("filter"), str):
        search["filter"] = rewrite_search(search["filter"])


app = internals.load_fastapi_app()
app.router.routes.insert(0, Route("/", _serve_index_page))
internals.load_flask_app().before_request(_rewrite_search_request)
add_bulk_route(internals.load_flask_app())

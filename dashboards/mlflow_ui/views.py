"""Saved views, in the form in which MLflow's UI keeps them among an experiment's tags."""

import base64
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from dashboards.mlflow_ui.pages import GRAPH_IMAGE
from dashboards.report.sweep import sign_of
from dashboards.tracking import RANKING, VIEW_TAG

_MOST_PARAMETERS, _NAME_WIDTH = 6, 330


def saved_views(
    parameters: Sequence[str], metrics: Sequence[str], ranked_by: str, tags: Sequence[str]
) -> dict[str, str]:
    """A table of those columns, ranked by a metric, and charts of the first metric and of the graphs."""
    named = [f"params.`{name}`" for name in parameters[:_MOST_PARAMETERS]]
    figures = [*(f"metrics.`{name}`" for name in metrics), *(f"tags.`{name}`" for name in tags)]
    columns = [*figures, *named]
    widths = dict.fromkeys(columns, 105) | {f"tags.`{name}`": 170 for name in tags}
    card = {"deleted": False, "isGenerated": False, "metricSectionId": "headline", "runsCountToCompare": 10}
    charts = [card | {"uuid": f"bar-{at}", "type": "BAR", "metricKey": name} for at, name in enumerate(metrics[:1])]
    pictures = {"uuid": "graphs", "type": "IMAGE", "imageKeys": [GRAPH_IMAGE], "step": 0, "showRunParams": False}
    section = {"display": True, "isReordered": False, "deleted": False, "isGenerated": False, "columns": 1}
    state = {
        "orderByKey": f"metrics.`{ranked_by}`",
        "orderByAsc": sign_of(ranked_by) < 0,
        "selectedColumns": columns,
        "columnOrder": columns,
        "columnWidths": widths | {"attributes.`Run Name`": _NAME_WIDTH},
        "runsHiddenMode": "FIRST_20_RUNS",
        "isAccordionReordered": True,
        "compareRunCharts": [*charts, card | pictures | {"metricSectionId": "graphs"}],
        "compareRunSections": [
            section | {"uuid": "headline", "name": "Headline", "cardHeight": 500},
            section | {"uuid": "graphs", "name": "Graphs", "cardHeight": 600},
        ],
    }
    return {VIEW_TAG + RANKING: _stored("Ranking", state)}


def _stored(name: str, state: Mapping[str, Any]) -> str:
    packed = base64.b64encode(zlib.compress(json.dumps(state).encode())).decode()
    return json.dumps({"name": name, "createdAt": 0, "state": f"deflate;{packed}"})

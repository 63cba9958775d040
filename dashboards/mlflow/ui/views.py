"""Saved views, in the form in which MLflow's UI keeps them among an experiment's tags."""

import base64
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from dashboards.mlflow.store import RANKING, VIEW_TAG
from dashboards.mlflow.ui.pages import CONFIGURATION, GRAPH_IMAGE
from dashboards.statistics.sweep_view import sign_of

_MOST_PARAMETERS = 6
# In pixels, so that a name, a figure, its interval and bar, and three parameters fit a window of 1,280. The time of
# creation cannot be hidden, only narrowed to its status.
_FIRST_COLUMNS = {"attributes.`Run Name`": 266, "runDateAndNestInfo": 42}
_WIDTHS, _USUAL_WIDTH = {"tags.`chart`": 130, "tags.`interval`": 105, "params.`dataset`": 135}, 92


def table_view(parameters: Sequence[str], metric: str, ranked_by: str, tags: Sequence[str] = ()) -> dict[str, Any]:
    """The state of a runs page: those columns, ranked by a metric, and charts of `metric` and of the graphs."""
    columns = [
        f"metrics.`{metric}`",
        *(f"tags.`{name}`" for name in tags),
        *(f"params.`{name}`" for name in parameters[:_MOST_PARAMETERS]),
    ]
    card = {"deleted": False, "isGenerated": False, "runsCountToCompare": 10}
    bars = {"uuid": "bars", "type": "BAR", "metricKey": metric, "metricSectionId": "headline"}
    pictures = {"uuid": "graphs", "type": "IMAGE", "imageKeys": [GRAPH_IMAGE], "step": 0, "showRunParams": False}
    section = {"display": True, "isReordered": False, "deleted": False, "isGenerated": False, "columns": 1}
    return {
        "orderByKey": f"metrics.`{ranked_by}`",
        "orderByAsc": sign_of(ranked_by) < 0,
        "selectedColumns": columns,
        "columnOrder": [*_FIRST_COLUMNS, *columns],
        "columnWidths": _FIRST_COLUMNS | {column: _WIDTHS.get(column, _USUAL_WIDTH) for column in columns},
        "runsHiddenMode": "FIRST_20_RUNS",
        "isAccordionReordered": True,
        "compareRunCharts": [card | bars, card | pictures | {"metricSectionId": "graphs"}],
        "compareRunSections": [
            section | {"uuid": "headline", "name": "Headline", "cardHeight": 500},
            section | {"uuid": "graphs", "name": "Graphs", "cardHeight": 600},
        ],
    }


def ranking_tag(view: Mapping[str, Any]) -> dict[str, str]:
    """As the view that the experiment opens on, and that its menu lists."""
    return {VIEW_TAG + RANKING: json.dumps({"name": "Ranking", "createdAt": 0, "state": _packed(view)})}


def configuration_tag(view: Mapping[str, Any], configuration: str) -> dict[str, str]:
    """As a view of one configuration's trials. An address can hold a filter or name a view, but not both."""
    own = {**view, "searchFilter": f"tags.{CONFIGURATION} = '{configuration}'"}
    return {VIEW_TAG + configuration: _packed(own)}


def _packed(view: Mapping[str, Any]) -> str:
    return f"deflate;{base64.b64encode(zlib.compress(json.dumps(view).encode())).decode()}"

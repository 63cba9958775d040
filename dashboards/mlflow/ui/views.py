"""This module builds saved views, in the form in which MLflow's UI keeps them among an experiment's tags."""

import base64
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from dashboards.mlflow.store import RANKING_VIEW, VIEW_TAG_PREFIX
from dashboards.mlflow.ui.pages import GRAPH_IMAGE_KEY, format_configuration_filter
from dashboards.statistics.sweep_view import get_metric_sign

_MAX_PARAMETER_COLUMNS = 6
# With these widths in pixels, a name, a mean, its interval and bar, and three parameters fit a window of 1,280. The
# time of creation cannot be hidden, only narrowed to its status.
_FIRST_COLUMN_WIDTHS = {"attributes.`Run Name`": 266, "runDateAndNestInfo": 42}
_COLUMN_WIDTHS = {"tags.`chart`": 130, "tags.`interval`": 105, "params.`dataset`": 135}
_DEFAULT_COLUMN_WIDTH = 92
_CARD_DEFAULTS = {"deleted": False, "isGenerated": False, "runsCountToCompare": 10}
_SECTION_DEFAULTS = {"display": True, "isReordered": False, "deleted": False, "isGenerated": False, "columns": 1}


def build_table_view(
    parameters: Sequence[str], metric: str, ranked_by: str, tags: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the state of a page of runs, with a ranked table, a bar chart and a grid of graphs.

    Args:
        parameters: The parameters to show as columns. Only the first few are used.
        metric: The metric to show in the table and in the bar chart.
        ranked_by: The metric by which to sort the runs, with the best first.
        tags: The tags to show as columns.
    """
    columns = [
        f"metrics.`{metric}`",
        *(f"tags.`{name}`" for name in tags),
        *(f"params.`{name}`" for name in parameters[:_MAX_PARAMETER_COLUMNS]),
    ]
    widths = {column: _COLUMN_WIDTHS.get(column, _DEFAULT_COLUMN_WIDTH) for column in columns}
    bar_chart = {"uuid": "bars", "type": "BAR", "metricKey": metric, "metricSectionId": "headline"}
    image_grid = {
        "uuid": "graphs",
        "type": "IMAGE",
        "imageKeys": [GRAPH_IMAGE_KEY],
        "step": 0,
        "showRunParams": False,
        "metricSectionId": "graphs",
    }
    return {
        "orderByKey": f"metrics.`{ranked_by}`",
        "orderByAsc": get_metric_sign(ranked_by) < 0,
        "selectedColumns": columns,
        "columnOrder": [*_FIRST_COLUMN_WIDTHS, *columns],
        "columnWidths": _FIRST_COLUMN_WIDTHS | widths,
        "runsHiddenMode": "FIRST_20_RUNS",
        "isAccordionReordered": True,
        "compareRunCharts": [_CARD_DEFAULTS | bar_chart, _CARD_DEFAULTS | image_grid],
        "compareRunSections": [
            _SECTION_DEFAULTS | {"uuid": "headline", "name": "Headline", "cardHeight": 500},
            _SECTION_DEFAULTS | {"uuid": "graphs", "name": "Graphs", "cardHeight": 600},
        ],
    }


def build_ranking_tag(view: Mapping[str, Any]) -> dict[str, str]:
    """Return the tag that saves a view as the one that the experiment opens on, and that its menu lists."""
    return {
        VIEW_TAG_PREFIX + RANKING_VIEW: json.dumps({"name": "Ranking", "createdAt": 0, "state": _compress_view(view)})
    }


def build_configuration_tag(view: Mapping[str, Any], configuration: str) -> dict[str, str]:
    """Return the tag that saves a view of only one configuration's trials.

    Each configuration needs a view of its own, because an address can hold a filter or name a view, but not both.
    """
    filtered_view = {**view, "searchFilter": format_configuration_filter(configuration)}
    return {VIEW_TAG_PREFIX + configuration: _compress_view(filtered_view)}


def _compress_view(view: Mapping[str, Any]) -> str:
    compressed = zlib.compress(json.dumps(view).encode())
    return f"deflate;{base64.b64encode(compressed).decode()}"

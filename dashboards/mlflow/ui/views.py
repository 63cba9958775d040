"""This module builds saved views, in the form in which MLflow's UI keeps them among an experiment's tags."""

import base64
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dashboards.mlflow.names import VARIANT_TAG
from dashboards.mlflow.store import RANKING_VIEW, VIEW_TAG_PREFIX
from dashboards.mlflow.ui.pages import GRAPH_IMAGE_KEY
from dashboards.mlflow.writers.rows import clean_name

View = Mapping[str, Any]

_MAX_PARAMETER_COLUMNS = 6
_NAME_COLUMN = "attributes.`Run Name`"
# With these widths in pixels, a name, two means, an interval and a bar fit a window of 1,280. The time of creation
# cannot be hidden, only narrowed to its status.
_FIRST_COLUMN_WIDTHS = {_NAME_COLUMN: 290, "runDateAndNestInfo": 42}
_GROUP_NAME_WIDTH = 420
# MLflow does not round a group's mean.
_GROUP_MEAN_WIDTH = 190
_COLUMN_WIDTHS = {"chart": 126, "interval": 105, "dataset": 135, VARIANT_TAG: 140, "outcomes": 340, "error": 420}
_MIN_COLUMN_WIDTH = 92
_HEADING_CHARACTER_WIDTH = 7
_HEADING_PADDING = 22
_CARD_DEFAULTS = {"deleted": False, "isGenerated": False, "runsCountToCompare": 10}
_SECTION_DEFAULTS = {"display": True, "isReordered": False, "deleted": False, "isGenerated": False, "columns": 1}


def build_table_view(
    metrics: Sequence[str],
    tags: Sequence[str],
    parameters: Sequence[str],
    *,
    ranked_by: str,
    is_ascending: bool,
    has_graphs: bool = False,
) -> View:
    """Return the state of a page of runs, with a ranked table and a bar chart of each metric.

    Args:
        metrics: The metrics to show as columns and as charts.
        tags: The tags to show as columns.
        parameters: The parameters to show as columns. Only the first few are used.
        ranked_by: The metric by which to sort the runs.
        is_ascending: Whether its lowest value comes first.
        has_graphs: Whether a grid of the runs' graphs follows the charts.
    """
    metrics = [clean_name(metric) for metric in metrics]
    names_by_kind = {"metrics": metrics, "tags": tags, "params": parameters[:_MAX_PARAMETER_COLUMNS]}
    widths = {
        f"{kind}.`{clean_name(name)}`": _choose_width(name) for kind, names in names_by_kind.items() for name in names
    }
    cards: list[dict[str, Any]] = [
        {"uuid": f"bars-{number}", "type": "BAR", "metricKey": metric, "metricSectionId": "headline"}
        for number, metric in enumerate(metrics)
    ]
    sections = [{"uuid": "headline", "name": "Headline", "cardHeight": 500}]
    if has_graphs:
        image_grid = {"type": "IMAGE", "imageKeys": [GRAPH_IMAGE_KEY], "step": 0, "showRunParams": False}
        cards.append({"uuid": "graphs", "metricSectionId": "graphs", **image_grid})
        sections.append({"uuid": "graphs", "name": "Graphs", "cardHeight": 600})
    return {
        "orderByKey": f"metrics.`{clean_name(ranked_by)}`",
        "orderByAsc": is_ascending,
        "selectedColumns": list(widths),
        "columnOrder": [*_FIRST_COLUMN_WIDTHS, *widths],
        "columnWidths": _FIRST_COLUMN_WIDTHS | widths,
        "runsHiddenMode": "FIRST_20_RUNS",
        "isAccordionReordered": True,
        "compareRunCharts": [_CARD_DEFAULTS | card for card in cards],
        "compareRunSections": [_SECTION_DEFAULTS | section for section in sections],
    }


def filter_view(view: View, search: str) -> View:
    """Return a view that shows only the runs that an MLflow filter finds."""
    return {**view, "searchFilter": search}


def group_view(view: View, tag: str, values: Iterable[str]) -> View:
    """Return a view with a closed group for each of a tag's values, whose row holds the means of its runs."""
    mean_widths = dict.fromkeys(view["selectedColumns"], _GROUP_MEAN_WIDTH)
    return {
        **view,
        "groupBy": {"aggregateFunction": "average", "groupByKeys": [{"mode": "tag", "groupByData": tag}]},
        "groupsExpanded": {f"tag.{tag}.{value}": False for value in values},
        "columnWidths": view["columnWidths"] | mean_widths | {_NAME_COLUMN: _GROUP_NAME_WIDTH},
        "runsHiddenMode": "SHOW_ALL",
    }


def build_view_tag(key: str, view: View, title: str = "") -> dict[str, str]:
    """Return the tag that saves a view under the key by which addresses name it. The menu lists those with a title."""
    compressed = zlib.compress(json.dumps(view).encode())
    state = f"deflate;{base64.b64encode(compressed).decode()}"
    return {VIEW_TAG_PREFIX + key: json.dumps({"name": title, "createdAt": 0, "state": state}) if title else state}


def build_ranking_tag(view: View) -> dict[str, str]:
    """Return the tag that saves a view as the one that the experiment opens on."""
    return build_view_tag(RANKING_VIEW, view, "Ranking")


def _choose_width(name: str) -> int:
    heading_width = _HEADING_PADDING + _HEADING_CHARACTER_WIDTH * len(name)
    return _COLUMN_WIDTHS.get(name, max(heading_width, _MIN_COLUMN_WIDTH))

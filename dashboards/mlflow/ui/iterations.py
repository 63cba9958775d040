"""This module puts an agent's graphs on one page to step through. Radio buttons choose what shows, with no script."""

import base64
import re
from collections.abc import Mapping, Sequence

from dashboards.statistics.metric_names import format_metric_name

ITERATIONS_FILE = "iterations.html"
_PICTURE_PATH = re.compile(r"iterations/(\d+)/graph\.svg")
_SCORES = ("f1", "precision", "recall", "shd", "predicted_edges", "log_likelihood", "cross_validated_log_likelihood")
_SCORE_DECIMALS = 3
_STYLE = """
body { display: flex; flex-wrap: wrap; align-items: center; gap: 4px; margin: 8px; font: 14px sans-serif }
label { padding-right: 10px }
div { display: none; order: 1; width: 100% }
img { max-width: 100%; max-height: calc(100vh - 130px) }
td, th { padding: 2px 14px 2px 0; text-align: left }
input:checked + label { font-weight: bold }
input:checked + label + div { display: block }
"""


def find_iteration_pictures(files: Mapping[str, bytes]) -> dict[int, bytes]:
    """Return the SVG of each iteration among a trial's files, by the iteration's number."""
    pictures = {}
    for path, content in files.items():
        if match := _PICTURE_PATH.fullmatch(path):
            pictures[int(match[1])] = content
    return pictures


def render_iterations_page(
    pictures: Mapping[int, bytes], steps: Sequence[Mapping[str, float]], returned_iteration: int
) -> str:
    """Return an HTML page of the iterations' scores and pictures.

    Args:
        pictures: The SVG of each iteration, by its number.
        steps: The metrics of each iteration, from iteration 0 on.
        returned_iteration: The iteration that the agent returned, on which the page opens.
    """
    metrics = dict(enumerate(steps))
    iterations = "".join(
        _render_iteration(number, pictures[number], metrics.get(number, {}), is_returned=number == returned_iteration)
        for number in sorted(pictures)
    )
    return f'<!doctype html><meta charset="utf-8"><style>{_STYLE}</style><body>Iteration {iterations}'


def _render_iteration(number: int, svg: bytes, metrics: Mapping[str, float], is_returned: bool) -> str:
    selection = " checked autofocus" if is_returned else ""
    caption = f"{number} (returned)" if is_returned else str(number)
    return (
        f'<input type="radio" name="step" id="step-{number}"{selection}>'
        f'<label for="step-{number}">{caption}</label>'
        f"<div>{_render_scores(metrics)}"
        f'<img alt="Iteration {number}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"></div>'
    )


def _render_scores(metrics: Mapping[str, float]) -> str:
    names = [name for name in _SCORES if name in metrics]
    headings = "".join(f"<th>{format_metric_name(name).replace('_', ' ')}</th>" for name in names)
    values = "".join(f"<td>{round(metrics[name], _SCORE_DECIMALS):.10g}</td>" for name in names)
    return f"<table><tr>{headings}</tr><tr>{values}</tr></table>"

"""This module puts an agent's graphs on one page to step through. Radio buttons choose what shows, with no script."""

import base64
import csv
import html
import io
import re
from collections.abc import Mapping, Sequence

from dashboards.statistics.metric_names import format_metric_name

ITERATIONS_FILE = "iterations.html"
_PICTURE_PATH = re.compile(r"iterations/(\d+)/graph\.svg")
_SCORES = (
    "f1",
    "precision",
    "recall",
    "shd",
    "predicted_edges",
    "log_likelihood",
    "cross_validated_log_likelihood",
    "violated_independences",
    "unsupported_edges",
    "questions",
)
_SCORE_DECIMALS = 3
# These files of an iteration are shown below its picture, each with a heading and some of its columns.
_LISTINGS = {
    "questions.csv": ("The questions that led to this graph", ("a", "b", "asked_because", "answer")),
    "findings.csv": ("What the rows say against this graph", ("kind", "evidence", "finding")),
}
_MAX_LISTED_ROWS = 30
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
    files: Mapping[str, bytes], steps: Sequence[Mapping[str, float]], returned_iteration: int
) -> str:
    """Return an HTML page of the iterations' scores, pictures, questions and findings.

    Args:
        files: The trial's files, by their paths.
        steps: The metrics of each iteration, from iteration 0 on.
        returned_iteration: The iteration that the agent returned, on which the page opens.
    """
    metrics = dict(enumerate(steps))
    iterations = ""
    for number, svg in sorted(find_iteration_pictures(files).items()):
        content = _render_scores(metrics.get(number, {}))
        content += f'<img alt="Iteration {number}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'
        for name in _LISTINGS:
            content += _render_listing(name, files.get(f"iterations/{number:03}/{name}", b""))
        iterations += _render_iteration(number, content, is_returned=number == returned_iteration)
    return f'<!doctype html><meta charset="utf-8"><style>{_STYLE}</style><body>Iteration {iterations}'


def _render_iteration(number: int, content: str, is_returned: bool) -> str:
    selection = " checked autofocus" if is_returned else ""
    caption = f"{number} (returned)" if is_returned else str(number)
    return (
        f'<input type="radio" name="step" id="step-{number}"{selection}>'
        f'<label for="step-{number}">{caption}</label>'
        f"<div>{content}</div>"
    )


def _render_listing(name: str, content: bytes) -> str:
    """Return one of the `_LISTINGS` as a table, or nothing if the file lacks rows or those columns."""
    heading, columns = _LISTINGS[name]
    rows = list(csv.DictReader(io.StringIO(content.decode(errors="replace"), newline=""), restval=""))
    if not rows or not set(columns).issubset(rows[0]):
        return ""
    table = "".join(f"<th>{column.replace('_', ' ')}</th>" for column in columns)
    for row in rows[:_MAX_LISTED_ROWS]:
        table += "</tr><tr>" + "".join(f"<td>{html.escape(row[column])}</td>" for column in columns)
    rest = f"<p>{name} has all {len(rows):,} rows.</p>" if len(rows) > _MAX_LISTED_ROWS else ""
    return f"<h4>{heading}</h4><table><tr>{table}</tr></table>{rest}"


def _render_scores(metrics: Mapping[str, float]) -> str:
    names = [name for name in _SCORES if name in metrics]
    headings = "".join(f"<th>{format_metric_name(name).replace('_', ' ')}</th>" for name in names)
    values = "".join(f"<td>{round(metrics[name], _SCORE_DECIMALS):.10g}</td>" for name in names)
    return f"<table><tr>{headings}</tr><tr>{values}</tr></table>"

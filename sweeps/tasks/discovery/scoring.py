"""This module scores what a discovery trial finds: its iterations, its fit to held-out rows, and the spec's metrics."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from causal_tasks.discovery.services import Iteration
from causal_tasks.evaluation.data_metrics import MetricInputs, compute_metric
from causal_tasks.evaluation.metrics import score
from causal_tasks.graphs.graph import Graph
from causal_tasks.plotting.svg import draw_svg
from causal_tasks.records import Outcome, Step
from cluster.task import Services
from sweeps.tasks.data import TrialData

_ITERATION_METRICS = ("predicted_edges", "precision", "recall", "f1", "shd", "nhd", "bhd", "nhd_ratio")


def select_finite(metrics: Mapping[str, float]) -> dict[str, float]:
    """Return the metrics that are neither infinite nor NaN."""
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


def report_iteration(
    data: TrialData, started: float, report: Callable[[Step], None], iteration: Iteration
) -> Iteration:
    """Add scores and a picture to one iteration of a running method, report it as a step, and return it.

    Args:
        data: The trial's data.
        started: The time at which this attempt at the trial began.
        report: A function that sends a step to the driver.
        iteration: What the method has found so far.
    """
    graph = data.controls.remove_from(iteration.graph) if data.controls else iteration.graph
    scores = score(graph, data.truth).values if data.truth else {"predicted_edges": len(graph.edges)}
    shown_scores = {name: scores[name] for name in _ITERATION_METRICS if name in scores}
    metrics = select_finite({**iteration.metrics, **shown_scores})
    picture = draw_svg(graph, data.truth, f"iteration {iteration.number}").encode(errors="replace")
    iteration = replace(iteration, metrics=metrics, files={**iteration.files, "graph.svg": picture})
    report(Step(started, iteration.number, metrics, iteration.get_files_by_path()))
    return iteration


def score_held_out_rows(data: TrialData, graph: Graph, services: Services) -> dict[str, float]:
    """Return a graph's scores on the held-out rows, if there are any. Trials on the same data share one scorer."""
    if data.held_out is None:
        return {}
    from causal_tasks.evaluation.held_out import HeldOutScorer, load_scoring_code

    shared = services.shared
    if "held out" not in shared:
        with services.untimed():
            load_scoring_code()
        shared["held out"] = HeldOutScorer(data.dataset, data.held_out)
    names = data.dataset.names
    graph_over_columns = graph.on_nodes(names, {name: name for name in names})
    return dict(shared["held out"].score_graph(graph_over_columns))


def add_requested_metrics(outcome: Outcome, labels: Sequence[str], inputs: MetricInputs, folder: str) -> Outcome:
    """Return an outcome with some of the spec's `metrics` added. A metric never replaces another's column.

    `Outcome.scored` gains each metric's label, and a line "NAME gives COLUMN" for each of its columns. From those
    lines, a new version of the metric knows which columns to replace.

    Args:
        outcome: The outcome of a trial that found a graph.
        labels: The metrics to compute. Each label is a metric's name, a space, and its version.
        inputs: What the metrics are computed from.
        folder: The folder in which a user's own metric may lie.
    """
    values = dict(outcome.metrics)
    undefined = dict(outcome.undefined)
    scored = list(outcome.scored)
    # An earlier attempt at these metrics may have failed, and left its reason here.
    undefined.pop("metrics", None)
    for label in labels:
        name = label.partition(" ")[0]
        outdated_lines = [line for line in scored if line.startswith(f"{name} ")]
        for line in outdated_lines:
            scored.remove(line)
            column = line.removeprefix(f"{name} gives ")
            values.pop(column, None)
            undefined.pop(column, None)

        scores = compute_metric(label, inputs, folder)
        taken_columns = {*values, *undefined}
        new_columns = [column for column in (*scores.values, *scores.undefined) if column not in taken_columns]
        values |= {column: scores.values[column] for column in new_columns if column in scores.values}
        undefined |= {column: scores.undefined[column] for column in new_columns if column in scores.undefined}
        scored.append(label)
        scored += [f"{name} gives {column}" for column in new_columns]
    return replace(outcome, metrics=values, undefined=undefined, scored=tuple(scored), finished=time.time())

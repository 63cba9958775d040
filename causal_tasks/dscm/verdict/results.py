"""This module holds the verdict on a fitted model, and turns it into words, a table and metrics."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

# This number is part of a fit trial's key. Raise it whenever the same model would get another verdict.
VERDICT_VERSION = 1
# A trial stores its verdict under these names.
VERDICT_TABLE_FILE = "verdict.csv"
VERDICT_TEXT_FILE = "verdict.txt"
CALIBRATION_FILE = "calibration.png"

GOOD = "good"
POOR = "poor"
UNDECIDED = "undecided"
NOT_JUDGED = "not judged"
GRADES = (POOR, UNDECIDED, GOOD, NOT_JUDGED)
CHECKS = ("likelihood", "calibration", "independence")
# With a node's name, this names a metric that is 1 if the node is poor, and 0 if it is good or undecided.
POOR_METRIC_PREFIX = "poor_fit."
GRAPH_CAVEAT = (
    "A good verdict does not show that the graph is right: a model with a reversed edge, a missing parent or a hidden "
    "cause can fit just as well."
)
_UNITS = "Nats measure log-likelihood, and ± gives a standard error."
_FIGURES = (
    "log_likelihood",
    "gain_over_linear",
    "gain_over_linear_error",
    "gain_over_boosted",
    "gain_over_boosted_error",
    "coverage_90",
    "calibration_gap",
    "noise_dependence",
)
_NODE_METRICS = ("gain_over_linear", "gain_over_boosted", "calibration_gap", "noise_dependence")


@dataclass(frozen=True, eq=False)
class NodeVerdict:
    """A `NodeVerdict` holds what the held-out rows show about one node. A figure that does not apply is NaN.

    Attributes:
        grade: `good`, `poor`, `undecided` or `not judged`.
        findings: The sentences that give the reasons for the grade.
        advice: What to do about a grade that is not good.
        rows: The number of held-out rows that are complete for the node.
        checks: The grade under each of `likelihood`, `calibration` and `independence` that applies.
        log_likelihood: The model's mean log-likelihood of those rows.
        gain_over_linear: The nats per row by which that is above the linear baseline's.
        gain_over_linear_error: The standard error of that gain, from the paired rows.
        gain_over_boosted: The nats per row by which it is above the boosted baseline's.
        gain_over_boosted_error: The standard error of that gain.
        coverage_90: The share of the rows within the model's 90% intervals, if the node is ordered.
        calibration_gap: The largest gap between a probability and its frequency, in standard deviations of one row.
        noise_dependence: The largest correlation between features of the noise and of the parents.
        calibration_curve: A matrix of points x 3, with a predicted probability, its frequency, and that one's error.
    """

    grade: str
    findings: tuple[str, ...]
    advice: str = ""
    rows: int = 0
    checks: Mapping[str, str] = field(default_factory=dict)
    log_likelihood: float = math.nan
    gain_over_linear: float = math.nan
    gain_over_linear_error: float = math.nan
    gain_over_boosted: float = math.nan
    gain_over_boosted_error: float = math.nan
    coverage_90: float = math.nan
    calibration_gap: float = math.nan
    noise_dependence: float = math.nan
    calibration_curve: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """A `Verdict` says how well each node of a model fits the held-out rows. Print it to read it in words.

    Attributes:
        nodes: The verdict on each node, in causal order.

    Example:
        >>> verdict = causal_tasks.dscm.fit(frame, [("x", "y"), ("y", "z")], form="linear").verdict(frame)
        >>> "poor" in set(verdict.to_frame().verdict)
        False
    """

    nodes: Mapping[str, NodeVerdict]

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each node, with its `verdict`, the grade under each check, the figures and the words."""
        rows = [
            {
                "node": name,
                "verdict": node.grade,
                **{check: node.checks.get(check, "") for check in CHECKS},
                "held_out_rows": node.rows,
                **{figure: getattr(node, figure) for figure in _FIGURES},
                "findings": " ".join(node.findings),
                "advice": node.advice,
            }
            for name, node in self.nodes.items()
        ]
        return pd.DataFrame(rows).set_index("node")

    def compute_metrics(self) -> dict[str, float]:
        """Return the number of nodes with each grade, and each node's figures, under the names of a trial's metrics."""
        counts = Counter(node.grade for node in self.nodes.values())
        metrics: dict[str, float] = {name_count_metric(grade): counts[grade] for grade in GRADES}
        for name, node in self.nodes.items():
            if node.grade != NOT_JUDGED:
                metrics[POOR_METRIC_PREFIX + name] = int(node.grade == POOR)
            metrics |= {f"{figure}.{name}": getattr(node, figure) for figure in _NODE_METRICS}
        return {metric: value for metric, value in metrics.items() if math.isfinite(value)}

    def __str__(self) -> str:
        """Return a headline, a line for each node with the poor ones first, and what to do."""
        lines = [f"Verdict on the nodes, from the held-out rows: {summarise_grades(self.compute_metrics())}."]
        for grade in GRADES:
            nodes = {name: node for name, node in self.nodes.items() if node.grade == grade}
            # Nodes that need the same remedy come together, so that it is given once.
            for advice in dict.fromkeys(node.advice for node in nodes.values()):
                lines.append("")
                for name, node in nodes.items():
                    if node.advice == advice:
                        lines.append(f"{name!r} is {grade}. {' '.join(node.findings)}")
                if advice:
                    lines.append(f"What to do: {advice}")
        return "\n".join([*lines, "", f"{_UNITS} {GRAPH_CAVEAT}"])

    __repr__ = __str__


def name_count_metric(grade: str) -> str:
    """Return the name of the metric that counts the nodes with this grade."""
    return f"nodes_{grade.replace(' ', '_')}"


def summarise_grades(metrics: Mapping[str, float]) -> str:
    """Return a trial's counts of nodes in words, such as "1 poor, 2 good", or "" if the trial has no verdict."""
    counts = {grade: metrics.get(name_count_metric(grade), 0) for grade in GRADES}
    return ", ".join(f"{round(count, 1):g} {grade}" for grade, count in counts.items() if count)


def find_worst_grade(metrics: Mapping[str, float]) -> str:
    """Return the worst grade of any node that a trial's metrics count, or "" if the trial has no verdict."""
    return next((grade for grade in GRADES if metrics.get(name_count_metric(grade))), "")

"""This module runs the checks on every node of a model, and grades the nodes."""

import threading
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from causal_tasks.dscm.fitting import Fit
from causal_tasks.dscm.verdict.baselines.scoring import ExactFunction, NoBaselines, score_baselines
from causal_tasks.dscm.verdict.checks.calibration import check_calibration, compute_calibration_curve, compute_coverage
from causal_tasks.dscm.verdict.checks.independence import check_independence
from causal_tasks.dscm.verdict.checks.likelihood import check_likelihood
from causal_tasks.dscm.verdict.checks.outcome import SIGNIFICANCE_LEVEL, Outcome, count_effective_units, estimate_mean
from causal_tasks.dscm.verdict.fitted_table import read_fitted_table
from causal_tasks.dscm.verdict.node_rows import NodeRows, collect_node_rows
from causal_tasks.dscm.verdict.results import GOOD, NOT_JUDGED, POOR, UNDECIDED, NodeVerdict, Verdict
from causal_tasks.runtime.progress import display_progress, track

# With fewer held-out rows or groups than this, a standard error cannot be trusted.
_MIN_UNITS = 10
# A fit counts as unfinished if it used all its epochs, and its best one was in this last share of them.
_LAST_SHARE_OF_EPOCHS = 0.1
_IMAGE_FINDING = (
    "An image's likelihood is only a lower bound, and its latent variables can stand in for a parent, "
    "so neither its likelihood, its calibration nor its noise can be tested."
)
_IMAGE_ADVICE = "Compare its samples and counterfactuals with real images by eye."
_UNDECIDED_ADVICE = "Fit to more rows, or raise 'held_out'."
_LINEAR_ADVICE = "Set 'form' to 'flow', which can follow curves, uneven noise and noise that is not normal."
_GENERAL_ADVICE = (
    "Check the node's type, and look for outliers and tied values. Then try a higher 'patience', another seed or more "
    "rows. Until it fits, do not trust counterfactuals that pass through this node."
)
_QUESTIONS = {
    "likelihood": "whether it keeps up with the baselines",
    "calibration": "whether its probabilities are right",
    "independence": "whether its noise is independent of its parents",
}
# A row is an outlier if a baseline gives it this many more nats than the model does.
_OUTLIER_NATS = 20
# The limits on threads, the filters of warnings and the cache of baselines belong to the process, which fits share.
_lock = threading.Lock()


class _Evidence(NamedTuple):
    """`_Evidence` holds a node's figures in a verdict that is not yet graded, and the outcome of each check.

    Attributes:
        sample: The words for the number of held-out rows and groups.
        outliers: The number of held-out rows that the model finds far less likely than a baseline does.
    """

    verdict: NodeVerdict
    outcomes: Mapping[str, Outcome]
    sample: str = ""
    outliers: int = 0


def judge_fit(fit: Fit, frame: pd.DataFrame) -> Verdict:
    """Judge every node of a model on the held-out rows.

    Args:
        fit: The model.
        frame: The table that the model was fitted to, with a column for each node and no others.

    Returns:
        The verdict. The chance that it calls any node poor is at most 5% if no node's misfit is more than negligible.

    Raises:
        InputError: If `frame` is another table.
    """
    fit, columns = read_fitted_table(fit, frame)
    with _lock, threadpool_limits(1), warnings.catch_warnings(), display_progress("Judging the fit"):
        # A baseline that stops a little short of its optimum is still a baseline.
        warnings.simplefilter("ignore", ConvergenceWarning)
        node_rows = track("Judging the fit", collect_node_rows(fit, columns).items())
        evidence = {name: _examine_node(rows, fit) for name, rows in node_rows}
    check_count = sum(len(found.outcomes) for found in evidence.values())
    nodes = {}
    for chain in fit.description.list_components():
        for name in (node.name for node in chain):
            if name not in evidence:
                nodes[name] = NodeVerdict(NOT_JUDGED, (_IMAGE_FINDING,), _IMAGE_ADVICE)
            elif evidence[name].outcomes:
                advice = _advise_on_poor_fit(fit, name, evidence[name].verdict)
                nodes[name] = _grade_node(evidence[name], check_count, advice)
            else:
                nodes[name] = evidence[name].verdict
    return Verdict(nodes)


def _examine_node(rows: NodeRows, fit: Fit) -> _Evidence:
    """Run the checks on one node. If they cannot be run, the verdict is final and there are no outcomes."""
    units = rows.held_out_units
    sample = _describe_sample(units)
    finding = f"Its {sample} too few to tell how well it fits."
    verdict = NodeVerdict(UNDECIDED, (finding,), _UNDECIDED_ADVICE, rows=len(units))
    if count_effective_units(units) < _MIN_UNITS:
        return _Evidence(verdict, {})
    verdict = replace(verdict, log_likelihood=float(rows.log_likelihoods.mean()))
    try:
        baselines = score_baselines(rows, fit.seed)
    except ExactFunction as reason:
        return _Evidence(replace(verdict, grade=NOT_JUDGED, findings=(str(reason),), advice=""), {})
    except NoBaselines as reason:
        return _Evidence(replace(verdict, findings=(str(reason),), advice="Fit to more rows."), {})

    linear_gains = rows.log_likelihoods - baselines.linear
    boosted_gains = rows.log_likelihoods - baselines.boosted
    shortfalls = {"baseline": -linear_gains}
    if rows.inputs:
        shortfalls = {"linear baseline": -linear_gains, "boosted baseline": -boosted_gains}
    outcomes = {
        "likelihood": check_likelihood(shortfalls, rows.child.values[rows.is_held_out], units),
        "calibration": check_calibration(rows),
    }
    if rows.inputs:
        outcomes["independence"] = check_independence(rows, baselines.corrections)
    linear_gain = estimate_mean(linear_gains, units)
    boosted_gain = estimate_mean(boosted_gains, units)
    verdict = replace(
        verdict,
        gain_over_linear=linear_gain.value,
        gain_over_linear_error=linear_gain.standard_error,
        gain_over_boosted=boosted_gain.value,
        gain_over_boosted_error=boosted_gain.standard_error,
        coverage_90=np.nan if rows.noise is None else compute_coverage(rows.noise, 0.9),
        calibration_gap=outcomes["calibration"].size,
        noise_dependence=outcomes["independence"].size if rows.inputs else np.nan,
        calibration_curve=compute_calibration_curve(rows),
    )
    outliers = np.count_nonzero(np.minimum(linear_gains, boosted_gains) < -_OUTLIER_NATS)
    return _Evidence(verdict, outcomes, sample, int(outliers))


def _grade_node(evidence: _Evidence, check_count: int, advice_if_poor: str) -> NodeVerdict:
    """Give a node the worst of its checks' grades, with the reasons. `check_count` is over all nodes."""
    verdict, outcomes, sample, outliers = evidence
    checks = {check: _grade_check(outcome, check_count) for check, outcome in outcomes.items()}
    verdict = replace(verdict, checks=checks)
    remarks = []
    if outliers:
        remarks.append(f"It finds {outliers:,} of the held-out rows all but impossible, so look for outliers.")
    if failures := tuple(outcomes[check].finding for check, grade in checks.items() if grade == POOR):
        return replace(verdict, grade=POOR, findings=(*failures, *remarks), advice=advice_if_poor)
    if doubts := [_QUESTIONS[check] for check, grade in checks.items() if grade == UNDECIDED]:
        hints = [outcome.finding for outcome in outcomes.values() if outcome.p_value < SIGNIFICANCE_LEVEL]
        findings = [f"Its {sample} too few to tell {', or '.join(doubts)}."]
        findings += [f"{hint.removesuffix('.')}, which may be chance." for hint in hints]
        return replace(verdict, findings=(*findings, *remarks))
    return replace(verdict, grade=GOOD, findings=_describe_good_fit(verdict), advice="")


def _grade_check(outcome: Outcome, check_count: int) -> str:
    # Bonferroni's correction holds however the checks depend on each other.
    if outcome.p_value * check_count < SIGNIFICANCE_LEVEL:
        return POOR
    # A misfit that only the correction excuses is no ground for praise.
    return GOOD if outcome.excludes_serious and outcome.p_value >= SIGNIFICANCE_LEVEL else UNDECIDED


def _describe_sample(units: np.ndarray) -> str:
    """Return the start of a clause such as "40 held-out rows are"."""
    rows = len(units)
    groups = len(np.unique(units))
    if groups < rows:
        return f"{rows:,} held-out rows, from {groups:,} {'group' if groups == 1 else 'groups'}, are"
    return "1 held-out row is" if rows == 1 else f"{rows:,} held-out rows are"


def _describe_good_fit(verdict: NodeVerdict) -> tuple[str, ...]:
    linear = f"{verdict.gain_over_linear:+z.2f} ± {verdict.gain_over_linear_error:.2f}"
    boosted = f"{verdict.gain_over_boosted:+z.2f} ± {verdict.gain_over_boosted_error:.2f}"
    calibration = "Its levels occur about as often as it predicts."
    if not np.isnan(verdict.coverage_90):
        calibration = f"Its 90% intervals hold {verdict.coverage_90:.0%} of the rows."
    if "independence" not in verdict.checks:
        return f"It keeps up with the baseline ({linear} nats a row).", calibration
    likelihood = f"It keeps up with the linear baseline ({linear} nats a row) and the boosted one ({boosted})."
    return likelihood, calibration, "Its noise shows no clear dependence on its parents."


def _advise_on_poor_fit(fit: Fit, name: str, verdict: NodeVerdict) -> str:
    """Return the likeliest remedy for a node, should it be poor."""
    # A linear model of categories has the form of their linear baseline, so only its training can make it lose to that.
    has_categories = np.isnan(verdict.coverage_90)
    is_undertrained = has_categories and verdict.gain_over_linear < min(verdict.gain_over_boosted, 0)
    if fit.training.form == "linear" and not is_undertrained:
        return _LINEAR_ADVICE
    for fitted in (parts[name] for parts in (fit.mechanisms, fit.couplings) if name in parts):
        epochs = len(fitted.losses) - 1
        best_epoch = int(np.nanargmin(fitted.losses[:, 1]))
        was_improving = best_epoch >= (1 - _LAST_SHARE_OF_EPOCHS) * epochs
        if epochs >= fit.training.epochs and (was_improving or epochs <= fit.training.patience):
            return f"Raise 'epochs' from {fit.training.epochs}, since training stopped before it had settled."
    return _GENERAL_ADVICE

"""This module says which way each metric is better, and which values it can take."""

import math

from causal_tasks.evaluation.controls.metric_names import CONTROL_SIGNS


def _list_rates(*prefixes: str) -> list[str]:
    return [prefix + rate for prefix in prefixes for rate in ("f1", "precision", "recall")]


# These metrics need no true graph.
TRUTH_FREE = ("held_out_likelihood", "oct")
TIMES = ("seconds", "cpu_seconds")
_GRAPH_RATES = _list_rates("", "skeleton_", "cpdag_", "endpoint_")
HIGHER_IS_BETTER = [*_GRAPH_RATES, "true_positives", "auroc", "auprc", "check_score", "effect_coverage", *TRUTH_FREE]
ERRORS = [
    "shd",
    "cpdag_shd",
    "nhd",
    "nhd_ratio",
    "sid",
    "parent_aid",
    "ancestor_aid",
    "oset_aid",
    "false_positives",
    "false_negatives",
    "reversed_edges",
    "extra_edges",
    "missing_edges",
    "brier",
    "effect_error",
]
_COSTS = [*TIMES, "peak_memory_gb", "tests", "predicted_edges", "llm_usd", "llm_calls"]
# A metric's sign is 1 if higher is better, and -1 if lower is.
SIGNS = dict.fromkeys(HIGHER_IS_BETTER, 1) | dict.fromkeys(ERRORS + _COSTS, -1) | CONTROL_SIGNS
_BETWEEN_0_AND_1 = {
    *_GRAPH_RATES,
    *_list_rates("prior_", "estimated_prior_", "node_", "edge_"),
    *CONTROL_SIGNS,
    "prior_reversed",
    "estimated_prior_reversed",
    "auroc",
    "auprc",
    "brier",
    "nhd",
    "nhd_ratio",
    "confident_precision",
    "effect_coverage",
    "effect_identified",
    "var_sortability",
    "r2_sortability",
    "weakest_edge",
    "shared_work",
    "chosen_threshold",
    "check_consistent",
    "check_score",
}
_NON_NEGATIVE = {
    *ERRORS,
    *_COSTS,
    "true_positives",
    "undirected_edges",
    "confident_edges",
    "condition_number",
    "bhd",
    "effect_width",
    "conflicts",
    "cycle_repairs",
    "pruned_edges",
    "disagreements",
    "outlying_rows",
    "misfit_columns",
    "nodes_good",
    "nodes_poor",
    "nodes_undecided",
}


def get_metric_range(metric: str) -> tuple[float, float]:
    """Return the lowest and the highest value that a metric can take. An end that is not known is infinite."""
    if metric in _BETWEEN_0_AND_1 or metric.startswith(("poor_fit.", "noise_dependence.")):
        return 0, 1
    if metric in _NON_NEGATIVE or metric.startswith("calibration_gap."):
        return 0, math.inf
    return -math.inf, math.inf

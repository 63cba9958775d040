"""Which way each metric is better, and the values that it can take."""

import math

from causal_tasks.evaluation.controls.metric_names import CONTROL_SIGNS

TRUTH_FREE = ("held_out_likelihood", "oct")
TIMES = ("seconds", "cpu_seconds")
_RATES = [
    prefix + name for prefix in ("", "skeleton_", "cpdag_", "endpoint_") for name in ("f1", "precision", "recall")
]
HIGHER = [*_RATES, "true_positives", "auroc", "auprc", "check_score", "effect_coverage", *TRUTH_FREE]
ERRORS = [
    *("shd", "cpdag_shd", "nhd", "nhd_ratio", "sid", "parent_aid", "ancestor_aid", "oset_aid"),
    *("false_positives", "false_negatives", "reversed_edges", "extra_edges", "missing_edges", "brier", "effect_error"),
]
_COSTS = [*TIMES, "tests", "predicted_edges", "llm_usd", "llm_calls"]
# 1 if higher is better, and -1 if lower is.
SIGNS = dict.fromkeys(HIGHER, 1) | dict.fromkeys(ERRORS + _COSTS, -1) | CONTROL_SIGNS
_SHARES = {
    *_RATES,
    *CONTROL_SIGNS,
    *(f"{prefix}prior_{name}" for prefix in ("", "estimated_") for name in ("f1", "precision", "recall", "reversed")),
    *("auroc", "auprc", "brier", "nhd", "nhd_ratio", "confident_precision", "effect_coverage", "effect_identified"),
    *("var_sortability", "r2_sortability", "weakest_edge", "shared_work", "chosen_threshold", "check_consistent"),
    *(f"{part}_{name}" for part in ("node", "edge") for name in ("f1", "precision", "recall")),
}
_AMOUNTS = {*ERRORS, *_COSTS, "true_positives", "undirected_edges", "confident_edges", "condition_number", "bhd"}
_AMOUNTS |= {"conflicts", "cycle_repairs", "pruned_edges", "disagreements", "outlying_rows", "misfit_columns"}


def limits(metric: str) -> tuple[float, float]:
    """The least and the most that it can be, as far as that is known."""
    return (0, 1) if metric in _SHARES else (0, math.inf) if metric in _AMOUNTS else (-math.inf, math.inf)

"""Whether a score's model fits the data, judged by its residuals on the graph that it favours."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import chdtrc

from causal_tasks.data.dataset import standardise
from causal_tasks.data.preprocessing.ranks import compute_normal_scores
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore

_MOST_PARENTS, _MOST_ROWS = 4, 5000
_FALSE_ALARMS, _LEAST_SHARE = 1e-3, 0.02


@dataclass(frozen=True)
class FitChecks:
    """One figure for each node, which is 0 where it does not apply.

    `curvature` and `varying_noise` are the shares of the residual, and of its size, that the parents' squares and
    products explain beyond chance. `fails` is true where either is significant and not slight. `non_normality` is the
    residual's distance from its own normal scores, and `explained` the share of variance that the parents explain.
    """

    curvature: np.ndarray
    varying_noise: np.ndarray
    non_normality: np.ndarray
    explained: np.ndarray
    fails: np.ndarray


def check_fit(scores: MarginalLikelihoodScore, chances: np.ndarray) -> FitChecks:
    """Check each numeric node given its likely parents, by these edge probabilities with causes in rows."""
    features, found = scores.features, np.zeros((5, scores.columns))
    likely = (chances + chances.T >= 0.5) & (chances > chances.T)
    step = -(-features.rows // _MOST_ROWS)
    every, whole = np.arange(0, features.rows, step), compute_normal_scores(features.fitted[:, ::step].T).T
    for node in range(scores.columns):
        if node in features.codes:
            continue
        parents = np.flatnonzero(likely[:, node]).tolist()
        rows, residual = (
            each[::step] for each in scores.compute_residuals(node, sum(1 << parent for parent in parents))
        )
        ranked = compute_normal_scores(residual)
        found[2:4, node] = np.mean((standardise(residual) - ranked) ** 2), max(1 - residual.var(), 0)
        if parents:
            inputs = [features.linear[parent][0] for parent in parents]
            strongest = np.argsort(-np.abs(features.covariance[features.linear[node][0], inputs]), kind="stable")
            chosen = [inputs[at] for at in strongest[:_MOST_PARENTS]]
            terms = (
                whole[chosen]
                if np.array_equal(rows, every)
                else compute_normal_scores(features.fitted[chosen][:, rows].T).T
            )
            design = np.array([*terms, *(a * b for a, b in combinations_with_replacement(terms, 2))]).T
            tests = _explained(design, np.array([ranked, compute_normal_scores(np.abs(ranked))]))
            found[:2, node] = [share for share, _ in tests]
            found[4, node] = any(share > _LEAST_SHARE and p < _FALSE_ALARMS for share, p in tests)
    return FitChecks(*found)


def _explained(design: np.ndarray, targets: np.ndarray) -> list[tuple[float, float]]:
    """The R² of each standardised target beyond chance, and its p-value."""
    design, rows = standardise(design), len(design)
    sizes, directions = np.linalg.eigh(design.T @ design)
    is_real = sizes > 1e-12 * sizes[-1]
    shares, rank = (targets @ design @ directions[:, is_real]) ** 2 @ (1 / sizes[is_real]) / rows, int(is_real.sum())
    return [(max(share - rank / rows, 0.0), float(chdtrc(max(rank, 1), rows * share))) for share in shares.tolist()]

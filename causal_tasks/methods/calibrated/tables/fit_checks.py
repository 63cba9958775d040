"""This module checks whether a score's model fits the data, by its residuals on the graph that it favours."""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from causal_tasks.data.dataset import standardise
from causal_tasks.data.preprocessing.ranks import compute_normal_scores
from causal_tasks.methods.calibrated.decision import mark_likely_edges
from causal_tasks.runtime.progress import track
from causal_tasks.scores.column_sets import make_mask
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore
from causal_tasks.scores.regression.features import Features

# A pattern in the residuals counts if it is significant at this level and explains more than this share of them.
MISFIT_LEVEL = 1e-3
MIN_MISFIT_SHARE = 0.02

# To stay quick, a check uses only the strongest parents, and evenly spaced rows.
_MAX_PARENTS = 4
_MAX_ROWS = 5000
# A direction of the regressors is collinear if its eigenvalue is below this share of the largest.
_COLLINEARITY_CUTOFF = 1e-12


@dataclass(frozen=True)
class FitChecks:
    """`FitChecks` holds one figure of each check for each node. A figure is 0 where its check does not apply.

    Attributes:
        curvature: The share of the residual that the parents, their squares and their products explain beyond chance.
        varying_noise: The share of the residual's size that they explain beyond chance.
        non_normality: The mean square between the standardised residual and its own normal scores.
        explained: The share of the node's variance that its parents explain.
        is_misfit: Whether the curvature or the varying noise is significant and not slight.
    """

    curvature: np.ndarray
    varying_noise: np.ndarray
    non_normality: np.ndarray
    explained: np.ndarray
    is_misfit: np.ndarray


class _RegressionTest(NamedTuple):
    """A `_RegressionTest` holds a regression's R² beyond chance, and its p-value."""

    share: float
    p_value: float

    @property
    def is_notable(self) -> bool:
        """A result is notable if it is significant and not slight."""
        return self.share > MIN_MISFIT_SHARE and self.p_value < MISFIT_LEVEL


def check_fit(score: MarginalLikelihoodScore, edge_probabilities: np.ndarray) -> FitChecks:
    """Check each numeric node given its likely parents, by these edge probabilities with causes in rows."""
    features = score.features
    is_likely = mark_likely_edges(edge_probabilities)
    stride = math.ceil(features.rows / _MAX_ROWS)
    usual_rows = np.arange(0, features.rows, stride)
    usual_normal_scores = compute_normal_scores(features.fitted[:, ::stride].T).T

    curvature, varying_noise, non_normality, explained = np.zeros((4, score.columns))
    is_misfit = np.zeros(score.columns, bool)
    for node in track("Checking each column's model", range(score.columns)):
        if node in features.codes:
            continue
        parents = np.flatnonzero(is_likely[:, node]).tolist()
        rows, residual = score.compute_residuals(node, make_mask(parents))
        rows = rows[::stride]
        residual = residual[::stride]
        normal_residual = compute_normal_scores(residual)
        non_normality[node] = np.mean((standardise(residual) - normal_residual) ** 2)
        explained[node] = max(1 - residual.var(), 0)
        if not parents:
            continue

        inputs = _choose_strongest_inputs(features, node, parents)
        if np.array_equal(rows, usual_rows):
            terms = usual_normal_scores[inputs]
        else:
            terms = compute_normal_scores(features.fitted[inputs][:, rows].T).T
        residual_size = compute_normal_scores(np.abs(normal_residual))
        mean_test, size_test = _test_quadratic_regressions(terms, np.array([normal_residual, residual_size]))
        curvature[node] = mean_test.share
        varying_noise[node] = size_test.share
        is_misfit[node] = mean_test.is_notable or size_test.is_notable
    return FitChecks(curvature, varying_noise, non_normality, explained, is_misfit)


def _choose_strongest_inputs(features: Features, node: int, parents: list[int]) -> list[int]:
    """Return the first feature of each of the few parents that correlate most with the node."""
    inputs = [features.linear[parent][0] for parent in parents]
    strengths = np.abs(features.covariance[features.linear[node][0], inputs])
    strongest = np.argsort(-strengths, kind="stable")[:_MAX_PARENTS]
    return [inputs[position] for position in strongest]


def _test_quadratic_regressions(terms: np.ndarray, targets: np.ndarray) -> list[_RegressionTest]:
    """Regress each standardised target on the terms, their squares and their products. Each of these is a row."""
    products = [first * second for first, second in combinations_with_replacement(terms, 2)]
    design = standardise(np.array([*terms, *products]).T)
    rows = len(design)
    eigenvalues, eigenvectors = np.linalg.eigh(design.T @ design)
    is_kept = eigenvalues > _COLLINEARITY_CUTOFF * eigenvalues[-1]
    rank = int(is_kept.sum())
    projections = targets @ design @ eigenvectors[:, is_kept]
    shares = projections**2 @ (1 / eigenvalues[is_kept]) / rows
    return [
        _RegressionTest(max(share - rank / rows, 0.0), float(chdtrc(max(rank, 1), rows * share)))
        for share in shares.tolist()
    ]

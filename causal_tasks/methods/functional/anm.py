"""Additive noise models (Hoyer et al., 2008), extended from pairs to a whole graph."""

from collections.abc import Sequence

import numpy as np

from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import Alpha, Deterministic, MaxDepth, load_kernel_code
from causal_tasks.discovery.tags import Tags
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.independence.counted import CountedTest
from causal_tasks.independence.kernels.kci import Kci
from causal_tasks.independence.kernels.low_rank import gaussian_factor
from causal_tasks.methods.constraint_based.directions import follow_constraints
from causal_tasks.methods.constraint_based.knowledge import constraints_from
from causal_tasks.priors.prior import Prior
from causal_tasks.search.skeleton import find_skeleton

_LENGTH_SCALES = np.geomspace(0.1, 30, 12)
_SIGNAL_TO_NOISE = np.geomspace(1e-3, 1e8, 45)[:, None]
_KERNEL_ERROR = 1e-11


class AnmParameters(Deterministic):
    alpha: Alpha = 0.05
    max_depth: MaxDepth = None


def anm(dataset: Dataset, prior: Prior | None, parameters: AnmParameters, context: Context) -> Result:
    """KCI's skeleton, each edge directed the way that leaves the more independent regression residual."""
    test = CountedTest(context.test("kci"), context.services.workers)
    knowledge = constraints_from(prior, dataset.names)
    links = find_skeleton(test, parameters.alpha, parameters.max_depth, knowledge.protected, knowledge.removed).links
    values, orientation = standardised(dataset.values), Orientation(len(dataset.names), links)
    follow_constraints(orientation, knowledge)
    links = {(a, b) for a, b in links if b in orientation.undirected[a]}
    log_p: dict[tuple[int, int], float] = {}
    for cause, adjacent in enumerate(orientation.undirected):
        effects = sorted(adjacent)
        log_p |= zip(((cause, effect) for effect in effects), residual_log_p(values, cause, effects), strict=True)
    # The clearest direction goes first; one that would close a cycle is reversed.
    repairs = 0
    for a, b in sorted(links, key=lambda pair: (-abs(log_p[pair] - log_p[pair[1], pair[0]]), pair)):
        cause, effect = (a, b) if log_p[a, b] >= log_p[b, a] else (b, a)
        if not orientation.direct(cause, effect):
            orientation.direct(effect, cause)
            repairs += 1
    return Result(orientation.graph(dataset.names), metrics={"cycle_repairs": repairs, **test.counts()})


def residual_log_p(values: np.ndarray, cause: int, effects: Sequence[int]) -> list[float]:
    """For each effect, the log p-value of independence between the cause and the residual of regression on it."""
    if not effects:
        return []
    residuals = _gaussian_process_residuals(values[:, cause], values[:, effects])
    test = Kci(np.column_stack([values[:, cause], residuals]))
    return test.log_p_values([(0, 1 + position, ()) for position in range(len(effects))])


def _gaussian_process_residuals(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each centred target gets the length scale and noise level of greatest marginal likelihood, from a grid.

    In the kernel's eigenbasis every noise level costs almost nothing, and all targets share that basis.
    """
    rows, totals = len(inputs), (targets**2).sum(axis=0)
    residuals, best = targets.copy(), np.full(targets.shape[1], np.inf)
    for length in _LENGTH_SCALES:
        basis, roots, _ = np.linalg.svd(gaussian_factor(inputs[:, None] / length, _KERNEL_ERROR * rows).rows.T, False)
        projections, signal = basis.T @ targets, _SIGNAL_TO_NOISE * roots**2
        shrinkage = signal / (1 + signal)
        unexplained = np.maximum(totals - shrinkage @ projections**2, np.finfo(float).tiny)
        deviance = rows * np.log(unexplained) + np.log1p(signal).sum(axis=1, keepdims=True)
        better = deviance.min(axis=0) < best
        residuals[:, better] = (targets - basis @ (shrinkage[deviance.argmin(axis=0)].T * projections))[:, better]
        best = np.minimum(best, deviance.min(axis=0))
    return residuals


def _tag(parameters: AnmParameters, dataset: Dataset) -> Tags:
    return Tags(shared_work="kci", is_parallel=True, resampling="half", warm_up=load_kernel_code)


ANM = Method(anm, AnmParameters, tags=_tag, handles=("constraints",))

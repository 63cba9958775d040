"""This module extends additive noise models (ANM) from one pair of variables to a whole graph."""

from collections.abc import Sequence

import numpy as np

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import Alpha, DeterministicParameters, MaxDepth
from causal_tasks.discovery.tags import Tags
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.independence.counting import CountedTest
from causal_tasks.independence.kernels.kci import Kci, load_kci_code
from causal_tasks.independence.kernels.low_rank import factorise_gaussian_kernel
from causal_tasks.methods.constraint_based.directions import EdgeOrienter
from causal_tasks.priors.constraints import Arrow, Constraints
from causal_tasks.priors.prior import Prior
from causal_tasks.runtime.progress import track
from causal_tasks.search.skeleton import find_skeleton

# The Gaussian process chooses its settings from this grid.
_LENGTH_SCALES = np.geomspace(0.1, 30, 12)
_SIGNAL_TO_NOISE_RATIOS = np.geomspace(1e-3, 1e8, 45)[:, None]
# This is the trace error per row that the kernel's low-rank factor may leave.
_KERNEL_ERROR = 1e-11


class AnmParameters(DeterministicParameters):
    """These settings apply to the search for the skeleton, as they do in PC."""

    alpha: Alpha = 0.05
    max_depth: MaxDepth = None


def anm(dataset: Dataset, prior: Prior | None, parameters: AnmParameters, context: Context) -> Result:
    """Find PC's skeleton with KCI, and direct each edge the way that leaves the more independent residual.

    Each end of an edge is regressed on the other by a Gaussian process, and the residual is tested against the
    regressor. The clearest directions go in first, and one that would close a cycle is reversed.

    It assumes that each effect is a function of its cause plus independent noise (Hoyer et al., 2008). A child's other
    parents count as noise. Every edge gets a direction, even where none is identifiable, as in linear Gaussian data.
    """
    test = CountedTest(context.test("kci"), context.services.workers)
    constraints = Constraints(prior, dataset.names)
    skeleton = find_skeleton(
        test, parameters.alpha, parameters.max_depth, constraints.required_links, constraints.forbidden_links
    )
    orientation = Orientation(len(dataset.names), skeleton.links)
    EdgeOrienter(orientation).apply_constraints(constraints)

    log_ps = _test_both_directions(standardise(dataset.values), orientation)
    clarity = {(a, b): abs(log_ps[a, b] - log_ps[b, a]) for a, b in log_ps if a < b}
    cycle_repairs = 0
    for a, b in sorted(clarity, key=lambda pair: (-clarity[pair], pair)):
        cause, effect = (a, b) if log_ps[a, b] >= log_ps[b, a] else (b, a)
        if not orientation.direct(cause, effect):
            orientation.direct(effect, cause)
            cycle_repairs += 1
    return Result(orientation.to_graph(dataset.names), metrics={"cycle_repairs": cycle_repairs, **test.get_metrics()})


def _test_both_directions(values: np.ndarray, orientation: Orientation) -> dict[Arrow, float]:
    """Return the log p-value of an additive noise model in each direction of each undirected edge."""
    log_ps = {}
    for cause, adjacent in enumerate(track("Testing both directions of each edge", orientation.undirected)):
        effects = sorted(adjacent)
        for effect, log_p in zip(effects, compute_residual_log_ps(values, cause, effects), strict=True):
            log_ps[cause, effect] = log_p
    return log_ps


def compute_residual_log_ps(values: np.ndarray, cause: int, effects: Sequence[int]) -> list[float]:
    """Return, for each effect, the log p-value of independence between the cause and the residual of regression on it.

    Args:
        values: The standardised data, rows by columns.
        cause: The column to regress on.
        effects: The columns to regress.
    """
    if not effects:
        return []
    residuals = _compute_gaussian_process_residuals(values[:, cause], values[:, effects])
    test = Kci(np.column_stack([values[:, cause], residuals]))
    return test.log_p_values([(0, 1 + position, ()) for position in range(len(effects))])


def _compute_gaussian_process_residuals(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the residuals of a Gaussian process regression of each centred target on one input column.

    Each target gets the length scale and noise level of greatest marginal likelihood. In the kernel's eigenbasis every
    noise level costs almost nothing, and all targets share that basis.
    """
    rows = len(inputs)
    sums_of_squares = (targets**2).sum(axis=0)
    residuals = targets.copy()
    best_deviances = np.full(targets.shape[1], np.inf)
    for length_scale in _LENGTH_SCALES:
        factor = factorise_gaussian_kernel(inputs[:, None] / length_scale, _KERNEL_ERROR * rows)
        basis, singular_values, _ = np.linalg.svd(factor.rows.T, full_matrices=False)
        projections = basis.T @ targets
        # The next four arrays have a row for each signal-to-noise ratio.
        signal = _SIGNAL_TO_NOISE_RATIOS * singular_values**2
        shrinkage = signal / (1 + signal)
        unexplained = np.maximum(sums_of_squares - shrinkage @ projections**2, np.finfo(float).tiny)
        deviances = rows * np.log(unexplained) + np.log1p(signal).sum(axis=1, keepdims=True)

        fitted = basis @ (shrinkage[deviances.argmin(axis=0)].T * projections)
        is_better = deviances.min(axis=0) < best_deviances
        residuals[:, is_better] = (targets - fitted)[:, is_better]
        best_deviances = np.minimum(best_deviances, deviances.min(axis=0))
    return residuals


def _tag(parameters: AnmParameters, dataset: Dataset) -> Tags:
    return Tags(shared_work="kci", is_parallel=True, resampling="half", warm_up=load_kci_code)


ANM = Method(anm, AnmParameters, tags=_tag, handles=("constraints",))

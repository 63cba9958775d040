"""This module collects the graphs that discovery leaves possible, and finds an interval over all of them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy import optimize, stats

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.bootstrap import draw_resample_rows
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.tags import Resampling
from causal_tasks.effects.estimators.sample import Estimate
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.priors.prior import Prior
from causal_tasks.randomness import derive_rng
from causal_tasks.runtime.progress import track

_DRAWS = 400

# These are shares of the range in which a mixture's quantile is sought.
_MIN_RELATIVE_ERROR = 1e-12
_RELATIVE_MARGIN = 1e-9
_RELATIVE_TOLERANCE = 1e-13


def draw_graphs(
    names: Sequence[str], probabilities: Mapping[Pair, float], is_series: bool, seed: int
) -> Counter[Graph]:
    """Draw graphs from edge probabilities, and count how often each occurs.

    Each pair of nodes is drawn independently. The summary graph of a series may have cycles. In any other graph, an
    edge that would close a cycle of likelier edges is reversed.
    """
    positions = {name: position for position, name in enumerate(names)}
    edge_probabilities = np.zeros((len(names), len(names)))
    for (cause, effect), probability in probabilities.items():
        edge_probabilities[positions[cause], positions[effect]] = probability
    rng = derive_rng(seed, "graphs of an effect")
    return Counter(_draw_graph(names, edge_probabilities, is_series, rng) for _ in range(_DRAWS))


def _draw_graph(names: Sequence[str], probabilities: np.ndarray, is_series: bool, rng: np.random.Generator) -> Graph:
    """Draw one graph. The matrix has a row for each cause and a column for each effect."""
    uniforms = rng.random(probabilities.shape)
    if not is_series:
        # The two directions of a pair share one draw, from opposite ends, so that they exclude each other.
        uniforms = np.triu(uniforms) + np.tril(1 - uniforms.T, -1)
    arrows = sorted(np.argwhere(uniforms < probabilities).tolist(), key=lambda arrow: -probabilities[*arrow])
    if is_series:
        return Graph(names, [(names[a], names[b]) for a, b in arrows])
    orientation = Orientation(len(names), arrows)
    for a, b in arrows:
        if not orientation.direct(a, b):
            orientation.direct(b, a)
    return orientation.to_graph(names)


def discover_in_resamples(
    run: Callable[[Dataset, int], Result], dataset: Dataset, resampling: Resampling, count: int, seed: int
) -> Counter[Graph]:
    """Run a method on `count` resamples, and count how often it finds each graph. `run` takes rows and a seed."""
    graphs: Counter[Graph] = Counter()
    for number in track("Discovering in resamples", range(count)):
        rng = derive_rng(seed, "resamples of an effect", str(number))
        resample = dataset.take(draw_resample_rows(dataset.rows, resampling, rng))
        result = run(resample, int(rng.integers(2**63)))
        graphs[result.graph] += 1
    return graphs


def drop_half_of_beliefs(prior: Prior, seed: int) -> Prior:
    """Return a prior that keeps every constraint, and each other belief with probability 1/2.

    Resampling the rows alone would never cast doubt on a wrong belief.
    """
    kept = derive_rng(seed, "half of a prior").random(len(prior.beliefs)) < 0.5
    beliefs = [
        belief if is_kept or belief.constraint else belief._replace(probability=None)
        for belief, is_kept in zip(prior.beliefs, kept, strict=True)
    ]
    return Prior(tuple(beliefs))


def compute_mixture_quantile(estimates: Sequence[Estimate], weights: Sequence[float], probability: float) -> float:
    """Return a quantile of the mixture of the estimates' t distributions, in proportion to the weights."""
    quantiles = [estimate.compute_quantile(probability) for estimate in estimates]
    low = min(quantiles)
    high = max(quantiles)
    if low == high:
        return low
    span = high - low
    values = np.array([estimate.value for estimate in estimates])
    errors = np.maximum([estimate.standard_error for estimate in estimates], _MIN_RELATIVE_ERROR * span)
    degrees_of_freedom = np.array([estimate.degrees_of_freedom for estimate in estimates])

    def compute_excess(point: float) -> float:
        cumulative = stats.t.cdf((point - values) / errors, degrees_of_freedom)
        return float(np.average(cumulative, weights=weights)) - probability

    margin = _RELATIVE_MARGIN * span
    quantile = float(optimize.brentq(compute_excess, low - margin, high + margin, xtol=_RELATIVE_TOLERANCE * span))
    # A graph without an effect puts all its weight on 0, so a quantile that close to 0 is exactly 0.
    return 0.0 if abs(quantile) < margin else quantile

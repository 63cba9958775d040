"""The graphs that discovery leaves possible, and an interval over all of them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy import optimize, stats

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.bootstrap import resampled_rows
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.tags import Resampling
from causal_tasks.effects.estimators.sample import Estimate
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.priors.prior import Prior
from causal_tasks.randomness import derive_rng

_DRAWS = 400


def drawn_graphs(
    names: Sequence[str], probabilities: Mapping[Pair, float], is_series: bool, seed: int
) -> Counter[Graph]:
    """Each pair is drawn by itself. But for a series, an edge that would close a cycle of likelier ones is reversed."""
    position, rng = {name: at for at, name in enumerate(names)}, derive_rng(seed, "graphs of an effect")
    chances = np.zeros((len(names), len(names)))
    for (cause, effect), chance in probabilities.items():
        chances[position[cause], position[effect]] = chance
    graphs: Counter[Graph] = Counter()
    for _ in range(_DRAWS):
        uniforms = rng.random(chances.shape)
        if not is_series:
            uniforms = np.triu(uniforms) + np.tril(1 - uniforms.T, -1)
        arrows = sorted(np.argwhere(uniforms < chances).tolist(), key=lambda at: -chances[*at])
        orientation = Orientation(len(names), arrows)
        for a, b in () if is_series else arrows:
            if not orientation.direct(a, b):
                orientation.direct(b, a)
        graphs[Graph(names, [(names[a], names[b]) for a, b in arrows]) if is_series else orientation.graph(names)] += 1
    return graphs


def resampled_graphs(
    run: Callable[[Dataset, int], Result], dataset: Dataset, resampling: Resampling, count: int, seed: int
) -> Counter[Graph]:
    """`run` takes rows and a seed."""
    rngs = (derive_rng(seed, "resamples of an effect", str(number)) for number in range(count))
    return Counter(
        run(dataset.take(resampled_rows(dataset.rows, resampling, rng)), int(rng.integers(2**63))).graph for rng in rngs
    )


def half_of(prior: Prior, seed: int) -> Prior:
    """Its constraints, and each belief with probability 1/2. Resampled rows alone would never doubt a wrong belief."""
    is_kept = derive_rng(seed, "half of a prior").random(len(prior.beliefs)) < 0.5
    beliefs = (
        each if kept or each.constraint else each._replace(probability=None)
        for each, kept in zip(prior.beliefs, is_kept, strict=True)
    )
    return Prior(tuple(beliefs))


def mixture_quantile(estimates: Sequence[Estimate], weights: Sequence[float], share: float) -> float:
    """Of the estimates' t distributions, mixed in those proportions."""
    values, errors, freedoms = np.array([each[:3] for each in estimates]).T
    ends = [each.quantile(share) for each in estimates]
    if (low := min(ends)) == (high := max(ends)):
        return low
    errors = np.maximum(errors, 1e-12 * (high - low))

    def excess(point: float) -> float:
        return float(np.average(stats.t.cdf((point - values) / errors, freedoms), weights=weights)) - share

    margin = 1e-9 * (high - low)
    found = float(optimize.brentq(excess, low - margin, high + margin, xtol=1e-13 * (high - low)))
    # A graph without an effect puts all its weight on 0.
    return 0.0 if abs(found) < margin else found

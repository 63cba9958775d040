"""The signals of a simulated table under several priors, with the truth that they should predict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from causal_tasks import Graph
from causal_tasks.data.design.series import Series
from causal_tasks.discovery.averaging.witness import Witness
from causal_tasks.discovery.constraints import Constraints
from causal_tasks.discovery.robust.evidence import Evidence
from causal_tasks.discovery.robust.pair_signals import Signals
from causal_tasks.discovery.robust.signals import SignalReader
from causal_tasks.discovery.temporal.series_signals import SeriesReader
from causal_tasks.randomness import stream
from scripts.combiner.priors import draw_prior
from scripts.combiner.series import draw_series
from scripts.combiner.tables import Rng, draw_table

_PRIORS, _STEPS = 5, 50


@dataclass(frozen=True)
class Example:
    signals: Signals
    edges: np.ndarray


def examples_of_table(kind: str, number: int) -> list[Example]:
    """One table without a prior, and with each of several."""
    rng = stream(number, f"combiner's table: {kind}")
    dataset, truth = draw_table(rng, kind)
    reader = SignalReader(Evidence(dataset, rng.random() > 0.05, 1, _STEPS, number))
    sampling = stream(number, "combiner's sampling")
    return _under_priors(rng, dataset.names, truth, lambda witness: reader.read(witness, sampling))


def examples_of_series(kind: str, number: int) -> list[Example]:
    """One series without a prior, and with each of several."""
    rng = stream(number, f"combiner's series: {kind}")
    dataset, truth, max_lag = draw_series(rng, kind)
    series = Series(dataset, max_lag, detrend=rng.random() > 0.05)
    reader = SeriesReader(series, Constraints(None, dataset.names), rng.random() > 0.08, 1, _STEPS, number)
    return _under_priors(rng, dataset.names, truth, reader.read)


def _under_priors(rng: Rng, names: Sequence[str], truth: Graph, read: Callable[[Witness], Signals]) -> list[Example]:
    edges = np.array([[(a, b) in truth.arrows for b in names] for a in names])
    priors = [None, *(draw_prior(rng, truth) for _ in range(_PRIORS))]
    return [Example(read(Witness(prior, names, 0, trust_directions=True)), edges) for prior in priors]

"""The features of a simulated table under several priors, with the truth that they should predict."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from causal_tasks import Dataset
from causal_tasks.data.design.series import Series
from causal_tasks.data.preprocessing.row_order import settle_row_order
from causal_tasks.independence.pair_evidence.pairs import PairTests
from causal_tasks.methods.calibrated.classifier.features import Features, build_data_features, build_prior_features
from causal_tasks.methods.calibrated.classifier.measures import Measures, read_both_ways
from causal_tasks.methods.calibrated.expert_noise import Witness
from causal_tasks.methods.calibrated.series.pair_features import SeriesReader
from causal_tasks.methods.calibrated.tables.data_posteriors import Posteriors
from causal_tasks.methods.calibrated.tables.pair_features import measure_table
from causal_tasks.priors.constraints import Constraints
from causal_tasks.randomness import derive_rng
from scripts.edge_model.priors import draw_prior
from scripts.edge_model.series import draw_series
from scripts.edge_model.tables import draw_table

_PRIORS = 3
_STEPS = 50


@dataclass(frozen=True)
class Example:
    """One table under one prior, with a row for each measured pair.

    Args:
        kind: The kind of simulation.
        columns: The table's number of columns.
        data_features: The features that no claim is part of.
        prior_features: The others.
        states: 0 for no edge, 1 for a --> b alone, 2 for b --> a alone, and 3 for both.
    """

    kind: str
    columns: int
    data_features: Features
    prior_features: Features
    states: np.ndarray


def measure_simulation(part: str, kind: str, number: int) -> list[tuple[Measures, Witness, np.ndarray]]:
    """Draw one of the `tables` or `series`, and measure it without a prior and under several.

    Returns:
        For each prior, the measures, the prior, and the true edges with causes in rows.
    """
    rng = derive_rng(number, f"edge model's {part}: {kind}")
    with threadpool_limits(1):
        if part == "series":
            dataset, truth, max_lag = draw_series(rng, kind)
            measure = _prepare_series(dataset, max_lag)
        else:
            dataset, truth = draw_table(rng, kind)
            measure = _prepare_table(dataset)
        arrows = set(truth.arrows)
        edges = np.array([[(a, b) in arrows for b in dataset.names] for a in dataset.names])
        priors = [None, *(draw_prior(rng, truth) for _ in range(_PRIORS))]
        witnesses = [Witness(prior, dataset.names, 1e3 * dataset.rows, trust_directions=True) for prior in priors]
        return [(measure(witness), witness, edges) for witness in witnesses]


def make_example(part: str, kind: str, measures: Measures, witness: Witness, edges: np.ndarray) -> Example:
    """Turn one result of `measure_simulation` into features and labels."""
    is_series = part == "series"
    states = (read_both_ways(edges, measures.pairs) @ [1, 2]).astype(int)
    of_data = build_data_features(measures, is_series)
    return Example(kind, measures.columns, of_data, build_prior_features(measures, witness, is_series), states)


def _prepare_table(dataset: Dataset) -> Callable[[Witness], Measures]:
    tests = PairTests(dataset)
    posteriors = Posteriors(settle_row_order(dataset).dataset, flexible=True, penalty=1, steps=_STEPS, seed=0)
    return lambda witness: measure_table(posteriors, tests, witness, derive_rng(0, "edge model's sampling"))


def _prepare_series(dataset: Dataset, max_lag: int) -> Callable[[Witness], Measures]:
    series = Series(dataset, max_lag)
    tests = PairTests(series)
    reader = SeriesReader(series, Constraints(None, dataset.names), flexible=True, penalty=1, steps=_STEPS, seed=0)
    return lambda witness: reader.measure(tests, witness)

"""This module measures simulated data under several priors, and labels the features with the truth."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from causal_tasks import Dataset
from causal_tasks.data.design.series import Series
from causal_tasks.data.preprocessing.row_order import settle_row_order
from causal_tasks.independence.pair_evidence.pairs import PairTests
from causal_tasks.methods.calibrated.classifier.features import EdgeFeatures, build_data_features, build_prior_features
from causal_tasks.methods.calibrated.classifier.measurements import PairMeasurements, read_both_ways
from causal_tasks.methods.calibrated.expert_noise import ExpertNoiseModel, build_noise_model
from causal_tasks.methods.calibrated.series.analysis import SeriesAnalysis
from causal_tasks.methods.calibrated.series.pair_features import measure_series
from causal_tasks.methods.calibrated.tables.analysis import TableAnalysis
from causal_tasks.methods.calibrated.tables.pair_features import measure_table
from causal_tasks.priors.constraints import Constraints
from causal_tasks.randomness import derive_rng
from scripts.edge_model.draws import build_adjacency
from scripts.edge_model.priors import draw_prior
from scripts.edge_model.series import draw_series
from scripts.edge_model.tables import draw_table

_PRIORS_PER_SIMULATION = 3
# Each view's sampler takes as many steps as it does under the default parameters of `calibrated`.
_STEPS = 50


class SimulationKey(NamedTuple):
    """A `SimulationKey` names a simulation by its part (`tables` or `series`), its kind, and its number there."""

    part: str
    kind: str
    number: int


class MeasuredSimulation(NamedTuple):
    """A `MeasuredSimulation` holds the measurements under one prior, that prior, and the true adjacency matrix."""

    measurements: PairMeasurements
    noise_model: ExpertNoiseModel
    true_edges: np.ndarray


@dataclass(frozen=True)
class Example:
    """An `Example` holds one simulation under one prior, with a row for each measured pair.

    Args:
        kind: The kind of simulation.
        columns: The simulation's number of columns.
        data_features: The features that no claim of the prior is part of.
        prior_features: The features that depend on the prior.
        states: Each pair's true state: 0 for no edge, 1 for a --> b alone, 2 for b --> a alone, and 3 for both.
    """

    kind: str
    columns: int
    data_features: EdgeFeatures
    prior_features: EdgeFeatures
    states: np.ndarray


def draw_examples(part: str, kind: str, number: int) -> list[Example]:
    """Return the examples of one simulation, which `measure_simulation` draws from these arguments."""
    return [make_example(part, kind, simulation) for simulation in measure_simulation(part, kind, number)]


def measure_simulation(part: str, kind: str, number: int) -> list[MeasuredSimulation]:
    """Draw a simulation, and measure it first without a prior and then under several.

    Args:
        part: Either `tables` or `series`.
        kind: The kind of simulation.
        number: The number of the simulation within its kind, which seeds it.
    """
    rng = derive_rng(number, f"edge model's {part}: {kind}")
    with threadpool_limits(1):
        if part == "series":
            dataset, truth, max_lag = draw_series(rng, kind)
            measure = _prepare_series(dataset, max_lag)
        else:
            dataset, truth = draw_table(rng, kind)
            measure = _prepare_table(dataset)
        true_edges = build_adjacency(truth, dataset.names)
        priors = [None, *(draw_prior(rng, truth) for _ in range(_PRIORS_PER_SIMULATION))]
        noise_models = [build_noise_model(prior, dataset, trust_directions=True) for prior in priors]
        return [MeasuredSimulation(measure(noise_model), noise_model, true_edges) for noise_model in noise_models]


def make_example(part: str, kind: str, simulation: MeasuredSimulation) -> Example:
    """Turn one result of `measure_simulation` into features and labels."""
    measurements, noise_model, true_edges = simulation
    is_series = part == "series"
    forwards, backwards = read_both_ways(true_edges, measurements.pairs).T
    return Example(
        kind=kind,
        columns=measurements.columns,
        data_features=build_data_features(measurements, is_series),
        prior_features=build_prior_features(measurements, noise_model, is_series),
        states=(forwards + 2 * backwards).astype(int),
    )


def _prepare_table(dataset: Dataset) -> Callable[[ExpertNoiseModel], PairMeasurements]:
    """Analyse a table once, and return a function that measures it under a prior."""
    tests = PairTests(dataset)
    analysis = TableAnalysis(settle_row_order(dataset).dataset, flexible=True, penalty=1, steps=_STEPS, seed=0)
    return lambda noise_model: measure_table(analysis, tests, noise_model, derive_rng(0, "edge model's sampling"))


def _prepare_series(dataset: Dataset, max_lag: int) -> Callable[[ExpertNoiseModel], PairMeasurements]:
    """Analyse a series once, and return a function that measures it under a prior."""
    series = Series(dataset, max_lag)
    tests = PairTests(series)
    analysis = SeriesAnalysis(series, Constraints(None, dataset.names), flexible=True, penalty=1, steps=_STEPS, seed=0)
    return lambda noise_model: measure_series(analysis, tests, noise_model)

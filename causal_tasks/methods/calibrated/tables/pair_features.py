"""This module measures the pairs of a table that is not a time series, for the classifier."""

import networkx as nx
import numpy as np

from causal_tasks.data.dataset import standardise
from causal_tasks.data.preprocessing.ranks import compute_normal_scores, find_discrete_columns
from causal_tasks.discovery.results.edge_probabilities import choose_arrows
from causal_tasks.independence.pair_evidence.pairs import PairTests
from causal_tasks.methods.calibrated.classifier.directions import measure_asymmetry
from causal_tasks.methods.calibrated.classifier.measurements import (
    PairMeasurements,
    choose_pairs,
    iterate_edges,
    measure_margins,
    measure_tests,
    read_both_ways,
    read_effects,
)
from causal_tasks.methods.calibrated.decision import LIKELY
from causal_tasks.methods.calibrated.expert_noise import ExpertNoiseModel
from causal_tasks.methods.calibrated.tables.analysis import TableAnalysis
from causal_tasks.scores.column_sets import make_mask
from causal_tasks.scores.linear_score import compute_squared_partial_correlations
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore


def measure_table(
    analysis: TableAnalysis, tests: PairTests, noise_model: ExpertNoiseModel, rng: np.random.Generator
) -> PairMeasurements:
    """Measure every pair that the prior or the data propose.

    Args:
        analysis: The two views' posteriors without a prior.
        tests: The independence tests of the same table.
        noise_model: The model of the prior, under which both views are sampled again.
        rng: The generator for those samplers.
    """
    posteriors = _sample_posteriors(analysis, noise_model, rng)
    pairs = choose_pairs(noise_model, posteriors.values(), tests)
    values = {name: read_both_ways(matrix, pairs) for name, matrix in posteriors.items()}
    values["foretells"] = read_both_ways(_measure_lagged_correlations(analysis), pairs)

    # Several measurements are taken against a provisional graph, of the edges that the two views find likely.
    mean_probabilities = (posteriors["ranks with prior"] + posteriors["values with prior"]) / 2
    graph = choose_arrows(mean_probabilities, noise_model.constraints, LIKELY)
    adjacency = nx.to_numpy_array(graph, range(len(mean_probabilities)))
    values |= measure_tests(tests, pairs, is_joined=adjacency + adjacency.T > 0)
    values["closes cycle"] = _mark_cycle_closers(graph, pairs)
    values["ranks gain"] = _measure_gains(analysis.ranks.score, graph, pairs)
    values["values gain"] = _measure_gains(analysis.values.score, graph, pairs)
    values["asymmetry"] = _measure_asymmetries(analysis.values.score, graph, pairs)

    column_figures = _measure_columns(analysis) | measure_margins(analysis.dataset, tests.is_serial)
    values |= {name: read_effects(figures, pairs) for name, figures in column_figures.items()}
    return PairMeasurements(tests.columns, pairs, values)


def _sample_posteriors(
    analysis: TableAnalysis, noise_model: ExpertNoiseModel, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return each view's edge probabilities, from the data alone and with the prior."""
    has_beliefs = noise_model.is_covered.any()
    has_constraints = bool(noise_model.constraints)
    posteriors = {}
    for view, posterior in (("ranks", analysis.ranks), ("values", analysis.values)):
        with_prior = posterior.without_prior
        if has_beliefs or has_constraints:
            with_prior = posterior.sample_with_prior(noise_model, rng).edge_probabilities
        posteriors[f"{view} with prior"] = with_prior
        # Hard constraints by themselves are no claims to be checked, but part of the model.
        posteriors[f"{view} alone"] = posterior.without_prior if has_beliefs else with_prior
    return posteriors


def _measure_asymmetries(score: MarginalLikelihoodScore, graph: nx.DiGraph, pairs: np.ndarray) -> np.ndarray:
    """Return by how many nats each direction fits better than the other, for the pairs that the graph joins."""
    forwards = np.zeros(len(pairs))
    for row, (a, b) in enumerate(pairs.tolist()):
        if graph.has_edge(a, b) or graph.has_edge(b, a):
            forwards[row] = measure_asymmetry(score, graph, a, b)
    return np.column_stack([forwards, -forwards])


def _measure_gains(score: MarginalLikelihoodScore, graph: nx.DiGraph, pairs: np.ndarray) -> np.ndarray:
    """Return the nats that each cause adds to its effect's other parents in the graph."""
    gains = np.zeros(pairs.shape)
    for index, cause, effect in iterate_edges(pairs):
        others = make_mask(parent for parent in graph.predecessors(effect) if parent != cause)
        gains[index] = score.score_family(effect, others | 1 << cause) - score.score_family(effect, others)
    return gains


def _mark_cycle_closers(graph: nx.DiGraph, pairs: np.ndarray) -> np.ndarray:
    """Return 1 for each edge that a path through other columns runs against, and 0 for the rest."""
    descendants = {node: nx.descendants(graph, node) for node in graph}
    closes_cycle = np.zeros(pairs.shape)
    for index, cause, effect in iterate_edges(pairs):
        closes_cycle[index] = any(cause in descendants[child] for child in graph.successors(effect))
    return closes_cycle


def _measure_lagged_correlations(analysis: TableAnalysis) -> np.ndarray:
    """Return how well each cause's previous row predicts the effect, beyond the effect's own previous row.

    The result has causes in rows. It is 0 unless the rows are autocorrelated.
    """
    columns = len(analysis.dataset.names)
    if not analysis.row_structure.is_autocorrelated:
        return np.zeros((columns, columns))
    normal_scores = compute_normal_scores(analysis.dataset.values)
    previous_and_current = np.hstack([standardise(normal_scores[:-1]), standardise(normal_scores[1:])])
    covariance = np.cov(previous_and_current.T)
    squares_by_effect = [
        compute_squared_partial_correlations(covariance, np.array([effect]), columns + effect)[:columns]
        for effect in range(columns)
    ]
    square_by_chance = 1 / len(normal_scores)
    return np.sqrt(np.maximum(np.array(squares_by_effect).T - square_by_chance, 0))


def _measure_columns(analysis: TableAnalysis) -> dict[str, np.ndarray]:
    """Return figures on each column's type and design, and on how well each view's model fits it."""
    dataset = analysis.dataset
    columns = len(dataset.names)
    intervened = dataset.design.intervened
    figures: dict[str, np.ndarray] = {
        "categorical": np.isin(np.arange(columns), find_discrete_columns(dataset)),
        "intervened": np.zeros(columns, bool) if intervened is None else np.asarray(intervened.any(axis=0)),
        "serial": np.full(columns, analysis.row_structure.effective_rows < dataset.rows),
    }
    for view, checks in (("ranks", analysis.rank_checks), ("values", analysis.value_checks)):
        figures[f"{view} curvature"] = checks.curvature
        figures[f"{view} varying_noise"] = checks.varying_noise
        figures[f"{view} non_normality"] = checks.non_normality
        figures[f"{view} explained"] = checks.explained
    return figures

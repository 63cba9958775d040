"""Measuring the pairs of a table that is no time series."""

import networkx as nx
import numpy as np

from causal_tasks.data.dataset import standardise
from causal_tasks.data.preprocessing.ranks import compute_normal_scores, find_discrete_columns
from causal_tasks.discovery.results.edge_probabilities import choose_arrows
from causal_tasks.independence.pair_evidence.pairs import PairTests
from causal_tasks.methods.calibrated.classifier.directions import measure_asymmetry
from causal_tasks.methods.calibrated.classifier.measures import (
    Measures,
    choose_pairs,
    describe_margins,
    measure_tests,
    read_both_ways,
    read_effects,
)
from causal_tasks.methods.calibrated.expert_noise import Witness
from causal_tasks.methods.calibrated.tables.data_posteriors import Posteriors
from causal_tasks.scores.linear_score import compute_squared_partial_correlations
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore

_LIKELY = 0.5


def measure_table(posteriors: Posteriors, tests: PairTests, witness: Witness, rng: np.random.Generator) -> Measures:
    """Measure every pair that the prior or the data propose.

    Args:
        posteriors: What the two scores say without a prior.
        tests: The independence tests of the same table.
        witness: The prior, under which both scores are sampled again.
        rng: Drives those samplers.
    """
    speaks = witness.heard.any() or witness.constraints.required.any() or witness.constraints.forbidden.any()
    views = {"ranks": posteriors.ranks, "values": posteriors.values}
    matrices = {f"{name} alone": view.alone for name, view in views.items()}
    for name, view in views.items():
        matrices[f"{name} with prior"] = view.given(witness, rng) if speaks else view.alone
        if not witness.heard.any():
            # Hard constraints alone are no testimony to be doubted, but part of the model.
            matrices[f"{name} alone"] = matrices[f"{name} with prior"]
    pairs = choose_pairs(witness, matrices.values(), tests)
    graph = choose_arrows(
        (matrices["ranks with prior"] + matrices["values with prior"]) / 2, witness.constraints, _LIKELY
    )
    matrices["arrow"] = nx.to_numpy_array(graph, range(len(witness.said)))
    matrices["foretells"] = _measure_foretelling(posteriors)
    values = {name: read_both_ways(matrix, pairs) for name, matrix in matrices.items()}
    values |= measure_tests(tests, pairs, matrices["arrow"] + matrices["arrow"].T > 0)
    values["closes cycle"] = _find_cycles(graph, pairs)
    for name, view in views.items():
        values[f"{name} gain"] = _measure_gains(view.scores, graph, pairs)
    values["asymmetry"] = _measure_asymmetries(posteriors.values.scores, graph, pairs)
    columns = _describe_columns(posteriors) | describe_margins(posteriors.dataset, tests.is_serial)
    values |= {name: read_effects(figures, pairs) for name, figures in columns.items()}
    return Measures(tests.columns, pairs, values)


def _measure_asymmetries(scores: MarginalLikelihoodScore, graph: nx.DiGraph, pairs: np.ndarray) -> np.ndarray:
    """Return by how many nats each direction fits better than the other, for the pairs that the graph joins."""
    forwards = [
        measure_asymmetry(scores, graph, a, b) if graph.has_edge(a, b) or graph.has_edge(b, a) else 0.0
        for a, b in pairs.tolist()
    ]
    return np.outer(forwards, [1, -1])


def _measure_gains(scores: MarginalLikelihoodScore, graph: nx.DiGraph, pairs: np.ndarray) -> np.ndarray:
    """Return the nats that each cause adds to its effect's other parents in the graph."""
    gains = np.zeros(pairs.shape)
    for position, pair in enumerate(pairs.tolist()):
        for way, (cause, effect) in enumerate((pair, pair[::-1])):
            others = _mask_parents(graph, effect, cause)
            gains[position, way] = scores.score_family(effect, others | 1 << cause) - scores.score_family(
                effect, others
            )
    return gains


def _mask_parents(graph: nx.DiGraph, node: int, without: int) -> int:
    return sum(1 << parent for parent in graph.predecessors(node) if parent != without)


def _find_cycles(graph: nx.DiGraph, pairs: np.ndarray) -> np.ndarray:
    """Mark each direction that a path through other columns runs against."""
    descendants = {node: nx.descendants(graph, node) for node in graph}
    closes = np.zeros(pairs.shape)
    for position, pair in enumerate(pairs.tolist()):
        for way, (cause, effect) in enumerate((pair, pair[::-1])):
            closes[position, way] = any(cause in descendants[child] for child in graph.successors(effect))
    return closes


def _measure_foretelling(posteriors: Posteriors) -> np.ndarray:
    """Return how well each cause's row before predicts the effect, beyond the effect's own row before."""
    columns = len(posteriors.dataset.names)
    if not posteriors.rows.is_autocorrelated:
        return np.zeros((columns, columns))
    ranked = compute_normal_scores(posteriors.dataset.values)
    covariance = np.cov(np.hstack([standardise(ranked[:-1]), standardise(ranked[1:])]).T)
    squares = [
        compute_squared_partial_correlations(covariance, np.array([effect]), columns + effect)[:columns]
        for effect in range(columns)
    ]
    return np.sqrt(np.maximum(np.array(squares).T - 1 / len(ranked), 0))


def _describe_columns(posteriors: Posteriors) -> dict[str, np.ndarray]:
    dataset = posteriors.dataset
    columns = np.arange(len(dataset.names))
    intervened = dataset.design.intervened
    figures = {
        "categorical": np.isin(columns, find_discrete_columns(dataset)) * 1.0,
        "intervened": np.zeros(len(columns)) if intervened is None else intervened.any(axis=0) * 1.0,
        "serial": np.full(len(columns), posteriors.rows.effective_rows < dataset.rows) * 1.0,
    }
    for view, checks in (("ranks", posteriors.rank_checks), ("values", posteriors.value_checks)):
        figures |= {f"{view} {name}": values for name, values in vars(checks).items()}
    return figures

"""This module scores a graph without the truth, by how well it predicts rows that its method never saw."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.graphs.algorithms.equivalence import extend_to_dag
from causal_tasks.graphs.graph import Graph
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore


class HeldOutScorer:
    """This class fits the local models of `calibrated` to the `training` rows, and scores them on `held_out`."""

    def __init__(self, training: Dataset, held_out: Dataset) -> None:
        all_rows = replace(training, values=np.vstack([training.values, held_out.values]))
        self._names = training.names
        self._family_scores = MarginalLikelihoodScore(all_rows, rows=training.rows)
        self._log_likelihoods: dict[tuple[int, int], float] = {}

    def score_graph(self, graph: Graph) -> dict[str, float]:
        """Score a graph, in nats per held-out row above a graph without edges.

        Returns:
            `held_out_likelihood`, the total gain from predicting each node by its parents, and `oct`, the mean gain
            from predicting a node by its Markov blanket.
        """
        parents = extend_to_dag(graph, self._names)
        return {
            "held_out_likelihood": self._compute_gain(parents),
            "oct": self._compute_gain(_find_markov_blankets(parents)) / len(self._names),
        }

    def _compute_gain(self, predictors: Mapping[str, set[str]]) -> float:
        gains = []
        for node, name in enumerate(self._names):
            mask = sum(1 << self._names.index(predictor) for predictor in predictors[name])
            gains.append(self._compute_log_likelihood(node, mask) - self._compute_log_likelihood(node, 0))
        return sum(gains)

    def _compute_log_likelihood(self, node: int, parent_mask: int) -> float:
        family = (node, parent_mask)
        if family not in self._log_likelihoods:
            self._log_likelihoods[family] = self._family_scores.compute_held_out_log_likelihood(node, parent_mask)
        return self._log_likelihoods[family]


def _find_markov_blankets(dag: Mapping[str, set[str]]) -> dict[str, set[str]]:
    """Return each node's parents, its children, and the other parents of its children."""
    blankets = {node: set(parents) for node, parents in dag.items()}
    for child, parents in dag.items():
        for parent in parents:
            blankets[parent] |= {child, *parents} - {parent}
    return blankets


@cache
def load_scoring_code() -> None:
    """Load the compiled code that `HeldOutScorer` uses, which takes seconds the first time after installation."""
    dataset = Dataset(("a", "b"), np.random.default_rng(0).normal(size=(20, 2)))
    HeldOutScorer(dataset, dataset).score_graph(Graph(dataset.names, [("a", "b")]))

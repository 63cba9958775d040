"""Scores that need no true graph: how well a graph predicts rows that its method never saw."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.graphs.algorithms.equivalence import some_dag
from causal_tasks.graphs.graph import Graph
from causal_tasks.scores.marginal_likelihood import FamilyScores


class HeldOut:
    """Fits `calibrated`'s local models on `fitted`, and scores them on `later`, in nats above having no parents."""

    def __init__(self, fitted: Dataset, later: Dataset) -> None:
        scores = FamilyScores(replace(fitted, values=np.vstack([fitted.values, later.values])), rows=fitted.rows)
        self._names, self._scores, self._known = fitted.names, scores, dict[tuple[int, int], float]()

    def scores(self, graph: Graph) -> dict[str, float]:
        """The gain per row from each node's parents, and the mean gain of a node from its Markov blanket."""
        parents = some_dag(graph, self._names)
        blankets = {node: set(found) for node, found in parents.items()}
        for child, found in parents.items():
            for parent in found:
                blankets[parent] |= {child, *found} - {parent}
        return {"held_out_likelihood": self._gain(parents), "oct": self._gain(blankets) / len(self._names)}

    def _gain(self, inputs: Mapping[str, set[str]]) -> float:
        masks = [sum(1 << self._names.index(other) for other in inputs[name]) for name in self._names]
        return sum(self._log_likelihood(node, mask) - self._log_likelihood(node, 0) for node, mask in enumerate(masks))

    def _log_likelihood(self, node: int, parents: int) -> float:
        if (node, parents) not in self._known:
            self._known[node, parents] = self._scores.held_out_log_likelihood(node, parents)
        return self._known[node, parents]


@cache
def load_scoring_code() -> None:
    """Load the compiled code that `HeldOut` uses, which takes seconds the first time after installation."""
    rows = Dataset(("a", "b"), np.random.default_rng(0).normal(size=(20, 2)))
    HeldOut(rows, rows).scores(Graph(rows.names, [("a", "b")]))

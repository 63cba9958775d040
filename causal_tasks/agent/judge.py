"""How well a graph fits the table's columns. Images are left to the end: see `model`."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.dscm.description import Description, Node
from causal_tasks.dscm.family import Trainer
from causal_tasks.dscm.fitting import Diverged, Fit, Fitter
from causal_tasks.dscm.settings import Training
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import UNDIRECTED, Graph, Pair

NodeAndParents = tuple[str, frozenset[str]]


class Judge:
    def __init__(self, dataset: Dataset, training: Training, folds: int, seed: int, trainer: Trainer) -> None:
        self._columns, self._folds = dataset.names, folds
        self._fitter = Fitter(dataset, training, seed, trainer)
        self._scores: dict[NodeAndParents, np.ndarray | None] = {}

    def metrics(self) -> dict[str, float]:
        return self._fitter.metrics()

    def fit(self, graph: Graph) -> Fit | None:
        """None if it diverged."""
        with suppress(Diverged):
            return self.model(graph.on_nodes(self._columns, {name: name for name in self._columns}))
        return None

    def model(self, graph: Graph) -> Fit:
        """With the graph's images, if it has any. From one training to the next an image's bound varies by more
        than most edges are worth, so it would drown the other nodes' say."""
        return self._fitter.fit(Description.of_graph(graph, "chain"))

    def with_chains(self, graph: Graph, fit: Fit, pairs: Iterable[Pair]) -> tuple[Graph, Fit]:
        """Make each pair a chain in turn, in place of any edge that it has, and keep that if the fit gains."""
        for a, b in pairs:
            edges = [edge for edge in graph.edges if {a, b} != set(edge[:2])]
            # Refused if either is not continuous, or if a path would lead out of the chain and back.
            with suppress(InputError):
                chained = Description.of_graph(Graph(graph.nodes, [*edges, (a, b, UNDIRECTED)]), "chain").graph()
                if {a, b} <= set(self._columns) and (other := self.fit(chained)) and _total(other) > _total(fit):
                    graph, fit = chained, other
        return graph, fit

    def row_scores(self, families: Iterable[NodeAndParents]) -> Mapping[NodeAndParents, np.ndarray | None]:
        """Each row's log-likelihood under the fit that held it out; None for a family that diverged."""
        new = [family for family in dict.fromkeys(families) if family not in self._scores]
        nodes = [(Node(child), [Node(name) for name in sorted(parents)]) for child, parents in new]
        for family, parts in zip(new, self._fitter.in_folds(nodes, self._folds), strict=True):
            has_diverged = any(part.diverged for part in parts)
            self._scores[family] = None if has_diverged else np.concatenate([part.held_out for part in parts])
        return self._scores

    def cross_validated(self, parents: Mapping[str, frozenset[str]]) -> float | None:
        families = [(name, parents[name]) for name in sorted(self._columns)]
        scores = self.row_scores(families)
        found: Sequence[np.ndarray] = [each for family in families if (each := scores[family]) is not None]
        return float(np.sum(found, axis=0).mean()) if len(found) == len(families) else None


def _total(fit: Fit) -> float:
    return fit.likelihoods()["log_likelihood"]

"""How well a graph fits the table's columns. Images are left to the end: see `model`."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.dscm.family import Trainer
from causal_tasks.dscm.fitting import Diverged, Fit, Fitter
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description import NUMERIC_TYPES, Description, Node
from causal_tasks.graphs.graph import Graph, Pair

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
        return self._fitter.fit(Description.from_graph(graph, "chain"))

    def can_chain(self, *nodes: str) -> bool:
        return all(self._fitter.infer_type(node) in NUMERIC_TYPES for node in nodes)

    def coupling_scores(self, chains: Sequence[Sequence[NodeAndParents]]) -> list[np.ndarray | None]:
        """For each two families, what being a chain adds to their `row_scores`; None where a fit diverged."""
        return self._fitter.cross_validate_couplings([list(map(self._nodes, chain)) for chain in chains], self._folds)

    def row_scores(self, families: Iterable[NodeAndParents]) -> Mapping[NodeAndParents, np.ndarray | None]:
        """Each row's log-likelihood under the fit that held it out; None for a family that diverged."""
        new = [family for family in dict.fromkeys(families) if family not in self._scores]
        for family, parts in zip(
            new, self._fitter.cross_validate(list(map(self._nodes, new)), self._folds), strict=True
        ):
            has_diverged = any(part.diverged for part in parts)
            self._scores[family] = None if has_diverged else np.concatenate([part.held_out for part in parts])
        return self._scores

    def cross_validated(self, parents: Mapping[str, frozenset[str]], chains: Iterable[Pair] = ()) -> float | None:
        families = [(name, parents[name]) for name in sorted(self._columns)]
        scores = self.row_scores(families)
        parts = [scores[family] for family in families]
        parts += self.coupling_scores([[(name, parents[name]) for name in pair] for pair in chains])
        found = [each for each in parts if each is not None]
        return float(np.sum(found, axis=0).mean()) if len(found) == len(parts) else None

    def _inputs(self, parents: Iterable[str]) -> frozenset[str]:
        return frozenset(parents)

    def _nodes(self, family: NodeAndParents) -> tuple[Node, list[Node]]:
        return Node(family[0]), [Node(name) for name in sorted(self._inputs(family[1]))]

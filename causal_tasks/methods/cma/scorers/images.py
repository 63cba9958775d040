"""How well a graph fits a table with images."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.dscm.family import Trainer
from causal_tasks.dscm.fitting import Diverged, Fit
from causal_tasks.dscm.images.components import compute_principal_axes
from causal_tasks.dscm.settings import Training
from causal_tasks.graphs.graph import DIRECTED, Graph
from causal_tasks.methods.cma.scorers.table import Judge, NodeAndParents


class ImageJudge(Judge):
    """An image counts by its principal components, each given the earlier ones and the image's parents.

    Its own model would not do: the latents can stand in for a parent, and its bound varies from one training to the
    next by more than most edges are worth.
    """

    def __init__(self, dataset: Dataset, training: Training, folds: int, seed: int, trainer: Trainer) -> None:
        self._parts, columns = {name: [name] for name in dataset.names}, [dataset.values]
        for name, pixels in dataset.images.items():
            axes = compute_principal_axes(pixels).astype(np.float64)
            scores = pixels.reshape(len(pixels), -1) @ axes[axes.any(axis=1)].T
            self._parts[name] = [f"{name} (component {number})" for number in range(1, len(scores.T) + 1)]
            columns.append(scores - scores.mean(axis=0))
        names = tuple(part for parts in self._parts.values() for part in parts)
        super().__init__(replace(dataset, names=names, values=np.hstack(columns)), training, folds, seed, trainer)
        self._columns = dataset.variables

    def fit(self, graph: Graph) -> Fit | None:
        families = [part for node, parents in graph.parents().items() for part in self._families(node, parents)]
        edges = [(parent, node, DIRECTED) for node, parents in families for parent in parents]
        chains = [edge for edge in graph.edges if edge.mark != DIRECTED]
        with suppress(Diverged):
            return self.model(Graph([node for node, _ in families], [*edges, *chains]))
        return None

    def row_scores(self, families: Iterable[NodeAndParents]) -> Mapping[NodeAndParents, np.ndarray | None]:
        parts = {family: self._families(*family) for family in families}
        scores = super().row_scores(part for found in parts.values() for part in found)
        known = {
            family: [each for part in found if (each := scores[part]) is not None] for family, found in parts.items()
        }
        return {
            family: np.sum(found, axis=0) if len(found) == len(parts[family]) else None
            for family, found in known.items()
        }

    def _inputs(self, parents: Iterable[str]) -> frozenset[str]:
        return frozenset(part for parent in parents for part in self._parts.get(parent, [parent]))

    def _families(self, node: str, parents: Iterable[str]) -> list[NodeAndParents]:
        own = self._parts[node]
        return [(part, self._inputs(parents).union(own[:at])) for at, part in enumerate(own)]

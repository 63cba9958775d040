"""This module scores how well a graph fits a table with images."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.dscm.family import Trainer
from causal_tasks.dscm.images.components import compute_principal_axes
from causal_tasks.dscm.settings import Training
from causal_tasks.graphs.graph import DIRECTED, Graph
from causal_tasks.methods.cma.scorers.table import GraphScorer, NodeAndParents, sum_row_scores


class ImageGraphScorer(GraphScorer):
    """An `ImageGraphScorer` scores an image by its principal components, so that the data can choose its edges.

    Each component is modelled given the earlier ones and the image's parents. The image's own model would not do,
    because its latents can stand in for a parent, and its bound varies from one training to the next by more than most
    edges are worth.
    """

    def __init__(self, dataset: Dataset, training: Training, folds: int, seed: int, trainer: Trainer) -> None:
        self._columns_by_node = {name: [name] for name in dataset.names}
        blocks = [dataset.values]
        for name, pixels in dataset.images.items():
            components = _compute_components(pixels)
            numbers = range(1, components.shape[1] + 1)
            self._columns_by_node[name] = [f"{name} (component {number})" for number in numbers]
            blocks.append(components)
        names = tuple(column for columns in self._columns_by_node.values() for column in columns)
        super().__init__(replace(dataset, names=names, values=np.hstack(blocks)), training, folds, seed, trainer)
        self._scored_nodes = dataset.variables

    def compute_row_scores(self, families: Iterable[NodeAndParents]) -> Mapping[NodeAndParents, np.ndarray | None]:
        """Return each family's row scores. Those of an image are the sum over its components."""
        expansions = {family: self._expand_family(*family) for family in families}
        row_scores = super().compute_row_scores(part for parts in expansions.values() for part in parts)
        return {family: sum_row_scores([row_scores[part] for part in parts]) for family, parts in expansions.items()}

    def _build_scored_graph(self, graph: Graph) -> Graph:
        """Return the graph with each image replaced by its components."""
        families = []
        for node, parents in graph.parents().items():
            families += self._expand_family(node, parents)
        arrows = [(parent, column, DIRECTED) for column, parents in families for parent in parents]
        chains = [edge for edge in graph.edges if edge.mark != DIRECTED]
        return Graph([column for column, _ in families], [*arrows, *chains])

    def _find_input_columns(self, parents: Iterable[str]) -> frozenset[str]:
        """Return the parents with each image replaced by its components. A component stands for itself."""
        return frozenset(column for parent in parents for column in self._columns_by_node.get(parent, [parent]))

    def _expand_family(self, node: str, parents: Iterable[str]) -> list[NodeAndParents]:
        """Return a family for each of the node's columns, with the node's earlier columns among its parents."""
        columns = self._columns_by_node[node]
        inputs = self._find_input_columns(parents)
        return [(column, inputs.union(columns[:position])) for position, column in enumerate(columns)]


def _compute_components(pixels: np.ndarray) -> np.ndarray:
    """Return the centred principal components of the images, with a row for each image. Zero axes are left out."""
    axes = compute_principal_axes(pixels).astype(np.float64)
    components: np.ndarray = pixels.reshape(len(pixels), -1) @ axes[axes.any(axis=1)].T
    centred: np.ndarray = components - components.mean(axis=0)
    return centred

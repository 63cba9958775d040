"""This module scores how well a graph fits the columns of a table."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.dscm.family import Trainer
from causal_tasks.dscm.fitting import Diverged, Fit, Fitter
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description import NUMERIC_TYPES, Description, Node
from causal_tasks.graphs.graph import Graph, Pair

# A family is a node with its parents. A graph's log-likelihood is a sum over its families.
NodeAndParents = tuple[str, frozenset[str]]


class GraphScorer:
    """A `GraphScorer` fits deep SCMs to a table, and scores graphs and families by their held-out log-likelihood.

    Images are no part of any score. From one training to the next, an image's likelihood bound varies by more than most
    edges are worth, so it would drown the other nodes. Only `fit_model` fits them.

    Args:
        dataset: The table, with any images.
        training: The settings with which each mechanism is trained.
        folds: The number of parts into which cross-validation splits the rows.
        seed: The seed of the splits and of the training.
        trainer: The function that trains mechanisms, in this process or on a cluster.
    """

    def __init__(self, dataset: Dataset, training: Training, folds: int, seed: int, trainer: Trainer) -> None:
        self._scored_nodes = dataset.names
        self._folds = folds
        self._fitter = Fitter(dataset, training, seed, trainer)
        self._row_scores: dict[NodeAndParents, np.ndarray | None] = {}

    def compute_costs(self) -> dict[str, float]:
        """Return the metrics of the trainings so far."""
        return self._fitter.get_metrics()

    def try_fit(self, graph: Graph) -> Fit | None:
        """Fit the part of the graph that is scored, and return None if the fit diverges."""
        try:
            return self.fit_model(self._build_scored_graph(graph))
        except Diverged:
            return None

    def fit_model(self, graph: Graph) -> Fit:
        """Fit the deep SCM of the whole graph, with its images if it has any, or raise `Diverged`."""
        return self._fitter.fit(Description.from_graph(graph, "chain"))

    def can_chain(self, *nodes: str) -> bool:
        """Return whether the nodes can be members of a chain, which takes numeric variables only."""
        return all(self._fitter.infer_type(node) in NUMERIC_TYPES for node in nodes)

    def compute_coupling_gains(self, chains: Sequence[Sequence[NodeAndParents]]) -> list[np.ndarray | None]:
        """Return what joining each two families as a chain adds to their row scores, or None where a fit diverged."""
        described_chains = [[self._describe_family(family) for family in chain] for chain in chains]
        return self._fitter.cross_validate_couplings(described_chains, self._folds)

    def compute_row_scores(self, families: Iterable[NodeAndParents]) -> Mapping[NodeAndParents, np.ndarray | None]:
        """Return, by family, the log-likelihood of each row under the fit that held that row out.

        A family whose fit diverged has None. Each family is fitted only once, and the mapping may hold others too.
        """
        new_families = [family for family in dict.fromkeys(families) if family not in self._row_scores]
        fits = self._fitter.cross_validate([self._describe_family(family) for family in new_families], self._folds)
        for family, fold_fits in zip(new_families, fits, strict=True):
            if any(fit.diverged for fit in fold_fits):
                self._row_scores[family] = None
            else:
                self._row_scores[family] = np.concatenate([fit.held_out for fit in fold_fits])
        return self._row_scores

    def cross_validate_graph(self, parents: Mapping[str, frozenset[str]], chains: Iterable[Pair] = ()) -> float | None:
        """Return a graph's cross-validated log-likelihood per row, or None if any of its fits diverged."""
        families = [(node, parents[node]) for node in sorted(self._scored_nodes)]
        row_scores = self.compute_row_scores(families)
        terms = [row_scores[family] for family in families]
        terms += self.compute_coupling_gains([[(a, parents[a]), (b, parents[b])] for a, b in chains])
        total = sum_row_scores(terms)
        return None if total is None else float(total.mean())

    def _build_scored_graph(self, graph: Graph) -> Graph:
        """Return the graph that is fitted to score this one. Here that is its part among the table's columns."""
        return graph.on_nodes(self._scored_nodes, {name: name for name in self._scored_nodes})

    def _find_input_columns(self, parents: Iterable[str]) -> frozenset[str]:
        """Return the columns through which these parents enter a mechanism."""
        return frozenset(parents)

    def _describe_family(self, family: NodeAndParents) -> tuple[Node, list[Node]]:
        node, parents = family
        return Node(node), [Node(name) for name in sorted(self._find_input_columns(parents))]


def sum_row_scores(terms: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """Return the sum of several scores for each row, or None if any of them is None because its fit diverged."""
    arrays = [term for term in terms if term is not None]
    if len(arrays) < len(terms):
        return None
    total: np.ndarray = np.sum(arrays, axis=0)
    return total

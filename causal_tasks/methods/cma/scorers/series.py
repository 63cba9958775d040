"""This module scores how well a summary graph fits a time series."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from causal_tasks.data.design.rows import Design
from causal_tasks.data.design.series import format_lagged_name
from causal_tasks.discovery.context import Context
from causal_tasks.dscm.fitting import Fit
from causal_tasks.graphs.graph import Graph, LaggedEdge
from causal_tasks.methods.calibrated.series.analysis import share_series_analysis
from causal_tasks.methods.calibrated.series.decision import choose_lags
from causal_tasks.methods.cma.parameters import CmaParameters
from causal_tasks.methods.cma.scorers.table import GraphScorer, NodeAndParents
from causal_tasks.priors.constraints import Constraints


class SeriesLags:
    """`SeriesLags` hold the lags that each edge would have, which are chosen once from the data.

    The edges with lag 0 form no cycle, whichever of them a summary graph selects.

    Attributes:
        windows: The table of windows of the series, with only the lagged columns that some edge would use.
    """

    def __init__(self, parameters: CmaParameters, constraints: Constraints, context: Context) -> None:
        names = constraints.names
        reader = share_series_analysis(parameters, constraints, context)
        mean_probabilities = np.mean([posterior.summary for posterior in reader.posteriors.values()], axis=0)
        is_possible = ~constraints.forbidden & ~np.eye(len(names), dtype=bool)
        arrows = choose_lags(reader, is_possible, mean_probabilities)
        self._edges = [LaggedEdge(names[cause], names[effect], lag) for cause, effect, lag in arrows]

        # Any gaps in the agent's data have been imputed, and the fits take those values as measured.
        windows = replace(reader.series.build_windows(), design=Design())
        used_columns = {*names, *(format_lagged_name(edge.source, edge.lag) for edge in self._edges)}
        self.windows = windows.select([position for position, name in enumerate(windows.names) if name in used_columns])

    def list_lagged_edges(self, graph: Graph) -> list[LaggedEdge]:
        """Return the summary graph's edges with their lags, and the edges from each variable's own past."""
        arrows = set(graph.arrows)
        return [edge for edge in self._edges if edge.source == edge.target or edge[:2] in arrows]

    def find_lagged_parents(self, node: str, causes: frozenset[str]) -> frozenset[str]:
        """Return the columns of `windows` through which these causes, and the node's own past, act on the node."""
        sources = {node, *causes}
        edges = [edge for edge in self._edges if edge.target == node and edge.source in sources]
        return frozenset(format_lagged_name(edge.source, edge.lag) for edge in edges)


class SeriesGraphScorer(GraphScorer):
    """A `SeriesGraphScorer` fits a summary graph over windows, in which earlier steps are roots named like `x[t-1]`."""

    def __init__(self, lags: SeriesLags, parameters: CmaParameters, context: Context) -> None:
        training = parameters.build_training_settings()
        super().__init__(lags.windows, training, parameters.folds, context.seed, context.services.trainer)
        self._lags = lags
        self._scored_nodes = context.dataset.names

    def fit_model(self, graph: Graph) -> Fit:
        """Fit the deep SCM over one window that the summary graph stands for, or raise `Diverged`."""
        edges = [
            (format_lagged_name(source, lag), target) for source, target, lag in self._lags.list_lagged_edges(graph)
        ]
        return super().fit_model(Graph(self._lags.windows.names, edges))

    def compute_row_scores(self, families: Iterable[NodeAndParents]) -> Mapping[NodeAndParents, np.ndarray | None]:
        """Return the score of each window for each family of the summary graph."""
        lagged_families = {
            (node, causes): (node, self._lags.find_lagged_parents(node, causes)) for node, causes in families
        }
        row_scores = super().compute_row_scores(lagged_families.values())
        return {family: row_scores[lagged_family] for family, lagged_family in lagged_families.items()}

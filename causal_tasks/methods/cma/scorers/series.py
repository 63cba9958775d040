"""How well a summary graph fits a series."""

from collections.abc import Iterable, Mapping

import numpy as np

from causal_tasks.data.design.series import format_lagged_name
from causal_tasks.discovery.context import Context
from causal_tasks.dscm.fitting import Fit
from causal_tasks.graphs.graph import Graph, LaggedEdge
from causal_tasks.methods.calibrated.series.decision import lags_of
from causal_tasks.methods.calibrated.series.pair_features import series_reader
from causal_tasks.methods.cma.parameters import CmaParameters
from causal_tasks.methods.cma.scorers.table import Judge, NodeAndParents
from causal_tasks.priors.constraints import Constraints


class SeriesLags:
    """The lags that each edge would have, chosen once from the data. Those of 0 form no cycle, whatever the graph."""

    def __init__(self, parameters: CmaParameters, constraints: Constraints, context: Context) -> None:
        reader, names = series_reader(parameters, constraints, context), constraints.names
        chances = np.mean([each.summary for each in reader.posteriors.values()], axis=0)
        arrows = lags_of(reader, ~constraints.forbidden & ~np.eye(len(names), dtype=bool), chances)
        self._edges = [LaggedEdge(names[a], names[b], lag) for a, b, lag in arrows]
        windows = reader.series.windows()
        used = {*names, *(format_lagged_name(edge.source, edge.lag) for edge in self._edges)}
        self.windows = windows.select([at for at, name in enumerate(windows.names) if name in used])

    def of(self, graph: Graph) -> list[LaggedEdge]:
        """The graph's edges with their lags, and each variable's own."""
        arrows = set(graph.arrows)
        return [edge for edge in self._edges if edge.source == edge.target or edge[:2] in arrows]

    def parents(self, node: str, causes: frozenset[str]) -> frozenset[str]:
        """In the windows."""
        edges = (edge for edge in self._edges if edge.target == node and edge.source in {node, *causes})
        return frozenset(format_lagged_name(edge.source, edge.lag) for edge in edges)


class SeriesJudge(Judge):
    """It fits the graph over a window, in which earlier steps are roots named like `x[t-1]`."""

    def __init__(self, lags: SeriesLags, parameters: CmaParameters, context: Context) -> None:
        super().__init__(
            lags.windows, parameters.dscm_settings(), parameters.folds, context.seed, context.services.trainer
        )
        self._lags, self._columns = lags, context.dataset.names

    def model(self, graph: Graph) -> Fit:
        edges = [(format_lagged_name(source, lag), target) for source, target, lag in self._lags.of(graph)]
        return super().model(Graph(self._lags.windows.names, edges))

    def row_scores(self, families: Iterable[NodeAndParents]) -> Mapping[NodeAndParents, np.ndarray | None]:
        in_windows = {(node, causes): (node, self._lags.parents(node, causes)) for node, causes in families}
        scores = super().row_scores(in_windows.values())
        return {family: scores[found] for family, found in in_windows.items()}

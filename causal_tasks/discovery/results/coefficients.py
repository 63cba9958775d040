"""The coefficients of a linear method's graph."""

from dataclasses import replace
from typing import Any

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import format_lagged_name
from causal_tasks.discovery.results.result import Result
from causal_tasks.graphs.graph import LaggedEdge
from causal_tasks.io.cells import escape_formula, format_csv_rows


def with_coefficients(result: Result, dataset: Dataset) -> Result:
    """Those of least squares on each node's parents, so that no penalty shrinks them. For lags, give the windows."""
    columns = dict(zip(dataset.names, (dataset.values - dataset.values.mean(axis=0)).T, strict=True))
    edges, found = result.lags or [LaggedEdge(*pair, 0) for pair in result.graph.arrows], dict[Any, float]()
    for target in result.graph.nodes:
        if into := [edge for edge in edges if edge.target == target]:
            inputs = np.column_stack([columns[format_lagged_name(edge.source, edge.lag)] for edge in into])
            spreads = np.maximum(inputs.std(axis=0), np.finfo(float).tiny)
            weights = np.linalg.lstsq(inputs / spreads, columns[target])[0] / spreads
            found |= {
                edge if result.lags else edge[:2]: float(weight) for edge, weight in zip(into, weights, strict=True)
            }
    header = [*LaggedEdge._fields[: 2 + bool(result.lags)], "coefficient"]
    rows = ([*map(escape_formula, edge[:2]), *edge[2:], weight] for edge, weight in sorted(found.items()))
    return replace(
        result,
        coefficients=found,
        files={**result.files, "coefficients.csv": format_csv_rows([header, *rows]).encode()},
    )

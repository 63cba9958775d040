"""This module estimates the coefficients of a linear method's graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import format_lagged_name
from causal_tasks.discovery.results.result import Result
from causal_tasks.graphs.graph import LaggedEdge
from causal_tasks.io.cells import escape_formula, format_csv_rows


def add_coefficients(result: Result, dataset: Dataset) -> Result:
    """Return the result with the coefficient of each edge, which it also lists in the file `coefficients.csv`.

    Each node is regressed on its parents by ordinary least squares, so that no penalty shrinks the coefficients.

    Args:
        result: The method's result.
        dataset: The data, in their own units. If the result has `lags`, these must be the windows of the series.
    """
    centred = dataset.values - dataset.values.mean(axis=0)
    columns = dict(zip(dataset.names, centred.T, strict=True))
    edges = result.lags or [LaggedEdge(source, target, 0) for source, target in result.graph.arrows]
    coefficients: dict[Any, float] = {}
    for target in result.graph.nodes:
        incoming = [edge for edge in edges if edge.target == target]
        if not incoming:
            continue
        inputs = np.column_stack([columns[format_lagged_name(edge.source, edge.lag)] for edge in incoming])
        # Scaling keeps the regression well conditioned when the parents have very different units.
        scales = np.maximum(inputs.std(axis=0), np.finfo(float).tiny)
        weights = np.linalg.lstsq(inputs / scales, columns[target])[0] / scales
        for edge, weight in zip(incoming, weights, strict=True):
            key = edge if result.lags else edge[:2]
            coefficients[key] = float(weight)
    csv_text = _format_coefficients_csv(coefficients, has_lags=bool(result.lags))
    return replace(result, coefficients=coefficients, files={**result.files, "coefficients.csv": csv_text.encode()})


def _format_coefficients_csv(coefficients: Mapping[Any, float], has_lags: bool) -> str:
    header = ["source", "target", "lag", "coefficient"] if has_lags else ["source", "target", "coefficient"]
    rows = [
        [escape_formula(source), escape_formula(target), *lag, coefficient]
        for (source, target, *lag), coefficient in sorted(coefficients.items())
    ]
    return format_csv_rows([header, *rows])

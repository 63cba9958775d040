"""This module converts the publishers' files to Bayesian networks with their parameters."""

import gzip
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from causal_tasks.data.catalogue.r_files import read_r_object
from causal_tasks.graphs.formats import bif
from causal_tasks.graphs.network import Network, Node, Regression


def convert_network(path: Path, nodes: Collection[str]) -> Network:
    """Read a compressed BIF file, or a network that the R package bnlearn saved.

    Args:
        path: The published file.
        nodes: The nodes of the built-in graph. A node of an R network that the graph lacks is a root that
            practically never varies, and is held at its likeliest level.

    Returns:
        The network over those nodes.
    """
    if path.name.endswith(".bif.gz"):
        network = bif.parse(gzip.decompress(path.read_bytes()).decode()).network
        if network is None:
            raise ValueError(f"{path} has no probability tables.")
        return network
    model = read_r_object(path)
    held_levels = {str(name): int(np.argmax(node["prob"].values)) for name, node in model.items() if name not in nodes}
    converted = {}
    for name in nodes:
        node = model[name]
        is_discrete = "prob" in node
        converted[name] = _convert_discrete(node, held_levels) if is_discrete else _convert_gaussian(node)
    return Network(nodes=converted)


def _convert_discrete(node: Mapping[str, Any], held_levels: Mapping[str, int]) -> Node:
    """Convert a discrete node. The first axis of bnlearn's table is the node's level, and the others its parents'."""
    table = node["prob"].isel(held_levels, missing_dims="ignore")
    child, *parents = table.dims
    levels = tuple(map(str, table.coords[child].values))
    rows = table.transpose(*parents, child).values.reshape(-1, len(levels))
    return Node(given=tuple(map(str, parents)), levels=levels, probabilities=rows.tolist())


def _convert_gaussian(node: Mapping[str, Any]) -> Node:
    """Convert a Gaussian node.

    bnlearn holds an intercept and then the slopes, with a column for each level of the one discrete parent.
    """
    discrete_parents = tuple(map(str, node.get("dlevels", ())))
    continuous_parents = [str(parent) for parent in node["parents"] if parent not in discrete_parents]
    columns = np.asarray(node["coefficients"]).reshape(len(continuous_parents) + 1, -1).T.tolist()
    regressions = []
    for (intercept, *slopes), sd in zip(columns, np.asarray(node["sd"]).tolist(), strict=True):
        coefficients = dict(zip(continuous_parents, slopes, strict=True))
        regressions.append(Regression(intercept=intercept, coefficients=coefficients, sd=sd))
    return Node(given=discrete_parents, regressions=tuple(regressions))

"""This module reads the columns of a data set that may have gaps."""

from dataclasses import replace

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.dscm.structure.description import Node
from causal_tasks.dscm.structure.variables import Column, build_column


def get_gaps(dataset: Dataset) -> np.ndarray | None:
    """Return the mask of a data set's gaps, or None if it has none. An imputed value counts as measured."""
    return dataset.design.gaps if "missing" in dataset.design.keys else None


def read_column(dataset: Dataset, node: Node) -> Column:
    """Return a node's column, with NaN in its gaps. Its type is read off the values that it has."""
    gaps = get_gaps(dataset)
    if gaps is None or node.name not in dataset.names:
        return build_column(dataset, node)
    position = dataset.names.index(node.name)
    alone = dataset.select([position])
    return build_column(replace(alone, values=np.where(gaps[:, [position]], np.nan, alone.values)), node)

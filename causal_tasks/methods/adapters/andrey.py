"""Calling the andrey package: its settings, and conversions to and from its types."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import andrey
import numpy as np

from causal_tasks.graphs.algorithms.fci_rules import from_endpoints
from causal_tasks.graphs.graph import Graph
from causal_tasks.priors.constraints import Constraints

# causal-learn's codes for its none, tail, arrow and circle.
_ENDPOINTS = np.array([0, -1, 1, 2])


@contextmanager
def fix_andrey_settings() -> Iterator[None]:
    """Keep it on one CPU core, whatever its environment variables say. By default it takes any GPU that it sees."""
    with andrey.config(backend="numpy", num_workers=1, tie_break="rank"):
        yield


def knowledge_of(constraints: Constraints) -> "andrey.Knowledge | None":
    """Over column numbers; None if there are no constraints."""
    required, forbidden = (np.argwhere(each).tolist() for each in (constraints.required, constraints.forbidden))
    return andrey.Knowledge(required=required, forbidden=forbidden) if constraints else None


def graph_of(names: Sequence[str], structure: "andrey.GraphStructure") -> Graph:
    """Its graph, under our names."""
    return from_endpoints(names, _ENDPOINTS[structure.to_numpy()])

"""This module fixes the settings of the andrey package, and converts to and from its public types."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import andrey
import numpy as np

from causal_tasks.graphs.algorithms.fci_rules import convert_endpoint_matrix
from causal_tasks.graphs.graph import Graph
from causal_tasks.priors.constraints import Constraints

# Andrey's codes for no mark, a tail, an arrowhead and a circle are the positions of causal-learn's in this array.
_ENDPOINTS = np.array([0, -1, 1, 2])


@contextmanager
def fix_andrey_settings() -> Iterator[None]:
    """Keep Andrey on one CPU core, whatever its environment variables say. By default it takes any GPU that it sees."""
    with andrey.config(backend="numpy", num_workers=1, tie_break="rank"):
        yield


def make_andrey_knowledge(constraints: Constraints) -> "andrey.Knowledge | None":
    """Return the constraints as Andrey's background knowledge over column numbers, or None if there are none."""
    if not constraints:
        return None
    return andrey.Knowledge(required=constraints.required_arrows, forbidden=constraints.forbidden_arrows)


def convert_andrey_graph(names: Sequence[str], structure: "andrey.GraphStructure") -> Graph:
    """Return Andrey's graph as one of ours, with these names for its columns."""
    return convert_endpoint_matrix(names, _ENDPOINTS[structure.to_numpy()])

"""These functions run causal-learn's PC and ours on the same data, and compare their skeletons."""

from typing import NamedTuple

import numpy as np

from benchmarks.measuring import time_call
from causal_tasks import Dataset, discover

ALPHA = 0.05


class Comparison(NamedTuple):
    """A `Comparison` holds the CPU seconds of both programs, and whether they found the same skeleton."""

    our_seconds: float
    peer_seconds: float
    has_same_skeleton: bool


def compare_whole_runs(dataset: Dataset, test: str) -> Comparison:
    """Run both programs to the end with one independence test."""
    from causallearn.search.ConstraintBased.PC import pc

    result, our_seconds = time_call(discover, dataset.to_frame(), "pc", test=test, alpha=ALPHA)
    peer_result, peer_seconds = time_call(pc, np.array(dataset.values), ALPHA, test, stable=True, show_progress=False)
    names = dataset.names
    our_skeleton = {frozenset((a, b)) for a, b, _ in result.graph.edges}
    peer_skeleton = {frozenset((names[a], names[b])) for a, b in np.argwhere(peer_result.G.graph)}
    return Comparison(our_seconds, peer_seconds, our_skeleton == peer_skeleton)

"""This is the only module that may import the parts of andrey-core that lie below its public API.

Those parts can change in any release, so this is the one place to check after an upgrade. Other modules import only
`andrey` itself. Importing this module loads andrey.
"""

from collections.abc import Sequence
from typing import Protocol

import andrey
import numpy as np
from andrey.core.knowledge import mpdag, resolve
from andrey.core.orient import to_structure
from andrey.core.score import BICScore
from andrey.search._parallel_ges import run_ges
from andrey.search.ges import _reform_cpdag, required_dag


class AndreyScore(Protocol):
    """An `AndreyScore` is a local score as andrey's GES takes it. It is a deviance, so lower is better."""

    def score(self, node: int, parents: Sequence[int]) -> float:
        """Return the deviance of a node given its parents."""

    def score_many(self, node: int, parent_sets: Sequence[Sequence[int]]) -> Sequence[float] | np.ndarray:
        """Return the deviance of a node given each of several sets of parents."""


def make_andrey_bic(values: np.ndarray, penalty: float) -> AndreyScore:
    """Return andrey's own linear Gaussian BIC of some rows, at a multiple of BIC's penalty.

    Raises:
        ValueError: The columns are linearly dependent.
    """
    return BICScore(values, lambda_value=penalty)


def run_andrey_ges(score: AndreyScore, size: int, knowledge: "andrey.Knowledge | None") -> "andrey.GraphStructure":
    """Run andrey's GES on any score, in this process, and return the equivalence class that it finds.

    Args:
        score: The score to minimise.
        size: The number of columns.
        knowledge: The required and forbidden edges, if there are any. The search starts from the required ones.
    """
    resolved = None if knowledge is None else resolve(knowledge, size, None, method="ges")
    start = _reform_cpdag(required_dag(resolved)) if resolved else np.zeros((size, size), np.int8)
    adjacency = run_ges(start, score, size, None, workers=1, ranks=list(range(size)), constraints=resolved)
    if resolved:
        adjacency = mpdag(adjacency, resolved)
    return to_structure(adjacency, kind="cpdag")

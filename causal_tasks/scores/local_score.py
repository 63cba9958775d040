"""This module defines the interface between the scores and the searches."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from causal_tasks.scores.column_sets import iterate_columns, make_mask

# A column is a strong, or at least a weak, candidate for a further parent if its chi-squared is above these.
STRONG_CHI_SQUARED = 7.0
WEAK_CHI_SQUARED = 3.0


class LinearGaussian(NamedTuple):
    """A `LinearGaussian` describes a linear Gaussian score so that a compiled search can compute it by itself.

    A node with k parents scores `weight * (-rows / 2 * log(residual variance) - price * k)`.

    Args:
        covariance: The covariance matrix of the columns.
        rows: The number of rows behind that matrix.
        price: The cost of one parent, in nats.
        weight: The factor on the whole score.
        has_aicc_factor: Whether the price is multiplied by AICc's factor, `rows / (rows - k - 2)`.
        strong_threshold: The squared partial correlation above which a column is a strong candidate.
        weak_threshold: The squared partial correlation above which a column is at least a weak candidate.
    """

    covariance: np.ndarray
    rows: float
    price: float
    weight: float
    has_aicc_factor: bool
    strong_threshold: float
    weak_threshold: float


class LocalScore(ABC):
    """A `LocalScore` says how well a set of parents explains a node. The score of a DAG is the sum over its nodes.

    A node together with a set of parents is a family. Nodes are column numbers, and sets of parents are bit masks (see
    `column_sets`). Scores are in nats, up to a constant for each node, and higher is better. An answer must depend on
    the family alone, and never on what was asked before, because searches share a score and remember its answers.

    A subclass sets `columns`, and implements `score_family` and `find_candidates`.

    Attributes:
        columns: The number of nodes.
    """

    columns: int

    @abstractmethod
    def score_family(self, node: int, parents: int) -> float:
        """Return the score of a node given a bit mask of parents."""

    @abstractmethod
    def find_candidates(self, node: int, parents: int, include_weak: bool = False) -> list[int]:
        """Return the columns that seem worth adding to a node's parents, best first.

        Args:
            node: The node, which is never a candidate.
            parents: The bit mask of its parents, which are never candidates either.
            include_weak: Whether to list the weak candidates too. They follow the strong ones.
        """

    def get_linear_gaussian(self) -> LinearGaussian | None:
        """Return the same score, up to a constant for each node, in linear Gaussian form. Return None if it has none.

        A compiled search is much faster with this form, since it then never calls back into Python.
        """
        return None

    def __call__(self, node: int, parents: Iterable[int]) -> float:
        """Return the score of a node whose parents are listed, as other libraries' searches give them."""
        return self.score_family(node, make_mask(parents))


def rank_candidates(strengths: np.ndarray, node: int, parents: int) -> list[list[int]]:
    """Return the two answers of `find_candidates`: the strong candidates, and the strong and weak ones together.

    Args:
        strengths: Each column's chi-squared as a further parent. The entries of the family are overwritten.
        node: The node whose candidates are ranked.
        parents: The bit mask of its parents.
    """
    strengths[[node, *iterate_columns(parents)]] = 0
    candidates = np.flatnonzero(strengths > WEAK_CHI_SQUARED)
    ranking = candidates[np.argsort(-strengths[candidates], kind="stable")].tolist()
    return [ranking[: np.count_nonzero(strengths > STRONG_CHI_SQUARED)], ranking]

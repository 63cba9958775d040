"""This module turns a table of scores into mean ranks, wins, and the groups of methods that are not told apart."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from causal_tasks.errors import InputError, count_shown, quote_names
from dashboards.statistics.across_datasets import rank_tests
from dashboards.statistics.differences import SIGNIFICANCE_LEVEL, Difference, apply_holm_correction
from dashboards.statistics.ranking import RANKED_DECIMALS

PairTest = Literal["wilcoxon", "nemenyi"]
# The pairs grow with the square of the methods, so only this many of the best are set against each other.
MAX_PAIRED_METHODS = 80


class Tally(NamedTuple):
    """A `Tally` counts the times that a method scored better than another, the same, and worse."""

    wins: int
    ties: int
    losses: int

    @property
    def win_rate(self) -> float:
        """This is the share of wins, in which a tie counts as half a win."""
        return (self.wins + self.ties / 2) / (self.wins + self.ties + self.losses)


class MethodRank(NamedTuple):
    """A `MethodRank` holds a method's mean rank, its tally against all others, and the data sets that it scored on."""

    mean_rank: float
    tally: Tally
    scored_count: int


class PairResult(NamedTuple):
    """A `PairResult` compares one method with another.

    Attributes:
        tally: The data sets on which the first method wins, ties and loses.
        verdict: 1 if the first is significantly better, -1 if it is significantly worse, and otherwise 0.
        p: The p-value of Wilcoxon's test, if that test was chosen.
        adjusted_p: That p-value after Holm's correction for all pairs.
    """

    tally: Tally
    verdict: int = 0
    p: float | None = None
    adjusted_p: float | None = None

    def reverse(self) -> "PairResult":
        """Return the same result, as the second method sees it."""
        wins, ties, losses = self.tally
        return self._replace(tally=Tally(losses, ties, wins), verdict=-self.verdict)


@dataclass(frozen=True)
class Comparison:
    """A `Comparison` ranks several methods over several data sets.

    Attributes:
        ranks: Each method's result by its name, best first. The best rank is 1.
        pairs: The result of each ordered pair of `paired_methods`.
        dataset_count: The number of data sets.
        test: The test of the pairs, or None if nothing was tested.
        friedman_p: The p-value of Friedman's test, or None if there is no test or there are only two methods.
        critical_difference: Nemenyi's critical difference, if that test was chosen.
        required_datasets: With fewer data sets than this, the test could not tell any two methods apart.
    """

    ranks: Mapping[str, MethodRank]
    pairs: Mapping[tuple[str, str], PairResult]
    dataset_count: int
    test: PairTest | None
    friedman_p: float | None = None
    critical_difference: float | None = None
    required_datasets: int = 0

    @property
    def paired_methods(self) -> list[str]:
        """These are the methods that `pairs` covers, best first. They are all of them, unless there are very many."""
        return _select_paired(list(self.ranks))

    @property
    def can_detect(self) -> bool:
        """This is true if the pairs were tested, on enough data sets for some difference to be significant."""
        return self.test is not None and self.dataset_count >= self.required_datasets

    def find_groups(self) -> list[list[str]]:
        """Return the longest runs of adjacent methods in which no two are told apart. They may overlap.

        There are none unless `can_detect` is true, since a group would suggest that a test found no difference.
        """
        if not self.can_detect:
            return []
        methods = self.paired_methods
        groups = []
        end = 0
        for start in range(len(methods)):
            previous_end = end
            while end < len(methods) and not any(self.pairs[each, methods[end]].verdict for each in methods[start:end]):
                end += 1
            if end > previous_end and end - start > 1:
                groups.append(methods[start:end])
        return groups


def compare_methods(scores: pd.DataFrame, sign: int = 1, test: PairTest | None = "wilcoxon") -> Comparison:
    """Rank the methods on each data set, count their wins, and test which of them differ at the 5% level.

    No pair is told apart unless Friedman's test finds that the methods differ at all.

    Args:
        scores: A row for each data set and a column for each method. A missing score is worse than any other, and
            ties with another missing one. A row without any score is left out.
        sign: 1 if higher scores are better, and -1 if lower ones are.
        test: `wilcoxon` tests each pair on its own two columns, with Holm's correction. `nemenyi` compares the mean
            ranks, so its verdict on a pair depends on the other methods. Both need independent rows. None tests
            nothing.

    Raises:
        InputError: If there are fewer than two methods or no scores, a name is repeated, or an option is unknown.
    """
    scores = scores.astype(float).dropna(how="all").rename(columns=str)
    _check_input(scores, sign, test)
    signed_scores = (sign * scores).fillna(-math.inf)
    rank_matrix = rankdata(-signed_scores.round(RANKED_DECIMALS), axis=1)
    ranks = _summarise_ranks(signed_scores, rank_matrix)
    name_pairs = list(combinations(_select_paired(list(ranks)), 2))
    columns = {method: signed_scores[method].to_numpy() for method in ranks}
    gaps = [_subtract(columns[first], columns[second]) for first, second in name_pairs]
    results = [PairResult(Tally(int((gap > 0).sum()), int((gap == 0).sum()), int((gap < 0).sum()))) for gap in gaps]

    critical_difference = None
    required_datasets = 0
    if test == "wilcoxon":
        required_datasets = rank_tests.count_datasets_for_signed_ranks(len(ranks))
        results = _test_signed_ranks(results, gaps, family_size=math.comb(len(ranks), 2))
    elif test == "nemenyi":
        required_datasets = rank_tests.count_datasets_for_nemenyi(len(ranks))
        critical_difference = rank_tests.compute_critical_difference(len(ranks), len(scores))
        results = [
            result._replace(verdict=int(ranks[second].mean_rank - ranks[first].mean_rank > critical_difference))
            for result, (first, second) in zip(results, name_pairs, strict=True)
        ]
    friedman_p = rank_tests.compute_friedman_p(rank_matrix) if test else None
    if friedman_p is not None and friedman_p >= SIGNIFICANCE_LEVEL:
        results = [result._replace(verdict=0) for result in results]

    pairs = dict(zip(name_pairs, results, strict=True))
    pairs |= {(second, first): result.reverse() for (first, second), result in pairs.items()}
    return Comparison(ranks, pairs, len(scores), test, friedman_p, critical_difference, required_datasets)


def _check_input(scores: pd.DataFrame, sign: int, test: PairTest | None) -> None:
    if sign not in (1, -1):
        raise InputError(f"The sign must be 1 if higher scores are better, or -1 if lower ones are, got {sign!r}.")
    if test is not None and test not in get_args(PairTest):
        raise InputError(f"The test must be one of {quote_names(get_args(PairTest))} or None, got {test!r}.")
    if scores.shape[1] < 2 or scores.empty:
        raise InputError("A comparison needs a column for each of at least two methods, and a row with a score.")
    if scores.columns.has_duplicates:
        repeated = quote_names(scores.columns[scores.columns.duplicated()].unique())
        raise InputError(f"Several columns are called {repeated}. Give each method a name of its own.")


def _select_paired(methods: list[str]) -> list[str]:
    return methods[: count_shown(len(methods), MAX_PAIRED_METHODS)]


def _summarise_ranks(signed_scores: pd.DataFrame, rank_matrix: np.ndarray) -> dict[str, MethodRank]:
    """Return each method's `MethodRank`, best first. Methods with equal mean ranks keep their order."""
    dataset_count, method_count = rank_matrix.shape
    losses = (rankdata(rank_matrix, "min", axis=1) - 1).sum(axis=0)
    wins = (method_count - rankdata(rank_matrix, "max", axis=1)).sum(axis=0)
    ties = dataset_count * (method_count - 1) - wins - losses
    scored_counts = (signed_scores > -math.inf).sum().to_numpy()
    mean_ranks = rank_matrix.mean(axis=0)
    ranks = {}
    for column in np.argsort(mean_ranks, kind="stable"):
        tally = Tally(int(wins[column]), int(ties[column]), int(losses[column]))
        ranks[signed_scores.columns[column]] = MethodRank(float(mean_ranks[column]), tally, int(scored_counts[column]))
    return ranks


def _subtract(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the differences without rounding errors. Two missing scores, which are both infinite, differ by 0."""
    return np.subtract(first, second, out=np.zeros(len(first)), where=first != second).round(RANKED_DECIMALS)


def _test_signed_ranks(results: Sequence[PairResult], gaps: Sequence[np.ndarray], family_size: int) -> list[PairResult]:
    """Return the results with the p-values and verdicts of Wilcoxon's test, corrected for `family_size` pairs."""
    differences = []
    for gap in gaps:
        nonzero = gap[gap != 0]
        signed_rank_sum = float(np.sign(nonzero) @ rankdata(np.abs(nonzero)))
        differences.append(Difference(signed_rank_sum, len(gap), None, p=rank_tests.compute_signed_rank_p(gap)))
    corrected = filter(None, apply_holm_correction(differences, family_size))
    return [
        PairResult(result.tally, difference.sign, difference.p, difference.adjusted_p)
        for result, difference in zip(results, corrected, strict=True)
    ]

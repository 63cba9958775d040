"""This module repeats a test over multiple imputations, where a test on the complete rows may be biased."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.gaps import find_informative_gaps

_IMPUTATIONS = 10
# No other imputation could outweigh a log p-value below this.
_DECISIVE_LOG_P = -60.0
# Imputations that agree exactly would otherwise cause a division by zero.
_MIN_VARIANCE_INCREASE = 1e-6


class ImputedTables:
    """`ImputedTables` holds copies of a table in which the gaps are drawn at random. They are made when first needed.

    If other columns decide which values are missing, then keeping the complete rows conditions on those columns. That
    can make a dependence, but does not hide one (Tu et al., 2019). So only a dependence needs confirming.

    Args:
        dataset: A table, with or without gaps.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._is_informative = find_informative_gaps(dataset)

    def are_needed(self, columns: Iterable[int]) -> bool:
        """Return whether other columns decide the gaps in any of these columns."""
        return bool(self._is_informative[list(columns)].any())

    @cached_property
    def tables(self) -> list[Dataset]:
        """These are the imputed copies, which have no gaps."""
        # This import loads scikit-learn, which most tables do not need.
        from causal_tasks.data.preprocessing.imputation import draw_imputations

        design = replace(self._dataset.design, gaps=None, imputed=None)
        imputations = draw_imputations(self._dataset, _IMPUTATIONS, seed=0)
        return [replace(self._dataset, values=values, design=design) for values in imputations]

    def pool(self, test: Callable[[int], float]) -> float:
        """Return the pooled log p-value of a test, which takes the number of a copy and gives its log p-value."""
        first_log_p = test(0)
        if first_log_p < _DECISIVE_LOG_P:
            return first_log_p
        return pool_log_p_values([first_log_p, *map(test, range(1, _IMPUTATIONS))])


def pool_log_p_values(log_p_values: Sequence[float]) -> float:
    """Pool one test over imputations by the rule D2 (Li, Meng, Raghunathan and Rubin, 1991), on its normal scores."""
    scores = -special.ndtri_exp(np.array(log_p_values) - math.log(2))
    count = len(scores)
    variance_increase = max((1 + 1 / count) * scores.var(ddof=1), _MIN_VARIANCE_INCREASE)
    statistic = (np.mean(scores**2) - (count + 1) / (count - 1) * variance_increase) / (1 + variance_increase)
    freedom = (count - 1) * (1 + 1 / variance_increase) ** 2
    p_value = special.fdtrc(1, freedom, max(statistic, 0))
    return math.log(p_value) if p_value else max(log_p_values)


def draw_informative_gaps(dataset: Dataset) -> Dataset:
    """Return the table with one draw in the gaps that other columns decide. Its other gaps stay."""
    is_informative = find_informative_gaps(dataset)
    if dataset.design.gaps is None or not is_informative.any():
        return dataset
    # This import loads scikit-learn, which most tables do not need.
    from causal_tasks.data.preprocessing.imputation import draw_imputations

    (values,) = draw_imputations(dataset, 1, seed=0)
    gaps = dataset.design.gaps & ~is_informative
    design = replace(dataset.design, gaps=gaps if gaps.any() else None, imputed=None)
    return replace(dataset, values=values, design=design)

"""This module chooses the curves, steps and products of the covariates that are adjusted for.

A term is kept if it helps to predict the cause or the outcome. With this double selection (Belloni, Chernozhukov and
Hansen, 2014), what is missed biases an effect only by the product of the two models' errors.
"""

import math
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import standardise
from causal_tasks.effects.estimators.sample import Sample, stack_columns
from causal_tasks.effects.estimators.terms.candidates import Candidate, CandidateProposer, Proposals, evaluate_candidate
from causal_tasks.effects.estimators.terms.selection import (
    TINY,
    compute_threshold,
    orthonormalise,
    project_out,
    select_terms,
)

# At this rate, the curves that are included without a test cost at most 2.5% of an interval's width.
_ROWS_PER_CURVE = 20
_MAX_CURVES = 100
# A column that is constant within clusters has only one value for each, so it needs many clusters for a curve.
_MIN_CLUSTERS_FOR_CURVES = 100
# A rare event is worth at most this many rows.
_ROWS_PER_EVENT = 3
_MAX_SEARCHED_ROWS = 10_000

# The strict search explains both the cause and the outcome.
_ROWS_PER_SELECTED_TERM = 10
_MAX_SELECTED_TERMS = 80
_FALSE_ALARM_RATE = 0.1
_STRICT_ROUNDS = 6
_TERMS_PER_ROUND = 4
# Indexes and trees are fitted to their targets, and so explain some of the noise. These raise their thresholds.
_INDEX_PENALTY = 4
_RULE_PENALTY = 1.7

# The lenient search follows if the strict one adds this much to twice the log-likelihood of the cause.
_MIN_GAIN_FOR_LENIENT_SEARCH = 50
_ROWS_PER_LENIENT_TERM = 12
_LENIENT_ROUNDS = 2
_LENIENT_THRESHOLD = 3.0


class CovariateTerms(NamedTuple):
    """`CovariateTerms` holds three matrices, each with a column for each term.

    Args:
        curves: The terms that are included without a test.
        selected: The terms that clearly help to predict the cause or the outcome.
        lenient: Further terms that only seem to predict the cause, which are sought if the selected ones matter much.
            The outcome has no part in choosing them, so a needless one costs some precision and makes no bias.
    """

    curves: np.ndarray
    selected: np.ndarray
    lenient: np.ndarray


def count_effective_rows(sample: Sample) -> float:
    """Return the number of rows that a model can draw on. A rare outcome or a rare level of the cause lowers it."""
    spare_rows = sample.rows - sample.fixed_terms.count - sample.covariate_matrix.shape[1]
    events = min(_count_events(sample.cause), _count_events(sample.outcome))
    return float(max(min(spare_rows, _ROWS_PER_EVENT * events), 0))


def _count_events(column: np.ndarray) -> int:
    """Count the rows that do not have the column's most common value."""
    _, counts = np.unique(column, return_counts=True)
    return int(len(column) - counts.max())


def find_covariate_terms(sample: Sample) -> CovariateTerms:
    """Return the terms to adjust for, beside the covariates themselves."""
    covariates = sample.covariate_matrix[:, _find_curvable_covariates(sample)]
    if not covariates.size:
        no_terms = np.empty((sample.rows, 0))
        return CovariateTerms(no_terms, no_terms, no_terms)
    effective_rows = count_effective_rows(sample)
    search = _TermSearch(sample, covariates, max_curves=int(min(effective_rows / _ROWS_PER_CURVE, _MAX_CURVES)))
    max_selected = int(min(sample.rows / _ROWS_PER_SELECTED_TERM, _MAX_SELECTED_TERMS))
    selected = search.add_terms(max_selected, is_lenient=False)
    lenient = []
    if selected and search.measure_gain() > _MIN_GAIN_FOR_LENIENT_SEARCH:
        max_lenient = int(min(effective_rows / _ROWS_PER_LENIENT_TERM, _MAX_SELECTED_TERMS))
        lenient = search.add_terms(max_lenient, is_lenient=True)
    return CovariateTerms(search.curves, stack_columns(sample.rows, selected), stack_columns(sample.rows, lenient))


def _find_curvable_covariates(sample: Sample) -> np.ndarray:
    """Return a mask of the covariates that vary. Among few clusters, a covariate must vary within them."""
    covariates = sample.covariate_matrix
    clusters = sample.clusters
    is_curvable = np.ptp(covariates, axis=0) > 0
    if clusters is not None and clusters.max() < _MIN_CLUSTERS_FOR_CURVES:
        _, first_rows = np.unique(clusters, return_index=True)
        is_curvable &= (covariates != covariates[first_rows][clusters]).any(axis=0)
    return np.asarray(is_curvable)


class _TermSearch:
    """A `_TermSearch` adds terms in rounds. Each round builds on the terms and residuals before it, as MARS does.

    Args:
        sample: The rows.
        covariates: The standardised covariates from which terms are made.
        max_curves: The largest number of `curves` to include without a test. The covariates share it equally.
    """

    def __init__(self, sample: Sample, covariates: np.ndarray, max_curves: int) -> None:
        self._sample = sample
        self._searched_rows = np.arange(0, sample.rows, math.ceil(sample.rows / _MAX_SEARCHED_ROWS))
        self._proposer = CandidateProposer(covariates, self._searched_rows)
        curve_lists = [curves for curves in self._proposer.curves if curves]
        per_covariate = max_curves // max(len(curve_lists), 1)
        self.curves = stack_columns(sample.rows, [curve for curves in curve_lists for curve in curves[:per_covariate]])
        self._initial_terms = np.column_stack([sample.covariate_matrix, self.curves])
        self._selected: list[np.ndarray] = []
        self._cause = sample.fixed_terms.remove(sample.encode_cause(sample.cause))
        self._outcome = sample.fixed_terms.remove(sample.outcome)

    def add_terms(self, max_terms: int, is_lenient: bool) -> list[np.ndarray]:
        """Add up to `max_terms` terms and return them. A lenient search explains only the cause."""
        rounds = _LENIENT_ROUNDS if is_lenient else _STRICT_ROUNDS
        max_per_round = max_terms // _LENIENT_ROUNDS if is_lenient else _TERMS_PER_ROUND
        added: list[np.ndarray] = []
        for _ in range(rounds):
            new_terms = self._run_round(min(max_terms - len(added), max_per_round), is_lenient)
            if not new_terms:
                break
            added += new_terms
            self._selected += new_terms
        return added

    def measure_gain(self) -> float:
        """Return twice the log-likelihood that the selected terms add to the model of the cause."""
        before = self._sum_squared_residuals(self._initial_terms)
        after = self._sum_squared_residuals(np.column_stack([self._initial_terms, *self._selected]))
        return float(self._sample.rows * np.log(before / max(after, TINY)))

    def _sum_squared_residuals(self, terms: np.ndarray) -> float:
        basis = orthonormalise(self._sample.fixed_terms.remove(terms))
        return float((project_out(basis, self._cause) ** 2).sum())

    def _run_round(self, max_terms: int, is_lenient: bool) -> list[np.ndarray]:
        """Propose candidates, and return those that are selected as standardised columns."""
        if max_terms <= 0:
            return []
        sample = self._sample
        rows = self._searched_rows
        terms = sample.fixed_terms.remove(np.column_stack([self._initial_terms, *self._selected]))
        basis = orthonormalise(terms)
        targets = self._cause if is_lenient else self._make_targets(basis)
        residuals = project_out(basis, targets)
        proposals = self._proposer.propose(targets, residuals, self._selected)
        candidates = [*proposals.index_curves, *proposals.rules, *proposals.smooth]
        if not candidates:
            return []
        thresholds = self._compute_thresholds(proposals, is_lenient)
        searched_basis = orthonormalise(np.column_stack([np.ones(len(rows)), terms[rows]]))
        chosen = select_terms(searched_basis, residuals[rows], self._evaluate(candidates), thresholds, max_terms)
        all_rows = np.arange(sample.rows)
        return [standardise(evaluate_candidate(candidates[position], all_rows)) for position in chosen]

    def _compute_thresholds(self, proposals: Proposals, is_lenient: bool) -> np.ndarray:
        """Return the squared t statistic that each candidate needs."""
        sample = self._sample
        first_rule = len(proposals.index_curves)
        first_smooth = first_rule + len(proposals.rules)
        count = first_smooth + len(proposals.smooth)
        thresholds = np.full(count, _LENIENT_THRESHOLD if is_lenient else compute_threshold(count, _FALSE_ALARM_RATE))
        thresholds[:first_rule] += _INDEX_PENALTY * self._proposer.linear_basis.shape[1]
        if not is_lenient:
            thresholds[first_rule:first_smooth] += _RULE_PENALTY * math.log(sample.covariate_matrix.size)
            thresholds *= 1 + sample.serial_lags / 2
        return thresholds

    def _make_targets(self, basis: np.ndarray) -> np.ndarray:
        """Return the cause, and the outcome without the cause's effect, which would otherwise count as noise."""
        slopes = np.linalg.lstsq(project_out(basis, self._cause), self._outcome)[0]
        return np.column_stack([self._cause, self._outcome - self._cause @ slopes])

    def _evaluate(self, candidates: list[Candidate]) -> np.ndarray:
        """Return a standardised column for each candidate, in the searched rows."""
        columns = [evaluate_candidate(candidate, self._searched_rows) for candidate in candidates]
        values = standardise(np.column_stack(columns))
        if self._sample.fixed_blocks and len(self._searched_rows) == self._sample.rows:
            return self._sample.fixed_terms.remove(values)
        return values

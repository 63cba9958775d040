"""This module tests a graph's claims, and finds the independences that the rows reject."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import networkx as nx
import numpy as np
import pandas as pd

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import format_lagged_name
from causal_tasks.graphs.algorithms.separation import build_representative_dag
from causal_tasks.graphs.algorithms.undirected import (
    find_undirected_neighbours,
    is_equivalence_class,
    list_subsets,
)
from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED, Graph
from causal_tasks.independence.graph_claims.claims import Claim, make_unlagged_claim
from causal_tasks.independence.graph_claims.encoder import ColumnPair
from causal_tasks.independence.graph_claims.residual_test import Dependence, ResidualTest
from causal_tasks.independence.graph_claims.screening import Screen
from causal_tasks.runtime.progress import Progress

TEST_COLUMNS = ["x", "y", "given", "p_value", "adjusted_p_value", "effect_size", "rows", "lag"]
_MAX_RETESTED_VIOLATIONS = 15
_MAX_PARENT_SETS = 64
# Fewer independences than this are all tested in full, since screening them would save little.
_MIN_SCREENED_CLAIMS = 200
# In a report of progress, a regression counts as this many of the tests that share it.
_STEPS_PER_REGRESSION = 10


def find_violations(tests: pd.DataFrame, alpha: float, cleared_count: int = 0) -> pd.DataFrame:
    """Return the tests that Holm's method rejects, with each pair once.

    Args:
        tests: The tests, sorted by p-value.
        alpha: The largest accepted probability that any true independence is rejected.
        cleared_count: The number of further tests, whose p-values are known to be too large for rejection.
    """
    adjusted_p_values = _adjust_by_holm(tests.p_value.to_numpy(), cleared_count)
    rejected = tests.assign(adjusted_p_value=adjusted_p_values)[adjusted_p_values < alpha]
    return rejected.drop_duplicates(["x", "y"])


def _adjust_by_holm(sorted_p_values: np.ndarray, cleared_count: int = 0) -> np.ndarray:
    multipliers = cleared_count + np.arange(len(sorted_p_values), 0, -1)
    return np.asarray(np.minimum(np.maximum.accumulate(sorted_p_values * multipliers), 1))


def may_hide_colliders(graph: Graph) -> bool:
    """Return whether the graph is partly directed but no equivalence class, so that `---` may be part of a collider."""
    is_partly_directed = all(edge.mark in (DIRECTED, UNDIRECTED) for edge in graph.edges)
    return is_partly_directed and not is_equivalence_class(graph)


class ClaimTester:
    """A `ClaimTester` tests claims on one table. Its tests come as a frame of `TEST_COLUMNS`, sorted by p-value.

    Args:
        dataset: The table, or the windows of a series.
        is_serial: Whether the rows follow each other in time.
    """

    def __init__(self, dataset: Dataset, is_serial: bool) -> None:
        self._can_screen = not is_serial and dataset.design.groups is None
        self._test = ResidualTest(dataset, is_serial)
        self._screen = Screen(self._test.encoder)
        self._positions = {name: position for position, name in enumerate(dataset.names)}
        self._results: dict[tuple[str, ...], dict[ColumnPair, Dependence | None]] = defaultdict(dict)
        self._limits: dict[Claim, float] = {}

    def find_suspects(self, claims: Sequence[Claim], alpha: float, progress: Progress) -> Sequence[Claim]:
        """Return the independences that need the full test, because Holm's method might reject them.

        If that method spares a claim when all p-values are at their lower limits, it also spares it at their values.
        """
        if not self._can_screen or len(claims) < _MIN_SCREENED_CLAIMS:
            return claims
        positions = self._positions
        groups = _group_by_conditions([claim for claim in claims if claim not in self._limits])
        for number, (given, sharing_claims) in enumerate(groups.items(), start=1):
            pairs = [self._locate_ends(claim) for claim in sharing_claims]
            limits = self._screen.limit_p_values(pairs, [positions[name] for name in given])
            self._limits.update(zip(sharing_claims, limits, strict=True))
            progress("Screening independences", number / len(groups))
        ordered = sorted(claims, key=self._limits.__getitem__)
        adjusted_limits = _adjust_by_holm(np.array([self._limits[claim] for claim in ordered]))
        return ordered[: np.count_nonzero(adjusted_limits < alpha)]

    def test_claims(self, claims: Sequence[Claim], work: str, progress: Progress) -> pd.DataFrame:
        """Test each claim that has enough rows. The adjusted p-values are left empty.

        Args:
            claims: The claims. One that was tested before is not tested again.
            work: The description under which progress is reported.
            progress: The function to which it is reported.
        """
        groups = _group_by_conditions(claims)
        results = []
        total_steps = len(claims) + _STEPS_PER_REGRESSION * len(groups)
        steps = 0
        for given, sharing_claims in groups.items():
            steps += _STEPS_PER_REGRESSION
            for (x, y, lag, _), dependence in self._test_together(sharing_claims, given):
                steps += 1
                progress(work, steps / total_steps)
                if dependence is not None:
                    p_value = math.exp(dependence.log_p)
                    row = (x, y, given, p_value, math.nan, dependence.effect_size, dependence.rows, lag)
                    # The logarithm still orders p-values that are too small for a float.
                    results.append((dependence.log_p, row))
        rows = [row for _, row in sorted(results)]
        return pd.DataFrame(rows, columns=TEST_COLUMNS).astype({"p_value": float})

    def _test_together(
        self, claims: Sequence[Claim], given: tuple[str, ...]
    ) -> Iterator[tuple[Claim, Dependence | None]]:
        """Yield each of some claims that have the same conditions, with its result."""
        positions = self._positions
        known = self._results[given]
        waiting_claims = defaultdict(list)
        for claim in claims:
            pair = self._locate_ends(claim)
            if pair in known:
                yield claim, known[pair]
            else:
                waiting_claims[pair].append(claim)
        for pair, dependence in self._test.test_pairs(list(waiting_claims), [positions[name] for name in given]):
            known[pair] = dependence
            for claim in waiting_claims[pair]:
                yield claim, dependence

    def _locate_ends(self, claim: Claim) -> ColumnPair:
        return self._positions[format_lagged_name(claim.x, claim.lag)], self._positions[claim.y]

    def retest_under_other_directions(
        self, graph: Graph, tests: pd.DataFrame, alpha: float, progress: Progress
    ) -> pd.DataFrame:
        """Retest doubtful pairs with each choice of parents along undirected edges, and keep the largest p-value."""
        doubtful = tests[tests.p_value < alpha]
        claims = []
        for x, y, given in zip(doubtful.x, doubtful.y, doubtful.given, strict=True):
            neighbours = {*find_undirected_neighbours(graph, x), *find_undirected_neighbours(graph, y)}
            parents = {parent for parent, child in graph.arrows if child in (x, y) and parent in self._positions}
            certain = (set(given) - neighbours) | parents
            optional = sorted(neighbours.intersection(self._positions) - certain)
            for subset in islice(list_subsets(optional), _MAX_PARENT_SETS):
                conditions = {*certain, *subset}
                if conditions != set(given):
                    claims.append(make_unlagged_claim(x, y, sorted(conditions)))
        return self._keep_largest_p_values(tests, claims, progress)

    def retest_indirect_violations(
        self, graph: Graph, tests: pd.DataFrame, violations: pd.DataFrame, progress: Progress
    ) -> pd.DataFrame:
        """Retest the worst violations, in case they only follow from another one, and keep the largest p-value.

        One missing edge also makes its ends' neighbours dependent, but no longer once its other end is given. So each
        violation is tested again given each end of a violation that it touches, where the graph still implies that.
        """
        dag = build_representative_dag(graph)
        worst = violations.head(_MAX_RETESTED_VIOLATIONS)
        pairs = [{x, y} for x, y in zip(worst.x, worst.y, strict=True)]
        claims = []
        for x, y, given in zip(worst.x, worst.y, worst.given, strict=True):
            touching_ends = {end for pair in pairs if pair & {x, y} for end in pair}
            for end in sorted(touching_ends - {x, y, *given}):
                conditions = {*given, end}
                if nx.is_d_separator(dag, x, y, conditions):
                    claims.append(make_unlagged_claim(x, y, sorted(conditions)))
        return self._keep_largest_p_values(tests, claims, progress)

    def _keep_largest_p_values(self, tests: pd.DataFrame, claims: Sequence[Claim], progress: Progress) -> pd.DataFrame:
        """Test further claims, and keep for each pair the test that shows the least dependence."""
        if not claims:
            return tests
        all_tests = pd.concat([tests, self.test_claims(claims, "Retesting violations", progress)], ignore_index=True)
        return all_tests.sort_values("p_value", kind="stable").drop_duplicates(["x", "y"], keep="last")


def _group_by_conditions(claims: Sequence[Claim]) -> dict[tuple[str, ...], list[Claim]]:
    """Return the claims under the names of their conditions. The claims of a group can share their regression."""
    groups = defaultdict(list)
    for claim in claims:
        groups[claim.given].append(claim)
    return {tuple(format_lagged_name(*term) for term in terms): group for terms, group in groups.items()}

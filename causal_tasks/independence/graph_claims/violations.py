"""This module tests a graph's claims, and finds the independences that the rows reject."""

import math
from collections.abc import Sequence
from functools import cache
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
from causal_tasks.independence.graph_claims.residual_test import ResidualTest

TEST_COLUMNS = ["x", "y", "given", "p_value", "adjusted_p_value", "effect_size", "rows", "lag"]
_MAX_RETESTED_VIOLATIONS = 15
_MAX_PARENT_SETS = 64


def find_violations(tests: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """Return the tests that Holm's method rejects, with each pair once. The tests must be sorted by p-value."""
    multipliers = np.arange(len(tests), 0, -1)
    adjusted_p_values = np.minimum(np.maximum.accumulate(tests.p_value * multipliers), 1)
    rejected = tests.assign(adjusted_p_value=adjusted_p_values)[adjusted_p_values < alpha]
    return rejected.drop_duplicates(["x", "y"])


def may_hide_colliders(graph: Graph) -> bool:
    """Return whether the graph is partly directed but no equivalence class, so that `---` may be part of a collider."""
    is_partly_directed = all(edge.mark in (DIRECTED, UNDIRECTED) for edge in graph.edges)
    return is_partly_directed and not is_equivalence_class(graph)


class ClaimTester:
    """A `ClaimTester` tests claims on one table. Each method returns a frame of `TEST_COLUMNS`, sorted by p-value.

    Args:
        dataset: The table, or the windows of a series.
        is_serial: Whether the rows follow each other in time.
    """

    def __init__(self, dataset: Dataset, is_serial: bool) -> None:
        self._test = cache(ResidualTest(dataset, is_serial).__call__)
        self._positions = {name: position for position, name in enumerate(dataset.names)}

    def test_claims(self, claims: Sequence[Claim]) -> pd.DataFrame:
        """Test each claim that has enough rows. The adjusted p-values are left empty."""
        positions = self._positions
        results = []
        # Claims with the same conditions are tested one after another, so that they share their regression.
        for x, y, lag, terms in sorted(claims, key=lambda claim: claim.given):
            given = tuple(format_lagged_name(*term) for term in terms)
            conditions = tuple(positions[name] for name in given)
            dependence = self._test(positions[format_lagged_name(x, lag)], positions[y], conditions)
            if dependence is not None:
                row = (x, y, given, math.exp(dependence.log_p), math.nan, dependence.effect_size, dependence.rows, lag)
                # The logarithm still orders p-values that are too small for a float.
                results.append((dependence.log_p, row))
        rows = [row for _, row in sorted(results)]
        return pd.DataFrame(rows, columns=TEST_COLUMNS).astype({"p_value": float})

    def retest_under_other_directions(self, graph: Graph, tests: pd.DataFrame, alpha: float) -> pd.DataFrame:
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
        return self._keep_largest_p_values(tests, claims)

    def retest_indirect_violations(self, graph: Graph, tests: pd.DataFrame, violations: pd.DataFrame) -> pd.DataFrame:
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
        return self._keep_largest_p_values(tests, claims)

    def _keep_largest_p_values(self, tests: pd.DataFrame, claims: Sequence[Claim]) -> pd.DataFrame:
        """Test further claims, and keep for each pair the test that shows the least dependence."""
        if not claims:
            return tests
        all_tests = pd.concat([tests, self.test_claims(claims)], ignore_index=True)
        return all_tests.sort_values("p_value", kind="stable").drop_duplicates(["x", "y"], keep="last")

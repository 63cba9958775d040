"""This module finds a graph's violated independences and its unsupported edges."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import Series
from causal_tasks.graphs.graph import Graph
from causal_tasks.independence.graph_claims.claims import Claim, Claims, list_claims
from causal_tasks.independence.graph_claims.violations import ClaimTester, find_violations, may_hide_colliders
from causal_tasks.runtime.progress import Progress, ignore_progress


class GraphTests(NamedTuple):
    """`GraphTests` holds the outcome of testing one graph. Its frames have the columns `TEST_COLUMNS`.

    Attributes:
        claims: All that the graph claims.
        tested_independences: The number of independences that had enough rows to be tested.
        violations: The rejected independences, the worst first.
        edge_tests: The strongest test of each edge, the strongest edge first.
        unsupported: The tests of the edges whose ends show no dependence, the weakest first.
        notes: Sentences on any retests.
    """

    claims: Claims
    tested_independences: int
    violations: pd.DataFrame
    edge_tests: pd.DataFrame
    unsupported: pd.DataFrame
    notes: list[str]


class GraphTester:
    """A `GraphTester` tests graphs against one table or series. A claim that several graphs make is tested once.

    Attributes:
        dataset: The table, or the windows of the series.
        max_lag: The largest lag of the series, or 0 for a table.
    """

    def __init__(self, data: Dataset | Series) -> None:
        self._names = data.names
        self.dataset = data.build_windows() if isinstance(data, Series) else data
        self.max_lag = data.max_lag if isinstance(data, Series) else 0
        self._tester = ClaimTester(self.dataset, is_serial=self.max_lag > 0)

    def test(
        self, graph: Graph, alpha: float, selected: Collection[str] = (), progress: Progress = ignore_progress
    ) -> GraphTests:
        """Test the independences that a graph implies, and the dependences along its edges.

        Args:
            graph: A graph that has a node for each column. Its other nodes are hidden.
            alpha: The largest accepted probability that any true independence is rejected.
            selected: The nodes on which the rows were chosen.
            progress: The function to which the tests report how far they have got.

        Raises:
            InputError: If the graph of a series has hidden causes.
        """
        claims = list_claims(graph, self._names, self.max_lag, selected)
        suspects = self._tester.find_suspects(claims.independences, alpha, progress)
        cleared_count = len(claims.independences) - len(suspects)
        independence_tests = self._tester.test_claims(suspects, "Testing independences", progress)
        edge_tests = self._test_edges(claims.edges, progress)
        notes: list[str] = []
        if self.max_lag:
            violations = find_violations(independence_tests, alpha, cleared_count)
        else:
            violations, notes = self._confirm_violations(
                graph, independence_tests, cleared_count, alpha, selected, progress
            )
        unsupported = edge_tests[edge_tests.adjusted_p_value >= alpha][::-1]
        return GraphTests(claims, cleared_count + len(independence_tests), violations, edge_tests, unsupported, notes)

    def _test_edges(self, claims: Sequence[Claim], progress: Progress) -> pd.DataFrame:
        """Return each edge's strongest test, with Bonferroni's correction for its number of lags."""
        tests = self._tester.test_claims(claims, "Testing edges", progress).drop_duplicates(["x", "y"])
        return tests.assign(adjusted_p_value=np.minimum(tests.p_value * (self.max_lag + 1), 1))

    def _confirm_violations(
        self,
        graph: Graph,
        tests: pd.DataFrame,
        cleared_count: int,
        alpha: float,
        selected: Collection[str],
        progress: Progress,
    ) -> tuple[pd.DataFrame, list[str]]:
        """Return the violations in a table that remain after retests, and any notes on those retests."""
        violations = find_violations(tests, alpha, cleared_count)
        notes = []
        if len(violations) and may_hide_colliders(graph):
            first_count = len(violations)
            tests = self._tester.retest_under_other_directions(graph, tests, alpha, progress)
            violations = find_violations(tests, alpha, cleared_count)
            if len(violations) < first_count:
                notes.append(
                    "Some independences hold only for some directions of the undirected edges, and count as holding."
                )
        if len(violations) > 1 and not selected:
            tests = self._tester.retest_indirect_violations(graph, tests, violations, progress)
            direct_violations = find_violations(tests, alpha, cleared_count)
            # These retests narrow the list, but never change the verdict.
            if len(direct_violations):
                violations = direct_violations
        return violations, notes

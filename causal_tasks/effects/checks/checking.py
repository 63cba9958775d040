"""`check` tests whether a graph fits a table."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from pydantic import Field
from threadpoolctl import threadpool_limits

from causal_tasks.data.checks import EXCLUDE_ADVICE
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.checks import check_varies_within_groups, describe_autocorrelation
from causal_tasks.data.design.series import Series, format_lagged_name
from causal_tasks.data.determinism import get_determined_columns
from causal_tasks.data.loading.user_table import UserTable, make_user_table
from causal_tasks.discovery.running import sort_columns_canonically
from causal_tasks.effects.checks.permutation import compare_with_shuffled
from causal_tasks.effects.matching import match_graph
from causal_tasks.errors import InputError, count_shown, quote_names
from causal_tasks.graphs.conversion import GraphLike, read_reference_graph
from causal_tasks.graphs.graph import Graph
from causal_tasks.independence.graph_claims.graph_tests import GraphTester
from causal_tasks.independence.graph_claims.violations import (
    TEST_COLUMNS,
)
from causal_tasks.parameters import Parameters, validate
from causal_tasks.randomness import check_seed, derive_rng
from causal_tasks.runtime.progress import Progress, display_progress, ignore_progress

_MAX_SHOWN_VIOLATIONS = 5
_MAX_SHOWN_EDGES = 10
# The summary says that a graph beats chance if its permutation p-value is at most this.
_PERMUTATION_ALPHA = 0.05


class CheckSettings(Parameters):
    """`CheckSettings` validates the keywords of `check`."""

    alpha: float = Field(default=0.05, gt=0, lt=1, description="the chance of any false alarm")
    permutations: int = Field(default=200, ge=0, le=100_000, description="shuffles of the nodes to compare with")
    max_lag: int | None = Field(default=None, ge=1, le=100, description="of a series; null: 3, or less if it is short")


@dataclass(frozen=True)
class Check:
    """A `Check` says how well a graph fits a table. Printing it gives a summary.

    Args:
        consistent: Whether the rows reject none of the independences that the graph implies.
        violations: A row for each rejected independence, the worst first. The columns are `x`, `y`, `given`, `p_value`,
            Holm's `adjusted_p_value`, `effect_size` (the correlation that is left), `rows`, and in a series the `lag`
            of `x`.
        unsupported: A row for each edge from `x` to `y` whose ends show no dependence given the other parents of `y`,
            the weakest first.
        independences: The number of independences that were tested.
        score: The share of pairs on which graph and data agree, from 0 to 1. Both missing and needless edges lower it.
        misfit: The root mean square of the partial rank correlations that should be 0.
        shuffled_misfit: The median misfit of the graph with its nodes shuffled.
        permutation_p_value: The share of shuffled graphs that fit at least as well. It is None if there is nothing to
            compare.
        notes: Further remarks on the table, the graph and the tests.

    Example:
        >>> causal_tasks.check(frame, [("x", "y"), ("x", "z")]).violations[["x", "y", "given"]].values.tolist()
        [['y', 'z', ('x',)]]
    """

    consistent: bool
    violations: pd.DataFrame = field(repr=False)
    unsupported: pd.DataFrame = field(repr=False)
    independences: int
    score: float
    misfit: float | None = None
    shuffled_misfit: float | None = None
    permutation_p_value: float | None = None
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        return "\n".join(self._format_lines())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _format_lines(self) -> Iterator[str]:
        yield from self._format_violations()
        if len(self.unsupported):
            edges = [f"{row.x!r} to {row.y!r}" for row in self.unsupported.head(_MAX_SHOWN_EDGES).itertuples()]
            yield f"The rows do not support {len(self.unsupported)} of its edges: {'; '.join(edges)}."
        if self.permutation_p_value is not None:
            verdict = "beats" if self.permutation_p_value <= _PERMUTATION_ALPHA else "is not shown to beat"
            yield (
                f"It {verdict} chance: its misfit is {self.misfit:.3f}, against {self.shuffled_misfit:.3f} "
                f"with its nodes shuffled (p = {self.permutation_p_value:.2g})."
            )
        yield from self.notes

    def _format_violations(self) -> Iterator[str]:
        count = len(self.violations)
        if self.independences:
            verdict = "is consistent with" if self.consistent else "does not fit"
            yield f"The graph {verdict} the rows: {count} of its {self.independences:,} independences fail."
        shown = count_shown(count, _MAX_SHOWN_VIOLATIONS)
        for row in self.violations.head(shown).itertuples():
            conditions = f" given {quote_names(row.given)}" if row.given else ""
            x = format_lagged_name(row.x, getattr(row, "lag", 0))
            yield (
                f"  {x!r} and {row.y!r} are dependent{conditions} (correlation {row.effect_size:.2f}, "
                f"p = {row.adjusted_p_value:.1g}), so an edge or a common cause is missing."
            )
        if count > shown:
            yield f"  and {count - shown:,} more."


def check(
    frame: pd.DataFrame,
    graph: GraphLike,
    seed: int = 0,
    *,
    alpha: float = 0.05,
    permutations: int = 200,
    max_lag: int | None = None,
    exclude: str | Sequence[str] = (),
    missing: str = "error",
    types: Mapping[str, str] | None = None,
    time: str | None = None,
    group: str | None = None,
    intervened: str | None = None,
) -> Check:
    """Test the independences that a graph implies, and the dependences along its edges.

    Args:
        frame: A table with one row for each observation. `exclude` and the keywords after it are as for `discover`.
        graph: A DAG, CPDAG, PAG or cyclic graph, in any form that `read_graph` takes. Nodes without columns are hidden.
        seed: The seed of the shuffles.
        alpha: The largest accepted probability that any true independence is rejected.
        permutations: The number of graphs with shuffled nodes to compare with.
        max_lag: The largest lag to test in a series. By default it is 3, or less if the series is short.

    Returns:
        A `Check` with the verdict and its reasons. Graphs that imply the same independences get the same verdict.

    Raises:
        InputError: If the table, the graph or a setting cannot be used.

    Example:
        >>> causal_tasks.check(frame, [("x", "y"), ("y", "z")]).consistent
        True
    """
    table = make_user_table(
        frame, types, exclude=exclude, missing=missing, time=time, group=group, intervened=intervened
    )
    settings = validate(CheckSettings, {"alpha": alpha, "permutations": permutations, "max_lag": max_lag}, "`check`")
    return check_table(table, graph, settings, seed)


def check_table(table: UserTable, graph: GraphLike, settings: CheckSettings, seed: int) -> Check:
    """Check a graph as `check` does, from a table and settings that are already validated."""
    reference = read_reference_graph(graph)
    # A bare list of edges says that the table's other columns have none.
    matched = match_graph(reference, table, extra_nodes=() if reference.lists_nodes else table.get_columns())
    loaded = table.load_dataset(matched.observed)
    check_varies_within_groups(loaded)
    dataset = sort_columns_canonically(loaded)
    notes = list(matched.notes)
    if warning := describe_autocorrelation(dataset):
        notes.append(warning)
    if reference.graph.is_partial:
        notes.append("The graph is partial, but pairs that it leaves open are taken to have no edge.")
    if determined := [column.name for column in get_determined_columns(loaded)]:
        notes.append(
            f"Other columns determine {quote_names(determined)}. A test that is given those columns sees no "
            "dependence, so it can miss a missing edge, or find a true edge unsupported."
        )
    # NumPy and SciPy each have their own threads, which would hinder each other over many small matrices.
    with threadpool_limits(1), display_progress("Checking the graph") as progress:
        return check_dataset(dataset, matched.graph, settings, check_seed(seed), notes, matched.selected, progress)


def check_dataset(
    dataset: Dataset,
    graph: Graph,
    settings: CheckSettings,
    seed: int,
    notes: Collection[str] = (),
    selected: Collection[str] = (),
    progress: Progress = ignore_progress,
) -> Check:
    """Check a graph against a data set that is already loaded.

    Args:
        dataset: The table or series.
        graph: A graph that has a node for each column, in the same spelling.
        settings: The settings of `check`.
        seed: The seed of the shuffles.
        notes: Sentences with which the result's notes begin.
        selected: The nodes on which the rows were chosen.
        progress: The function to which the check reports how far it has got.

    Raises:
        InputError: If the data set has images, or if the graph of a series has hidden causes.
    """
    if dataset.images:
        raise InputError(f"Images cannot be tested: {quote_names(dataset.images)}. {EXCLUDE_ADVICE}")
    names = dataset.names
    notes = list(notes)
    data: Dataset | Series = dataset
    if dataset.design.steps is not None:
        data = Series(dataset, settings.max_lag)
        notes += data.notes

    tester = GraphTester(data)
    tests = tester.test(graph, settings.alpha, selected, progress)
    independences = tests.claims.independences
    notes += tests.notes
    if untested := len(independences) - tests.tested_independences:
        notes.append(f"{untested:,} independences had too few rows to be tested.")
    if not tests.tested_independences:
        notes.append("No independence could be tested, so these rows cannot contradict the graph.")

    columns = [column for column in TEST_COLUMNS if tester.max_lag or column != "lag"]
    result = Check(
        consistent=tests.violations.empty,
        violations=tests.violations[columns].reset_index(drop=True),
        unsupported=tests.unsupported[columns].reset_index(drop=True),
        independences=tests.tested_independences,
        score=_compute_score(tests.violations, tests.edge_tests, len(names), settings.alpha),
        notes=notes,
    )
    if not independences or not settings.permutations:
        return result
    rng = derive_rng(seed, "check")
    misfit, shuffled_misfit, p_value = compare_with_shuffled(
        tester.dataset, names, independences, settings.permutations, rng, progress
    )
    return replace(result, misfit=misfit, shuffled_misfit=shuffled_misfit, permutation_p_value=p_value)


def _compute_score(violations: pd.DataFrame, edge_tests: pd.DataFrame, variable_count: int, alpha: float) -> float:
    """Return the share of pairs that have neither a violation nor a weak edge."""
    pair_count = math.comb(variable_count, 2)
    # For the score, an edge must pass the level at which its absence would be rejected.
    weak_edges = edge_tests[edge_tests.adjusted_p_value >= alpha / pair_count]
    wrong_pairs: set[frozenset[str]] = set()
    for tests in (violations, weak_edges):
        wrong_pairs.update(frozenset(pair) for pair in zip(tests.x, tests.y, strict=True))
    return 1 - len(wrong_pairs) / pair_count

"""Whether a graph fits a table."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from pydantic import Field

from causal_tasks.data.checks import EXCLUDE_ADVICE
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.checks import check_varies_within_groups, describe_autocorrelation
from causal_tasks.data.design.series import Series, format_lagged_name
from causal_tasks.data.determinism import get_determined_columns
from causal_tasks.data.loading.user_table import UserTable, make_user_table
from causal_tasks.discovery.running import in_canonical_order
from causal_tasks.effects.checks.claims import Claim, claims_of
from causal_tasks.effects.checks.permutation import compare_with_shuffled
from causal_tasks.effects.checks.residual_test import ResidualTest
from causal_tasks.effects.identification.undirected import (
    find_undirected_neighbours,
    list_subsets,
    rules_out_new_colliders,
)
from causal_tasks.effects.matching import matched
from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.algorithms.separation import build_representative_dag
from causal_tasks.graphs.conversion import GraphLike, read_reference_graph
from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED, Graph
from causal_tasks.parameters import Parameters, validate
from causal_tasks.randomness import check_seed, derive_rng

_SHOWN, _MOST_RETESTED = 5, 15
_MOST_WAYS = 64
_COLUMNS = ["x", "y", "given", "p_value", "adjusted_p_value", "effect_size", "rows", "lag"]


class CheckSettings(Parameters):
    alpha: float = Field(default=0.05, gt=0, lt=1, description="the chance of any false alarm")
    permutations: int = Field(default=200, ge=0, le=100_000, description="shuffles of the nodes to compare with")
    max_lag: int | None = Field(default=None, ge=1, le=100, description="of a series; null: 3, or less if it is short")


@dataclass(frozen=True)
class Check:
    """How a graph fits a table. Printing it gives a summary.

    Args:
        consistent: Whether no independence that the graph implies is rejected.
        violations: The rejected ones, worst first: `x`, `y`, `given`, `p_value`, Holm's `adjusted_p_value`,
            `effect_size` (the correlation that is left), `rows`, and in a series the `lag` of `x`.
        unsupported: Edges from `x` to `y` whose ends show no dependence given the other parents of `y`, weakest first.
        independences: How many were tested.
        score: The share of pairs on which graph and data agree, from 0 to 1. Both missing and needless edges lower it.
        misfit: The root mean square of the partial rank correlations that should be 0.
        shuffled_misfit: Its median over graphs with the nodes shuffled.
        permutation_p_value: The share of those that fit as well. It is None if there is nothing to compare.
        notes: What else to know.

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
        return "\n".join(self._lines())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _lines(self) -> Iterator[str]:
        count = len(self.violations)
        if self.independences:
            verdict = "is consistent with" if self.consistent else "does not fit"
            yield f"The graph {verdict} the rows: {count} of its {self.independences:,} independences fail."
        for row in self.violations.head(_SHOWN).itertuples():
            given = f" given {quote_names(row.given)}" if row.given else ""
            x = format_lagged_name(row.x, getattr(row, "lag", 0))
            yield (
                f"  {x!r} and {row.y!r} are dependent{given} (correlation {row.effect_size:.2f}, "
                f"p = {row.adjusted_p_value:.1g}), so an edge or a common cause is missing."
            )
        if count > _SHOWN:
            yield f"  and {count - _SHOWN:,} more."
        if len(self.unsupported):
            edges = [f"{row.x!r} to {row.y!r}" for row in self.unsupported.head(2 * _SHOWN).itertuples()]
            yield f"The rows do not support {len(self.unsupported)} of its edges: {'; '.join(edges)}."
        if (p_value := self.permutation_p_value) is not None:
            verdict = "beats" if p_value <= 0.05 else "is not shown to beat"
            yield (
                f"It {verdict} chance: its misfit is {self.misfit:.3f}, against {self.shuffled_misfit:.3f} "
                f"with its nodes shuffled (p = {p_value:.2g})."
            )
        yield from self.notes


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
        frame: One row for each observation. `exclude` and the keywords after it are as for `discover`.
        graph: A DAG, CPDAG, PAG or cyclic graph, in any form that `read_graph` takes. Nodes without columns are hidden.
        seed: For the shuffles.
        alpha: The chance of any false alarm.
        permutations: How many graphs with shuffled nodes to compare with.
        max_lag: Of a series.

    Returns:
        The verdict and its reasons. Graphs that imply the same independences get the same verdict.

    Raises:
        InputError: For a table or graph that cannot be used.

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
    """A bare list of edges says that the table's other columns have none."""
    reference = read_reference_graph(graph)
    found = matched(reference, table, () if reference.lists_nodes else table.columns())
    loaded = table.dataset(found.observed)
    check_varies_within_groups(loaded)
    dataset = in_canonical_order(loaded)
    notes = [*found.notes, *filter(None, [describe_autocorrelation(dataset)])]
    notes += [
        "The graph is partial, but pairs that it leaves open are taken to have no edge."
    ] * reference.graph.is_partial
    if determined := [each.name for each in get_determined_columns(loaded)]:
        notes.append(
            f"Other columns determine {quote_names(determined)}. A test that is given those columns sees no dependence, so "
            "it can miss a missing edge, or find a true edge unsupported."
        )
    return check_in(dataset, found.graph, settings, check_seed(seed), notes, found.selected)


def check_in(
    dataset: Dataset,
    graph: Graph,
    settings: CheckSettings,
    seed: int,
    notes: Collection[str] = (),
    selected: Collection[str] = (),
) -> Check:
    """The graph has the data's columns, in their spelling. `selected` are its nodes on which the rows were chosen."""
    if dataset.images:
        raise InputError(f"Images cannot be tested: {quote_names(dataset.images)}. {EXCLUDE_ADVICE}")
    names, max_lag, notes = dataset.names, 0, list(notes)
    if dataset.design.steps is not None:
        series = Series(dataset, settings.max_lag)
        dataset, max_lag, notes = series.windows(), series.max_lag, [*notes, *series.notes]
    claims = claims_of(graph, names, max_lag, selected)
    pairs = math.comb(len(names), 2)
    test = ResidualTest(dataset, is_serial=bool(max_lag))
    position = {name: at for at, name in enumerate(dataset.names)}
    independences, edges = (_tested(test, position, each) for each in claims)
    violations = _rejected(independences, settings.alpha)
    if len(violations) and not max_lag and _may_hide_colliders(graph):
        before = len(violations)
        independences = _under_any_directions(test, position, graph, independences, settings.alpha)
        violations = _rejected(independences, settings.alpha)
        if len(violations) < before:
            notes.append(
                "Some independences hold only for some directions of the undirected edges, and count as holding."
            )
    if len(violations) > 1 and not max_lag and not selected:
        retested = _without_echoes(test, position, graph, violations, independences)
        violations = fewer if len(fewer := _rejected(retested, settings.alpha)) else violations
    edges = edges.drop_duplicates(["x", "y"]).assign(
        adjusted_p_value=lambda each: np.minimum(each.p_value * (max_lag + 1), 1)
    )
    # For the score an edge must pass the level at which its absence would be rejected.
    wrong = violations, edges[edges.adjusted_p_value >= settings.alpha / pairs]
    score = 1 - len({frozenset(pair) for each in wrong for pair in zip(each.x, each.y, strict=True)}) / pairs
    if untested := len(claims.independences) - len(independences):
        notes.append(f"{untested:,} independences had too few rows to be tested.")
    if not len(independences):
        notes.append("No independence could be tested, so these rows cannot contradict the graph.")
    comparison: tuple[float | None, float | None, float | None] = None, None, None
    if claims.independences and settings.permutations:
        comparison = compare_with_shuffled(
            dataset, names, claims.independences, settings.permutations, derive_rng(seed, "check")
        )
    unsupported = edges[edges.adjusted_p_value >= settings.alpha][::-1]
    violations, unsupported = (
        each[_COLUMNS if max_lag else _COLUMNS[:-1]].reset_index(drop=True) for each in (violations, unsupported)
    )
    return Check(violations.empty, violations, unsupported, len(independences), score, *comparison, notes=notes)


def _rejected(tested: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """By Holm's method, with each pair once."""
    adjusted = np.minimum(np.maximum.accumulate(tested.p_value * np.arange(len(tested), 0, -1)), 1)
    return tested.assign(adjusted_p_value=adjusted)[adjusted < alpha].drop_duplicates(["x", "y"])


def _may_hide_colliders(graph: Graph) -> bool:
    is_partly_directed = all(edge.mark in (DIRECTED, UNDIRECTED) for edge in graph.edges)
    return is_partly_directed and not rules_out_new_colliders(graph)


def _under_any_directions(
    test: ResidualTest, position: Mapping[str, int], graph: Graph, tested: pd.DataFrame, alpha: float
) -> pd.DataFrame:
    """Retest the doubtful pairs with each choice of parents along undirected edges, and keep the largest p-value."""
    doubtful = tested[tested.p_value < alpha]
    claims = []
    for x, y, given in zip(doubtful.x, doubtful.y, doubtful.given, strict=True):
        neighbours = {*find_undirected_neighbours(graph, x), *find_undirected_neighbours(graph, y)}
        certain = {*given} - neighbours
        certain |= {parent for parent, child in graph.arrows if child in (x, y) and parent in position}
        choices = list_subsets(sorted(neighbours.intersection(position) - certain))
        for chosen in islice(choices, _MOST_WAYS):
            if (names := {*certain, *chosen}) != {*given}:
                claims.append(Claim(x, y, 0, tuple((name, 0) for name in sorted(names))))
    return _keep_largest_p_values(test, position, tested, claims)


def _without_echoes(
    test: ResidualTest, position: Mapping[str, int], graph: Graph, violations: pd.DataFrame, tested: pd.DataFrame
) -> pd.DataFrame:
    """One missing edge also makes its ends' neighbours dependent, but no longer once its other end is given.

    So the worst violations are tested again with each such end, where the graph still implies that, and keep
    their largest p-value.
    """
    dag, worst, claims = build_representative_dag(graph), violations.head(_MOST_RETESTED), []
    pairs = [{x, y} for x, y in zip(worst.x, worst.y, strict=True)]
    for x, y, given in zip(worst.x, worst.y, worst.given, strict=True):
        ends = sorted({end for pair in pairs if pair & {x, y} for end in pair} - {x, y, *given})
        wider = (sorted({*given, end}) for end in ends if nx.is_d_separator(dag, x, y, {*given, end}))
        claims += [Claim(x, y, 0, tuple((name, 0) for name in each)) for each in wider]
    return _keep_largest_p_values(test, position, tested, claims)


def _keep_largest_p_values(
    test: ResidualTest, position: Mapping[str, int], tested: pd.DataFrame, claims: Sequence[Claim]
) -> pd.DataFrame:
    """Test further claims, and keep for each pair the test that shows the least dependence."""
    if not claims:
        return tested
    both = pd.concat([tested, _tested(test, position, claims)], ignore_index=True)
    return both.sort_values("p_value", kind="stable").drop_duplicates(["x", "y"], keep="last")


def _tested(test: ResidualTest, position: Mapping[str, int], claims: Sequence[Claim]) -> pd.DataFrame:
    """The most dependent first. Claims with the same conditions come together, and share their regression."""
    rows = []
    for x, y, lag, terms in sorted(claims, key=lambda claim: claim.given):
        given = tuple(format_lagged_name(*term) for term in terms)
        if found := test(position[format_lagged_name(x, lag)], position[y], [position[name] for name in given]):
            rows.append((found.log_p, x, y, given, math.exp(found.log_p), math.nan, found.size, found.rows, lag))
    return pd.DataFrame([row[1:] for row in sorted(rows)], columns=_COLUMNS).astype({"p_value": float})

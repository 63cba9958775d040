"""`dscm.fit` runs at its defaults on the complete rows of every real table of the catalogue, and of statsmodels'
`fair`. To save time, each of the Tuebingen pairs is cut to 2,000 random rows. A table has its own graph, less any edge
that would close a cycle, and a series counts as independent rows. For `fair` and `diabetes`, which have no graph, a
plausible one is assumed. Each model gives ten samples for every row, and the counterfactuals of all rows with each
parent at its 5% and at its 95% quantile.

A value is **impossible** if it is not finite, or breaks one of these rules. They are read off the observed column, and
use nothing of the model's own detection.

| If the observed column | then a value must |
|---|---|
| holds text, or at most 10 different numbers | be one of them |
| is never negative, or never positive | keep that sign or be 0 |
| lies between 0 and 1 | lie between 0 and 1 |
| holds only whole numbers | be whole |
| has a pile at an end, of at least 5% of its rows and at least 10 | not pass that end |

A model could obey the rules by clipping, or by never leaving the data, so the last three columns test the opposite. A
**share** of zeros or of a pile matches if that of the samples is within 0.05 of it, or within three standard errors. A
**spread**, the mean distance from the median, matches within a factor of 1.5. An **open end** is one that no rule
bounds. Some sample should pass it, unless it is a far outlier.
"""

import argparse
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from benchmarks.tables import Table
from causal_tasks import InputError, dscm, load_table
from causal_tasks.data.catalogue.entries import list_entries
from causal_tasks.evaluation.catalogue_tables import list_pairs

TITLE = "Impossible values on real tables"

_FAIR = "fair"
_ASSUMED_PARENTS = {
    _FAIR: {
        "yrs_married": ["age", "educ"],
        "children": ["age", "yrs_married", "religious"],
        "occupation": ["educ"],
        "occupation_husb": ["educ", "occupation"],
        "rate_marriage": ["yrs_married", "children", "religious"],
        "affairs": ["age", "yrs_married", "religious", "rate_marriage"],
    },
    "diabetes": {
        "BMI": ["age", "sex"],
        **{name: ["age", "sex", "BMI"] for name in ("blood pressure", "LDL", "HDL", "log triglycerides", "glucose")},
        "progression": ["BMI", "blood pressure", "HDL", "log triglycerides", "glucose"],
    },
}
_SAMPLES_PER_ROW = 10
_QUANTILES = (0.05, 0.95)
_MAX_FEW_VALUES = 10
_MIN_PILE_SHARE = 0.05
_MIN_PILE_ROWS = 10
_SHARE_TOLERANCE = 0.05
_SHARE_STANDARD_ERRORS = 3
_SPREAD_FACTOR = 1.5
_MAX_FAULTS_LISTED = 40


class Case(NamedTuple):
    """A `Case` is a table with an acyclic graph."""

    name: str
    frame: pd.DataFrame
    graph: nx.DiGraph


@dataclass(frozen=True)
class Support:
    """A `Support` holds what the rules allow in one column. If it lists `values`, nothing else is allowed."""

    values: tuple[object, ...] = ()
    low: float = -np.inf
    high: float = np.inf
    is_whole: bool = False

    def count_impossible(self, column: pd.Series) -> int:
        """Return how many of these values break a rule."""
        if self.values:
            return int((~column.isin(self.values)).sum())
        is_possible = np.isfinite(column) & column.between(self.low, self.high)
        if self.is_whole:
            is_possible &= column == column.round()
        return int((~is_possible).sum())


@dataclass
class Findings:
    """`Findings` count the checks of each kind that were made and that failed, and describe each fault."""

    made: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    faults: list[tuple[str, str, str]] = field(default_factory=list)

    def record(self, kind: str, place: tuple[str, str], fault: str, failed: int, made: int = 1) -> None:
        """Count checks of one kind. If any failed, keep the fault with its `place`, which is a table and a column."""
        self.made[kind] += made
        self.failed[kind] += int(failed)
        if failed:
            self.faults.append((*place, fault))

    def format_count(self, kind: str) -> str:
        """Return how many checks of a kind failed, of how many."""
        return f"{self.failed[kind]:,} of {self.made[kind]:,}"


_HEADINGS = {
    "samples": "impossible samples",
    "counterfactuals": "impossible counterfactuals",
    "shares": "shares that differ",
    "spreads": "spreads that differ",
    "ends": "open ends never passed",
}


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    names = [_FAIR, *(name for name, entry in list_entries().items() if entry.kind != "network")]
    parser.add_argument("--tables", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--pair-rows", type=int, default=2000, help="the most rows that are taken from a pair")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", type=int, default=_MAX_FAULTS_LISTED, help="the most faults to list")


def run(tables: Sequence[str], pair_rows: int, seed: int, faults: int) -> Iterator[Table]:
    """Check a model of every table. A collection of pairs shares one row."""
    summary = Table(["table", *_HEADINGS.values()])
    total = Findings()
    for name in tables:
        findings = Findings()
        pairs = [_limit_rows(load_case(pair), pair_rows, seed) for pair in list_pairs(name)]
        for case in pairs or [load_case(name)]:
            check_case(case, seed, findings)
        summary.add_row(name, *map(findings.format_count, _HEADINGS))
        total.made.update(findings.made)
        total.failed.update(findings.failed)
        total.faults += findings.faults
    summary.add_row("all", *map(total.format_count, _HEADINGS))
    summary.note = (
        f"Fits that were refused: {total.format_count('fits')}. "
        f"Interventions that needed `extrapolate=True`: {total.format_count('questions')}. "
        f"Interventions that got no answer: {total.failed['answers']}."
    )
    yield summary
    if total.faults:
        listed = total.faults[:faults]
        yield Table(["table", "column", "fault"], f"{len(listed)} of the {len(total.faults)} faults:", rows=listed)


def load_case(name: str) -> Case:
    """Return the complete rows of a table's variables, with its graph."""
    assumed_parents = _ASSUMED_PARENTS.get(name, {})
    edges = [(parent, child) for child, parents in assumed_parents.items() for parent in parents]
    if name == _FAIR:
        from statsmodels.datasets import fair

        return Case(name, fair.load_pandas().data, _build_acyclic_graph(edges))
    table = load_table(name)
    frame = table.frame.drop(columns=list(table.entry.options.list_non_variables())).dropna()
    graph = _build_acyclic_graph(table.graph.arrows if table.graph else edges)
    return Case(name, frame, graph)


def _limit_rows(case: Case, rows: int, seed: int) -> Case:
    if len(case.frame) <= rows:
        return case
    return case._replace(frame=case.frame.sample(rows, random_state=seed))


def _build_acyclic_graph(edges: Iterable[tuple[str, str]]) -> nx.DiGraph:
    graph = nx.DiGraph()
    for parent, child in sorted(edges):
        graph.add_nodes_from([parent, child])
        if not nx.has_path(graph, child, parent):
            graph.add_edge(parent, child)
    return graph


def find_support(column: pd.Series) -> Support:
    """Apply the rules to an observed column."""
    if not _is_numeric(column) or column.nunique() <= _MAX_FEW_VALUES:
        return Support(values=tuple(column.unique()))
    low = 0 if column.min() >= 0 else -np.inf
    high = 0 if column.max() <= 0 else np.inf
    if column.between(0, 1).all():
        high = 1
    if _is_pile(column, column.min()):
        low = column.min()
    if _is_pile(column, column.max()):
        high = column.max()
    is_whole = bool((column == column.round()).all())
    return Support(low=low, high=high, is_whole=is_whole)


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _is_pile(column: pd.Series, value: float) -> bool:
    return bool((column == value).sum() >= max(_MIN_PILE_ROWS, _MIN_PILE_SHARE * len(column)))


def check_case(case: Case, seed: int, findings: Findings) -> None:
    """Fit a model to one table, and add what its samples and counterfactuals show to the findings."""
    try:
        model = dscm.fit(case.frame, list(case.graph.edges), seed, device="cpu")
    except InputError as error:
        findings.record("fits", (case.name, ""), f"The fit was refused: {error}", failed=True)
        return
    findings.made["fits"] += 1
    supports = {name: find_support(column) for name, column in case.frame.items()}
    samples = model.sample(_SAMPLES_PER_ROW * len(case.frame), seed=seed)
    counterfactuals = _draw_counterfactuals(model, case, seed, findings)
    for name, support in supports.items():
        place = (case.name, name)
        _check_possible("samples", samples[name], support, place, findings)
        if name in counterfactuals:
            _check_possible("counterfactuals", counterfactuals[name], support, place, findings)
        if _is_numeric(case.frame[name]):
            _check_shares(case.frame[name], samples[name], place, findings)
            _check_spread(case.frame[name], samples[name], place, findings)
        if not support.values:
            _check_open_ends(case.frame[name], samples[name], support, place, findings)


def _draw_counterfactuals(model: dscm.Model, case: Case, seed: int, findings: Findings) -> dict[str, pd.Series]:
    """Return all the counterfactual values of each node that has a parent."""
    columns_by_node: dict[str, list[pd.Series]] = {}
    for parent in case.graph:
        descendants = nx.descendants(case.graph, parent)
        if not descendants:
            continue
        ordered_values = case.frame[parent].sort_values()
        for quantile in _QUANTILES:
            do = {parent: ordered_values.iloc[int(quantile * len(ordered_values))]}
            try:
                rows = _ask_counterfactual(model, case.frame, do, seed, findings)
            except InputError as error:
                findings.record("answers", (case.name, parent), f"Setting it gave no answer: {error}", failed=True)
                continue
            for node in descendants:
                columns_by_node.setdefault(node, []).append(rows[node])
    return {node: pd.concat(columns, ignore_index=True) for node, columns in columns_by_node.items()}


def _ask_counterfactual(
    model: dscm.Model, frame: pd.DataFrame, do: dict[str, object], seed: int, findings: Findings
) -> pd.DataFrame:
    """Return the counterfactual rows. Insist on them if the model finds the intervention too far from the data."""
    findings.made["questions"] += 1
    try:
        return model.counterfactual(frame, do, seed)
    except InputError as error:
        if "extrapolate" not in str(error):
            raise
        findings.failed["questions"] += 1
        return model.counterfactual(frame, do, seed, extrapolate=True)


def _check_possible(kind: str, drawn: pd.Series, support: Support, place: tuple[str, str], findings: Findings) -> None:
    impossible = support.count_impossible(drawn)
    findings.record(kind, place, f"{impossible:,} of {len(drawn):,} {kind} are impossible.", impossible, len(drawn))


def _check_shares(observed: pd.Series, drawn: pd.Series, place: tuple[str, str], findings: Findings) -> None:
    for value in sorted({0, observed.min(), observed.max()}):
        if not _is_pile(observed, value):
            continue
        share = (observed == value).mean()
        drawn_share = (drawn == value).mean()
        standard_error = np.sqrt(share * (1 - share) / len(observed))
        tolerance = max(_SHARE_TOLERANCE, _SHARE_STANDARD_ERRORS * standard_error)
        fault = f"{value:g} fills {share:.0%} of the rows, and {drawn_share:.0%} of the samples."
        findings.record("shares", place, fault, failed=abs(drawn_share - share) > tolerance)


def _check_spread(observed: pd.Series, drawn: pd.Series, place: tuple[str, str], findings: Findings) -> None:
    ratio = (drawn - drawn.median()).abs().mean() / (observed - observed.median()).abs().mean()
    is_matched = 1 / _SPREAD_FACTOR <= ratio <= _SPREAD_FACTOR
    findings.record("spreads", place, f"The samples have {ratio:.3g} times the rows' spread.", failed=not is_matched)


def _check_open_ends(
    observed: pd.Series, drawn: pd.Series, support: Support, place: tuple[str, str], findings: Findings
) -> None:
    if support.low == -np.inf:
        findings.record("ends", place, "No sample is below the lowest row.", failed=drawn.min() >= observed.min())
    if support.high == np.inf:
        findings.record("ends", place, "No sample is above the highest row.", failed=drawn.max() <= observed.max())

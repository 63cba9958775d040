"""One graph edge by edge: what it did with the prior, what the data said, and how sure the method is."""

import csv
import io
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from causal_tasks.errors import shorten_text
from causal_tasks.graphs.graph import DIRECTED, SYMMETRIC_MARKS, Edge, Pair
from causal_tasks.graphs.verdicts import CONTRADICTED, VERDICT_MEANINGS, find_verdict, read_evidence
from causal_tasks.io.cells import parse_name_cell
from causal_tasks.priors.reasons import REASONS_FILE
from causal_tasks.records import TrialRecord
from dashboards.blocks import Block, Strong, Table
from dashboards.report.parts.structure.edge_support import Support, edge_support, find_stated
from dashboards.report.wording import ABSENT
from dashboards.statistics.sweep_view import Cell, Sweep

_MOST_ROWS = 100
_LONGEST_REASON = 300
_CHANGE = "against the prior"
_WORD_COLUMNS = ("source", "mark", "target", _CHANGE, "evidence", "reason")
_IN_BOLD = {_CHANGE: ("dropped", "reversed", "added"), "evidence": (CONTRADICTED,)}


def edge_table(sweep: Sweep, cell: Cell, trial: TrialRecord, name: str) -> Iterator[Block]:
    """List the graph's edges, and then those that the prior states and the graph lacks."""
    if (graph := trial.outcome.graph) is None:
        return
    support = edge_support(sweep, cell, trial)
    evidence = read_evidence(trial.outcome.evidence)
    reasons = _read_reasons(sweep, trial)
    prior = sweep.prior(trial.key)
    if prior is not None and (prior.is_only_constraints or cell.is_prior_alone):
        prior = None
    stated = find_stated(cell, prior) if prior else {}
    beliefs = {belief[:2]: belief.probability for belief in prior.beliefs} if prior else {}
    joined = {frozenset(edge[:2]) for edge in graph.edges}
    dropped = [Edge(*pair, DIRECTED) for pair in sorted(stated) if frozenset(pair) not in joined]
    records = []
    for edge in [*sorted(graph.edges, key=lambda edge: -(support.of(edge) or 0)), *dropped]:
        pair = edge[:2]
        if edge[1::-1] in stated and pair not in stated:
            pair = edge[1::-1]
        record: dict[str, Any] = {"source": edge.source, "mark": edge.mark, "target": edge.target}
        if prior:
            record[_CHANGE] = "dropped" if edge in dropped else _describe_change(edge, stated, beliefs)
        if evidence:
            record["evidence"] = find_verdict(edge, evidence)
        if reasons:
            record["reason"] = reasons.get(pair, "")
        if support.chances is not None:
            chance = support.of(edge)
            record[support.kind] = None if chance is None else round(chance, 12)
        if prior:
            record["prior"] = beliefs.get(pair, 0.0)
        records.append(record)
    if records:
        header = list(records[0])
        rows = [[_format_cell(*each) for each in record.items()] for record in records[:_MOST_ROWS]]
        labels = sum(column in _WORD_COLUMNS for column in header)
        yield Table(
            name, " ".join(_write_caption(cell, trial, support, records)), header, {"": rows}, labels, (), records
        )


def _read_reasons(sweep: Sweep, trial: TrialRecord) -> dict[Pair, str]:
    text = (sweep.file(trial.key, REASONS_FILE) or b"").decode()
    return {
        (parse_name_cell(row["cause"]), parse_name_cell(row["effect"])): parse_name_cell(row["reason"])
        for row in csv.DictReader(io.StringIO(text))
    }


def _describe_change(edge: Edge, stated: Collection[Pair], beliefs: Mapping[Pair, float | None]) -> str:
    """Say what the graph did with the prior's claim about one of its edges."""
    forwards = edge[:2] in stated
    backwards = edge[1::-1] in stated
    if edge.mark in SYMMETRIC_MARKS and (forwards or backwards):
        return "kept, undirected"
    if forwards:
        return "kept"
    if backwards:
        return "reversed"
    return "added, prior unsure" if beliefs.get(edge[:2], 0) is None else "added"


def _write_caption(
    cell: Cell, trial: TrialRecord, support: Support, records: Sequence[Mapping[str, Any]]
) -> Iterator[str]:
    yield f"The edges of {cell.name} on {cell.data}, seed {trial.labels.seed}."
    if _CHANGE in records[0]:
        yield "A dropped edge is not in the graph. That an edge was kept does not show that the data support it."
    if verdicts := {record.get("evidence") for record in records}.intersection(VERDICT_MEANINGS):
        yield "The evidence is what the data say about the pair without the prior's claim, and not about its direction."
        yield from (
            f"{verdict.capitalize()}: {meaning}."
            for verdict, meaning in VERDICT_MEANINGS.items()
            if verdict in verdicts
        )
    if support.chances is None:
        yield "The method gives no probabilities; `bootstrap` would give the stability of the edges that it may remove."
    elif trial.outcome.probabilities is None:
        yield "Stability is the share of seeds with the edge, which says nothing of another sample."
    if support.fixed:
        yield "An edge that the method could not remove has no stability."
    if len(records) > _MOST_ROWS:
        yield "The CSV file has all rows."


def _format_cell(column: str, value: Any) -> str:
    if not isinstance(value, str):
        return ABSENT if value is None else f"{value:.2f}"
    return Strong(value) if value in _IN_BOLD.get(column, ()) else shorten_text(value, _LONGEST_REASON)

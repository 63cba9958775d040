"""This module tabulates one graph's edges, with what the prior and the data say and how sure the method is."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from causal_tasks.errors import count_shown, shorten_text
from causal_tasks.graphs.graph import DIRECTED, SYMMETRIC_MARKS, Edge, Graph, Pair
from causal_tasks.graphs.verdicts import CONTRADICTED, VERDICT_MEANINGS, find_verdict, read_evidence
from causal_tasks.priors.prior import Prior
from causal_tasks.priors.reasons import REASONS_FILE
from causal_tasks.records import TrialRecord
from dashboards.blocks import Block, Strong, Table
from dashboards.report.parts.llms.reasons import parse_reasons
from dashboards.report.parts.structure.edge_support import EdgeSupport, compute_edge_support
from dashboards.report.wording import CSV_DECIMALS, describe_configuration, format_number, keep_first
from dashboards.statistics.sweep_view import Configuration, Sweep

_MAX_ROWS = 100
_MAX_REASON_LENGTH = 300
# A prior states an edge from this probability on, unless the method has a threshold of its own.
_DEFAULT_PRIOR_THRESHOLD = 0.5
_CHANGE_COLUMN = "against the prior"
_TEXT_COLUMNS = ("source", "mark", "target", _CHANGE_COLUMN, "evidence", "reason")
_BOLD_ENTRIES = {_CHANGE_COLUMN: ("dropped", "reversed", "added"), "evidence": (CONTRADICTED,)}


def report_edges(sweep: Sweep, configuration: Configuration, trial: TrialRecord, name: str) -> Iterator[Block]:
    """Yield a table of the trial's edges, surest first, followed by those that its prior states and its graph lacks."""
    graph = trial.outcome.graph
    if graph is None:
        return
    support = compute_edge_support(sweep, configuration, trial)
    records = _build_records(sweep, configuration, trial, graph, support)
    if not records:
        return
    header = list(records[0])
    rows = [[_format_entry(column, record[column]) for column in header] for record in keep_first(records, _MAX_ROWS)]
    caption = " ".join(_write_caption(configuration, trial, support, records))
    text_columns = sum(column in _TEXT_COLUMNS for column in header)
    yield Table(name, caption, header, {"": rows}, text_columns=text_columns, records=records)


def _build_records(
    sweep: Sweep, configuration: Configuration, trial: TrialRecord, graph: Graph, support: EdgeSupport
) -> list[dict[str, Any]]:
    """Return a CSV row for each edge, with only the columns that the trial has information for."""
    evidence = read_evidence(trial.outcome.evidence)
    reasons = _read_reasons(sweep, trial)
    prior = _find_comparable_prior(sweep, configuration, trial)
    threshold = configuration.settings.get("method.prior_threshold", _DEFAULT_PRIOR_THRESHOLD)
    stated = prior.stated(threshold) if prior else {}
    beliefs = {belief[:2]: belief.probability for belief in prior.beliefs} if prior else {}
    adjacent_pairs = {frozenset((edge.source, edge.target)) for edge in graph.edges}
    dropped = [Edge(*pair, DIRECTED) for pair in sorted(stated) if frozenset(pair) not in adjacent_pairs]
    surest_first = sorted(graph.edges, key=lambda edge: -(support.get_value(edge) or 0))
    records = []
    for edge in [*surest_first, *dropped]:
        prior_pair = _orient_like_prior(edge, stated)
        record: dict[str, Any] = {"source": edge.source, "mark": edge.mark, "target": edge.target}
        if prior:
            record[_CHANGE_COLUMN] = "dropped" if edge in dropped else _describe_change(edge, stated, beliefs)
        if evidence:
            record["evidence"] = find_verdict(edge, evidence)
        if reasons:
            record["reason"] = reasons.get(prior_pair, "")
        if support.values is not None:
            value = support.get_value(edge)
            record[support.kind] = None if value is None else round(value, CSV_DECIMALS)
        if prior:
            record["prior"] = beliefs.get(prior_pair, 0.0)
        records.append(record)
    return records


def _find_comparable_prior(sweep: Sweep, configuration: Configuration, trial: TrialRecord) -> Prior | None:
    """Return the trial's prior, unless it holds only constraints or the graph is that prior itself."""
    prior = sweep.prior(trial.key)
    if prior is None or prior.is_only_constraints or configuration.is_prior_alone:
        return None
    return prior


def _read_reasons(sweep: Sweep, trial: TrialRecord) -> dict[Pair, str]:
    rows = parse_reasons(sweep.file(trial.key, REASONS_FILE) or b"")
    return {(row["cause"], row["effect"]): row["reason"] for row in rows}


def _orient_like_prior(edge: Edge, stated: Collection[Pair]) -> Pair:
    """Return the edge's (source, target), reversed if the prior states only the reverse."""
    forwards = (edge.source, edge.target)
    backwards = (edge.target, edge.source)
    return backwards if backwards in stated and forwards not in stated else forwards


def _describe_change(edge: Edge, stated: Collection[Pair], beliefs: Mapping[Pair, float | None]) -> str:
    """Say what the graph did with the prior's claim about one of its edges."""
    forwards = (edge.source, edge.target)
    backwards = (edge.target, edge.source)
    if edge.mark in SYMMETRIC_MARKS and (forwards in stated or backwards in stated):
        return "kept, undirected"
    if forwards in stated:
        return "kept"
    if backwards in stated:
        return "reversed"
    return "added, prior unsure" if beliefs.get(forwards, 0) is None else "added"


def _write_caption(
    configuration: Configuration, trial: TrialRecord, support: EdgeSupport, records: Sequence[Mapping[str, Any]]
) -> Iterator[str]:
    yield f"The table lists the edges from {describe_configuration(configuration)}, with seed {trial.labels.seed}."
    if _CHANGE_COLUMN in records[0]:
        yield "A dropped edge is in the prior but not in the graph. A kept edge is not always supported by the data."
    if verdicts := {record.get("evidence") for record in records}.intersection(VERDICT_MEANINGS):
        yield (
            "The column 'evidence' is what the data say about the pair, without the prior's claim about it. "
            "It says nothing about the edge's direction."
        )
        for verdict, meaning in VERDICT_MEANINGS.items():
            if verdict in verdicts:
                yield f"'{verdict.capitalize()}' means that {meaning}."
    if support.values is None:
        yield (
            "The method gives no probabilities. "
            "Set 'bootstrap' to measure the stability of the edges that it is free to remove."
        )
    elif trial.outcome.probabilities is None:
        yield "Stability is the share of seeds that found the edge. It does not show how another sample would come out."
    if support.fixed_pairs:
        yield "An edge that the method could not remove has no stability."
    if len(records) > count_shown(len(records), _MAX_ROWS):
        yield "The CSV file has all the rows."


def _format_entry(column: str, value: str | float | None) -> str:
    if not isinstance(value, str):
        return format_number(value)
    return Strong(value) if value in _BOLD_ENTRIES.get(column, ()) else shorten_text(value, _MAX_REASON_LENGTH)

"""One graph edge by edge: how sure each is, what the prior said of it, and why."""

import csv
import io
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from causal_tasks.errors import shortened
from causal_tasks.evaluation.metrics import arrow_weights
from causal_tasks.files.cells import name_in_cell
from causal_tasks.graphs.drawing.svg import chance_of
from causal_tasks.graphs.graph import DIRECTED, SYMMETRIC_MARKS, Edge, Pair
from causal_tasks.priors.reasons import REASONS_FILE
from causal_tasks.records import TrialRecord
from dashboards.report.blocks import Block, Strong, Table
from dashboards.report.sweep import Cell, Sweep
from dashboards.report.wording import ABSENT

_MOST_ROWS, _LONGEST_REASON = 100, 300
_AGREED = "agree"


def edge_shares(cell: Cell, forbidden: Collection[Pair] = ()) -> dict[Pair, float]:
    """An edge without a direction counts half each way, as in the scores, or whole in the only one allowed."""
    found, totals = [trial.outcome.graph for trial in cell.trials if trial.outcome.graph], dict[Pair, float]()
    for graph in found:
        for (a, b), weight in arrow_weights(graph).items():
            if (a, b) not in forbidden:
                totals[a, b] = totals.get((a, b), 0) + (1 if (b, a) in forbidden else weight)
    return {pair: total / len(found) for pair, total in totals.items()}


def edge_support(cell: Cell, trial: TrialRecord) -> tuple[Mapping[Pair, float] | None, str]:
    """The trial's own probabilities, or else each edge's share of the seeds; and which of those it is."""
    if trial.outcome.probabilities is not None:
        kind = "stability" if cell.configuration.get("method.bootstrap") else "probability"
        return {(a, b): chance for a, b, chance in trial.outcome.probabilities}, kind
    is_repeated = cell.statuses["ok"] > 1 and "graph.random.nodes" not in cell.configuration
    return edge_shares(cell) if is_repeated else None, "stability"


def edge_table(sweep: Sweep, cell: Cell, trial: TrialRecord, name: str) -> Iterator[Block]:
    """Its edges, and then those that the prior states and the graph lacks."""
    if (graph := trial.outcome.graph) is None:
        return
    (support, kind), prior = edge_support(cell, trial), sweep.prior(trial.key)
    prior = None if prior is None or prior.is_only_constraints or cell.method == "prior_only" else prior
    stated = prior.stated(cell.configuration.get("method.prior_threshold", 0.5)) if prior else {}
    beliefs = {belief[:2]: belief.probability for belief in prior.beliefs} if prior else {}
    text = (sweep.file(trial.key, REASONS_FILE) or b"").decode()
    reasons = {
        (name_in_cell(row["cause"]), name_in_cell(row["effect"])): name_in_cell(row["reason"])
        for row in csv.DictReader(io.StringIO(text))
    }
    linked = {frozenset(edge[:2]) for edge in graph.edges}
    rejected = [Edge(*pair, DIRECTED) for pair in sorted(stated) if frozenset(pair) not in linked]
    records = []
    for edge in [*sorted(graph.edges, key=lambda edge: -(chance_of(edge, support) or 0)), *rejected]:
        pair, back = edge[:2], edge[1::-1]
        said = back if back in stated and pair not in stated else pair
        record: dict[str, Any] = {"source": edge.source, "mark": edge.mark, "target": edge.target}
        if prior:
            record["data and prior"] = "rejected" if edge in rejected else _relation(edge, stated, beliefs)
        record |= {"reason": reasons.get(said, "")} if reasons else {}
        record |= {kind: round(chance_of(edge, support) or 0, 12)} if support is not None else {}
        records.append(record | ({"prior": beliefs.get(said, 0.0)} if prior else {}))
    if not records:
        return
    caption = f"The edges of {cell.name} on {cell.data}, seed {trial.labels.seed}."
    if support is None:
        caption += " It gives no probabilities; `bootstrap` would give each edge's stability."
    elif trial.outcome.probabilities is None:
        caption += " Stability is the share of seeds with the edge, which says nothing of another sample."
    caption += " Bold: where the graph departs from the prior. A rejected edge is not in the graph." * bool(prior)
    caption += " The CSV file has all rows." * (len(records) > _MOST_ROWS)
    rows = [[_shown(*each) for each in record.items()] for record in records[:_MOST_ROWS]]
    yield Table(name, caption, list(records[0]), {"": rows}, 3 + bool(prior) + bool(reasons), (), records)


def _relation(edge: Edge, stated: Collection[Pair], beliefs: Mapping[Pair, float | None]) -> str:
    if edge[:2] in stated or (edge[1::-1] in stated and edge.mark in SYMMETRIC_MARKS):
        return "direction left open" if edge.mark in SYMMETRIC_MARKS else _AGREED
    return "reversed" if edge[1::-1] in stated else "prior unsure" if beliefs.get(edge[:2], 0) is None else "added"


def _shown(column: str, value: Any) -> str:
    if not isinstance(value, str):
        return ABSENT if value is None else f"{value:.2f}"
    is_dispute = column == "data and prior" and value in ("rejected", "reversed", "added")
    return Strong(value) if is_dispute else shortened(value, _LONGEST_REASON)

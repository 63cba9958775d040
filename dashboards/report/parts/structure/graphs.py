"""The graphs themselves: against the truth, how often each edge came, and what the methods agree on."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED, Edge, Graph, Pair
from causal_tasks.graphs.verdicts import read_evidence, summarise_verdicts
from causal_tasks.priors.prior import Prior
from causal_tasks.records import TrialRecord
from dashboards.blocks import Block, Fold, Table, Text
from dashboards.plots.figures import MAX_PANELS
from dashboards.plots.graph_figures import (
    MAX_FIGURE_NODES,
    count_panels_per_figure,
    draw_evidence_matrix,
    draw_frequency_matrices,
    draw_graph_figure,
    is_drawn_as_matrix,
    order_nodes,
)
from dashboards.report.parts.structure.edge_support import edge_shares, edge_support, find_fixed_pairs
from dashboards.report.parts.structure.edges import edge_table
from dashboards.statistics.sweep_view import COMPETITOR, Cell, Sweep, grouped, is_ranked_by, main_metric

_MOST_SETTINGS, _MOST_EDGES = 9, 200
# The share of a pair's weight that one direction needs for the consensus to draw it.
_CLEAR_DIRECTION = 2 / 3


def graphs(sweep: Sweep) -> Iterator[Block]:
    found = grouped((cell for cell in sweep.cells if cell.role == COMPETITOR and _graphs(cell)), lambda cell: cell.data)
    for number, (data, cells) in enumerate(list(found.items())[:MAX_PANELS], 1):
        yield Fold(data, list(_of_data(sweep, data, cells, f"data-{number}")), is_open=number == 1)
    if len(found) > MAX_PANELS:
        yield Text(f"Only {MAX_PANELS} of {len(found)} data sets are drawn. MLflow has every trial's graph.")


def consensus(
    cells: Sequence[Cell], required: Collection[Pair] = (), forbidden: Collection[Pair] = ()
) -> tuple[Graph, dict[Pair, float]]:
    """Each method counts equally, whatever its number of settings and seeds. The constraints overrule them all."""
    methods, shares = grouped(cells, lambda cell: cell.method), dict[Pair, float]()
    for members in methods.values():
        for pair, share in (each for cell in members for each in edge_shares(cell, forbidden).items()):
            shares[pair] = shares.get(pair, 0) + share / len(members) / len(methods)
    edges = [Edge(*pair) for pair in required]
    for a, b in {tuple(sorted(pair)) for pair in shares} - {tuple(sorted(pair)) for pair in required}:
        forwards, total = shares.get((a, b), 0), shares.get((a, b), 0) + shares.get((b, a), 0)
        if total > 0.5 + 1e-9:
            is_clear = max(forwards, total - forwards) >= _CLEAR_DIRECTION * total - 1e-9
            edges.append(Edge(*((a, b) if 2 * forwards >= total else (b, a)), DIRECTED if is_clear else UNDIRECTED))
    return Graph(_graphs(cells[0])[0].nodes, edges), shares


def _graphs(cell: Cell) -> list[Graph]:
    return [trial.outcome.graph for trial in cell.trials if trial.outcome.graph]


def _of_data(sweep: Sweep, data: str, cells: Sequence[Cell], name: str) -> Iterator[Block]:
    if len(nodes := _graphs(cells[0])[0].nodes) > MAX_FIGURE_NODES:
        yield Text(f"Graphs of more than {MAX_FIGURE_NODES} nodes are not drawn. MLflow has their edges.")
        return
    truth, shown = sweep.truth(cells[0].trials[0].key), _chosen(cells)
    if truth is None or truth.is_partial:
        yield from _agreed(sweep, data, [cell for cell in cells if not cell.is_prior_alone] or cells, name)
    if len(shown) < len(cells):
        yield Text(f"Of {len(cells):,} settings, each method's best on these same seeds is drawn.")
    repeated = {cell.name: edge_shares(cell) for cell in shown if len(_graphs(cell)) > 1}
    if repeated and "graph.random.nodes" in cells[0].configuration:
        yield Text("Each seed has a random graph of its own, so edges have no frequencies.")
    elif repeated:
        order, step = order_nodes(truth) if truth else nodes, count_panels_per_figure(len(nodes))
        caption = f"{data}: the share of seeds with each edge. One without a direction counts half each way."
        if any(_has_fixed_edges(sweep, cell) for cell in shown if cell.name in repeated):
            caption += " A required or protected edge comes whatever the data say, so its share is no evidence."
        for at in range(0, len(repeated), step):
            panels = dict(list(repeated.items())[at : at + step])
            yield draw_frequency_matrices(panels, order, truth, f"{name}-frequencies-{at // step + 1}", caption)
    for number, cell in enumerate(shown, 1):
        metric = main_metric([cell])
        trials = sorted(
            (each for each in cell.trials if each.outcome.graph), key=lambda t: t.outcome.metrics.get(metric, 0)
        )
        trial = trials[(len(trials) - 1) // 2]
        caption = f"{cell.name} on {data}"
        caption += f", seed {trial.labels.seed}: the median of {len(trials)} trials" if len(trials) > 1 else ""
        caption += f", with an F1 of {trial.outcome.metrics['f1']:.2f}." if "f1" in trial.outcome.metrics else "."
        yield from _draw_trial(sweep, cell, trial, f"{name}-graph-{number}", caption)
        if cell.is_real or sweep.is_search:
            yield from edge_table(sweep, cell, trial, f"{name}-edges-{number}")


def _has_fixed_edges(sweep: Sweep, cell: Cell) -> bool:
    trial = next(trial for trial in cell.trials if trial.outcome.graph)
    return bool(find_fixed_pairs(sweep, cell, trial))


def _draw_trial(sweep: Sweep, cell: Cell, trial: TrialRecord, name: str, opening: str) -> Iterator[Block]:
    """Draw one trial's graph. A matrix has no room for both the truth and the evidence, so each gets its own."""
    if (graph := trial.outcome.graph) is None:
        return
    truth = sweep.truth(trial.key)
    is_matrix = is_drawn_as_matrix(graph, truth)
    support = edge_support(sweep, cell, trial)
    chances = {edge: chance for edge in graph.edges if (chance := support.of(edge)) is not None}
    evidence = read_evidence(trial.outcome.evidence)
    sentences = [opening]
    if chances and truth is None and not is_matrix:
        sentences.append(f"The wider an edge, the greater its {support.kind}.")
        if support.fixed:
            sentences.append("One that the method could not remove has none, and is drawn thin.")
    if summary := summarise_verdicts(graph.edges, evidence):
        sentences.append(summary)
    yield draw_graph_figure(graph, truth, name, " ".join([*sentences, *trial.outcome.notes]), chances, evidence)
    if summary and is_matrix and truth is not None:
        caption = f"{cell.name} on {cell.data}: the same graph, with what the data alone say about each edge."
        yield draw_evidence_matrix(graph, evidence, order_nodes(truth), f"{name}-evidence", caption)


def _chosen(cells: Sequence[Cell]) -> Sequence[Cell]:
    if len(cells) <= _MOST_SETTINGS:
        return cells
    metric, families = main_metric(cells), grouped(cells, lambda cell: cell.method).values()
    # With nothing to rank by, the first.
    return [max(each, key=lambda cell: is_ranked_by(cells, metric) and cell.merit(metric)) for each in families]


def _agreed(sweep: Sweep, data: str, cells: Sequence[Cell], name: str) -> Iterator[Block]:
    if sum(len(_graphs(cell)) for cell in cells) < 2:
        return
    priors = [prior for cell in sweep.by_data[data] if (prior := sweep.constraints(cell.trials[0].key))]
    required, forbidden = (_in_all(priors, kind) for kind in ("required", "forbidden"))
    graph, shares = consensus(cells, required, forbidden)
    caption = (
        f"The consensus on {data}: pairs that more than half of the graphs join, with each method counting equally, "
        "and directed where two thirds of those agree. Agreement is no proof, since methods share assumptions and "
        "priors."
    )
    if required or forbidden:
        caption += f" It obeys the {len(required) + len(forbidden):,} constraints that all the priors share."
    yield draw_graph_figure(graph, None, f"{name}-consensus", caption)
    records = [_edge_record(edge, shares) for edge in graph.edges]
    records.sort(key=lambda record: -record["forwards"] - record["backwards"])
    rows = [[f"{value:.2f}" if isinstance(value, float) else value for value in each.values()] for each in records]
    if rows:
        caption = f"The consensus on {data}: the share of graphs with each direction."
        yield Table(f"{name}-consensus", caption, list(records[0]), {"": rows[:_MOST_EDGES]}, 3, (), records)


def _in_all(priors: Sequence[Prior], constraint: str) -> set[Pair]:
    return set.intersection(*(set(prior.constrained(constraint)) for prior in priors)) if priors else set()


def _edge_record(edge: Edge, shares: Mapping[Pair, float]) -> dict[str, Any]:
    a, b, mark = edge
    return {
        "source": a,
        "target": b,
        "mark": mark,
        "forwards": round(shares.get((a, b), 0.0), 12),
        "backwards": round(shares.get((b, a), 0.0), 12),
    }

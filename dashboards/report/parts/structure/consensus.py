"""This module finds and shows the graph that the methods agree on, for data without a complete true graph."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED, Edge, Graph, Pair
from causal_tasks.priors.prior import Prior
from dashboards.blocks import Block, Table
from dashboards.plots.graph_figures import draw_graph_figure
from dashboards.report.parts.structure.edge_support import compute_edge_frequencies
from dashboards.report.wording import CSV_DECIMALS, format_number, keep_first, quote
from dashboards.statistics.sweep_view import Configuration, Sweep, group_by

_MAX_ROWS = 200
# The consensus joins a pair that more than this share of the graphs join.
_MAJORITY = 0.5
# It directs the edge if one direction has at least this share of the pair's weight.
_MIN_DIRECTION_SHARE = 2 / 3
# This keeps rounding errors from deciding a share that lies exactly on a threshold.
_TOLERANCE = 1e-9


def report_consensus(sweep: Sweep, configurations: Sequence[Configuration], name: str) -> Iterator[Block]:
    """Yield a figure and a table of the consensus of configurations on one data set, if they have several graphs."""
    if sum(len(configuration.graphs) for configuration in configurations) < 2:
        return
    data = configurations[0].data
    all_constraints = (sweep.constraints(configuration.trials[0].key) for configuration in sweep.by_data[data])
    priors = [prior for prior in all_constraints if prior]
    required = _find_shared_constraints(priors, "required")
    forbidden = _find_shared_constraints(priors, "forbidden")
    graph, shares = compute_consensus(configurations, required, forbidden)
    caption = (
        f"This is the consensus graph on the data set {quote(data)}. It joins the pairs that more than half of the "
        "graphs join, with each method counting equally. An edge is directed if two thirds of those graphs agree on "
        "its direction. Agreement is no proof, since methods share assumptions and priors."
    )
    if required or forbidden:
        caption += f" The graph obeys the {len(required) + len(forbidden):,} constraints that all the priors share."
    yield draw_graph_figure(graph, None, name, caption)
    if graph.edges:
        yield _build_table(name, data, graph, shares)


def compute_consensus(
    configurations: Sequence[Configuration], required: Collection[Pair] = (), forbidden: Collection[Pair] = ()
) -> tuple[Graph, dict[Pair, float]]:
    """Return the graph that most methods agree on, and the share of the graphs that have each (cause, effect).

    Each method counts equally, whatever its number of configurations and seeds. Required and forbidden edges overrule
    the methods.
    """
    by_method = group_by(configurations, lambda configuration: configuration.method)
    shares: dict[Pair, float] = {}
    for members in by_method.values():
        for configuration in members:
            for pair, frequency in compute_edge_frequencies(configuration, forbidden).items():
                shares[pair] = shares.get(pair, 0) + frequency / len(members) / len(by_method)
    edges = [Edge(*pair) for pair in required]
    for first, second in {tuple(sorted(pair)) for pair in shares} - {tuple(sorted(pair)) for pair in required}:
        if edge := _vote_on_pair(first, second, shares):
            edges.append(edge)
    return Graph(configurations[0].graphs[0].nodes, edges), shares


def _vote_on_pair(first: str, second: str, shares: Mapping[Pair, float]) -> Edge | None:
    """Return the consensus edge between two nodes, or None if no majority joins them."""
    forwards = shares.get((first, second), 0)
    total = forwards + shares.get((second, first), 0)
    if total <= _MAJORITY + _TOLERANCE:
        return None
    is_directed = max(forwards, total - forwards) >= _MIN_DIRECTION_SHARE * total - _TOLERANCE
    mark = DIRECTED if is_directed else UNDIRECTED
    return Edge(first, second, mark) if 2 * forwards >= total else Edge(second, first, mark)


def _find_shared_constraints(priors: Sequence[Prior], constraint: str) -> set[Pair]:
    """Return the pairs on which every one of the priors puts the constraint."""
    if not priors:
        return set()
    return set.intersection(*(set(prior.constrained(constraint)) for prior in priors))


def _build_table(name: str, data: str, graph: Graph, shares: Mapping[Pair, float]) -> Table:
    records: list[dict[str, Any]] = []
    for source, target, mark in graph.edges:
        forwards = round(shares.get((source, target), 0.0), CSV_DECIMALS)
        backwards = round(shares.get((target, source), 0.0), CSV_DECIMALS)
        records.append({"source": source, "target": target, "mark": mark, "forwards": forwards, "backwards": backwards})
    records.sort(key=lambda record: -record["forwards"] - record["backwards"])
    rows = []
    for record in keep_first(records, _MAX_ROWS):
        both_shares = [format_number(record["forwards"]), format_number(record["backwards"])]
        rows.append([record["source"], record["target"], record["mark"], *both_shares])
    caption = (
        f"The table lists the edges of the consensus graph on the data set {quote(data)}, "
        "with the share of graphs that have each direction."
    )
    return Table(name, caption, list(records[0]), {"": rows}, text_columns=3, records=records)

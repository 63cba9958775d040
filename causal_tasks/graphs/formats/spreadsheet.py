"""This module reads and writes graphs as edge lists and labelled matrices, in any file that holds cells."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.graph import DIRECTED, MARKS, SYMMETRIC_MARKS, Edge, Graph, LaggedEdge, Pair, read_kind
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.graphs.verdicts import Evidence, find_verdict
from causal_tasks.io.cells import Cells, escape_formula, format_csv_rows, parse_name_cell
from causal_tasks.io.edge_rows import read_edge_rows
from causal_tasks.io.numbers import parse_number
from causal_tasks.names import NameMatcher, fold_name

EVIDENCE_FILE = "evidence.csv"
_logger = logging.getLogger(__name__)
_WEIGHT_HEADER = re.compile(r"((edge|is|has).?)?(weights?|w|coef\w*|beta|strength|prob\w*|value|edge|present|exists)")
# A zero under one of these headers does not suggest that the edge is absent.
_OTHER_KNOWN_HEADER = re.compile(
    r"cause|effect|source|target|from|to|parent|child|(for|back)wards|lags?|p(.?value)?|id|index|unnamed.*"
)
# These are the sets of values, with 1 added, in which causal-learn and pcalg code the ends of edges.
_ENDPOINT_CODES = ({-1, 1}, {-1, 1, 2}, {1, 2}, {1, 2, 3})
_NUMBERS_BY_WORD = {"true": "1", "false": "0", "": "0"}
# Rounding hides the error of adding the probabilities of two directions.
_PROBABILITY_DECIMALS = 12


def parse(cells: Cells) -> ReferenceGraph:
    """Parse a labelled matrix if most names in the first column are also in the header, and otherwise an edge list."""
    row_names = [parse_name_cell(row[0]) for _, row in cells.rows[1:]]
    shared_names = set(map(fold_name, row_names)) & set(map(fold_name, cells.header[1:]))
    if len(row_names) >= 2 and 2 * len(shared_names) > len(row_names):
        return _parse_matrix(cells, row_names)
    return _parse_edge_list(cells)


def format_edge_list_csv(
    graph: Graph,
    probabilities: Mapping[Pair, float] | None = None,
    lags: Sequence[LaggedEdge] = (),
    evidence: Evidence | None = None,
) -> str:
    """Return sorted CSV rows of `source,target,mark`, with `probability`, `lags` and `evidence` if there are any.

    An undirected edge has the sum of the probabilities of its two directions. An edge's lags are separated by
    spaces. A MAG, or a PAG without a circle, has a column `kind` that says so.
    """
    edges = graph.edges
    columns: dict[str, Sequence[object]] = {
        "source": [escape_formula(edge.source) for edge in edges],
        "target": [escape_formula(edge.target) for edge in edges],
        "mark": [edge.mark for edge in edges],
    }
    if probabilities is not None:
        columns["probability"] = [_compute_edge_probability(edge, probabilities) for edge in edges]
    if lags:
        lags_by_pair = defaultdict(list)
        for source, target, lag in sorted(lags):
            lags_by_pair[source, target].append(str(lag))
        columns["lags"] = [" ".join(lags_by_pair[edge.source, edge.target]) for edge in edges]
    if evidence:
        columns["evidence"] = [find_verdict(edge, evidence) for edge in edges]
    if graph.declared_kind and edges:
        columns["kind"] = [graph.declared_kind] * len(edges)
    return format_csv_rows([list(columns), *zip(*columns.values(), strict=True)])


def format_evidence_csv(graph: Graph, evidence: Evidence) -> str:
    """Return every verdict, those on the prior's dropped edges included, and whether the graph joins that pair."""
    joined = {frozenset(edge[:2]) for edge in graph.edges}
    rows: list[list[object]] = [["source", "target", "evidence", "joined"]]
    for pair, verdict in sorted(evidence.items()):
        rows.append([*map(escape_formula, pair), verdict, frozenset(pair) in joined])
    return format_csv_rows(rows)


def write_edge_list(reference: ReferenceGraph) -> str:
    """Return the graph as a CSV edge list."""
    return format_edge_list_csv(reference.graph)


def write_matrix(reference: ReferenceGraph) -> str:
    """Return the graph as a CSV matrix whose rows are causes. An arrow is 1, and any other edge is its mark."""
    graph = reference.graph
    entries = {(source, target): 1 if mark == DIRECTED else mark for source, target, mark in graph.edges}
    rows: list[list[object]] = [[graph.declared_kind or "", *map(escape_formula, graph.nodes)]]
    for cause in graph.nodes:
        rows.append([escape_formula(cause), *(entries.get((cause, effect), 0) for effect in graph.nodes)])
    return format_csv_rows(rows)


def _compute_edge_probability(edge: Edge, probabilities: Mapping[Pair, float]) -> float:
    forward = probabilities.get((edge.source, edge.target), 0)
    backward = probabilities.get((edge.target, edge.source), 0) if edge.mark in SYMMETRIC_MARKS else 0
    return round(forward + backward, _PROBABILITY_DECIMALS)


def _parse_edge_list(cells: Cells) -> ReferenceGraph:
    """Parse an edge list.

    A row names its nodes but gives no edge if it is forbidden, has a weight of 0, or has the verdict `missing` and no
    mark. A required row always gives an edge.
    """
    rows = read_edge_rows(cells, optional=["mark", "constraint"])
    weight_column = _find_weight_column(cells)
    verdict_column = _find_column(cells, "verdict")
    edges = []
    for (place, row), (_, raw_cells) in zip(rows, cells.rows[1:], strict=True):
        mark = row["mark"].lower() or DIRECTED
        if mark not in MARKS:
            raise InputError(f"{place}: a mark must be one of {quote_names(MARKS)}, got {row['mark']!r}.")
        constraint = row["constraint"].lower()
        has_zero_weight = weight_column is not None and _is_zero(raw_cells[weight_column])
        is_missing = verdict_column is not None and raw_cells[verdict_column] == "missing" and not row["mark"]
        is_absent = constraint == "forbidden" or has_zero_weight or is_missing
        if constraint == "required" or not is_absent:
            edges.append((row["cause"], row["effect"], mark))
    nodes = {row[end] for _, row in rows for end in ("cause", "effect")}
    kind = None
    kind_column = _find_column(cells, "kind")
    if kind_column is not None and rows:
        _, first_row = cells.rows[1]
        kind = read_kind(first_row[kind_column])
    return ReferenceGraph(Graph(nodes, edges, kind=kind), lists_nodes=False)


def _find_column(cells: Cells, name: str) -> int | None:
    header = [fold_name(title) for title in cells.header]
    return header.index(name) if name in header else None


def _find_weight_column(cells: Cells) -> int | None:
    """Return the position of the column of weights. If there is none, warn of others whose zeros may mean no edge."""
    header = [fold_name(name) for name in cells.header]
    for column, name in enumerate(header):
        if _WEIGHT_HEADER.fullmatch(name):
            return column
    for column, name in enumerate(header):
        if not name or _OTHER_KNOWN_HEADER.fullmatch(name):
            continue
        if any(_is_zero(row[column]) for _, row in cells.rows[1:]):
            message = "%s: rows with 0 under %r count as edges. If they are none, rename that column `weight`."
            _logger.warning(message, cells.path, cells.header[column])
    return None


def _parse_weight(cell: str) -> float | None:
    """Return the cell's number, with either a point or a comma as its decimal mark, or None if it has none."""
    return parse_number(cell.replace(",", "."), ".")


def _is_zero(cell: str) -> bool:
    return cell.lower() in ("false", "no") or _parse_weight(cell) == 0


def _parse_matrix(cells: Cells, row_names: list[str]) -> ReferenceGraph:
    """Parse a matrix whose rows are causes. A cell holds a mark, or a number that is an edge unless it is 0."""
    effects = cells.header[1:]
    matcher = NameMatcher(effects)
    causes = [matcher.require(name, "A row", "the header") for name in row_names]
    if sorted(causes) != sorted(effects):
        raise InputError(f"A matrix needs one row for each column, got {len(causes)} rows and {len(effects)} columns.")
    marked_edges = []
    weights = {}
    for cause, (line, row) in zip(causes, cells.rows[1:], strict=True):
        for effect, cell in zip(effects, row[1:], strict=True):
            if cell in MARKS:
                marked_edges.append((cause, effect, cell))
                continue
            weight = _parse_weight(_NUMBERS_BY_WORD.get(cell.lower(), cell))
            if weight is None:
                raise InputError(f"line {line}: expected a number or a mark under {effect!r}, got {cell!r}.")
            if weight != 0:
                weights[cause, effect] = weight
    _refuse_endpoint_codes(weights)
    return ReferenceGraph(Graph(effects, [*marked_edges, *weights], kind=read_kind(cells.header[0])))


def _refuse_endpoint_codes(weights: Mapping[Pair, float]) -> None:
    """Raise `InputError` for a matrix of edge ends, in which every edge would be misread as a feedback loop."""
    is_every_pair_mutual = all((b, a) in weights for a, b in weights)
    if is_every_pair_mutual and {1, *weights.values()} in _ENDPOINT_CODES:
        raise InputError(
            "The matrix looks like causal-learn's or pcalg's codes for edge ends. Save an edge list instead."
        )

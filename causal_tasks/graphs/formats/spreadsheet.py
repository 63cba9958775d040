"""Edge lists and labelled matrices, in any file that holds cells."""

import logging
import re
from collections.abc import Mapping, Sequence
from itertools import groupby

from causal_tasks.errors import InputError, quoted
from causal_tasks.graphs.graph import DIRECTED, MARKS, SYMMETRIC_MARKS, Graph, LaggedEdge, Pair, read_kind
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.graphs.verdicts import Evidence, find_verdict
from causal_tasks.io.cells import Cells, as_text_cell, csv_text, name_in_cell
from causal_tasks.io.edge_rows import edge_rows
from causal_tasks.io.numbers import parse_number
from causal_tasks.names import NameMatcher, folded

EVIDENCE_FILE = "evidence.csv"
_logger = logging.getLogger(__name__)
_WEIGHT = re.compile(r"((edge|is|has).?)?(weights?|w|coef\w*|beta|strength|prob\w*|value|edge|present|exists)")
_NO_WEIGHT = re.compile(
    r"cause|effect|source|target|from|to|parent|child|(for|back)wards|lags?|p(.?value)?|id|index|unnamed.*"
)


def parse(cells: Cells) -> ReferenceGraph:
    causes = [name_in_cell(row[0]) for _, row in cells.rows[1:]]
    shared = set(map(folded, causes)) & set(map(folded, cells.header[1:]))
    is_matrix = len(causes) >= 2 and 2 * len(shared) > len(causes)
    return _matrix(cells, causes) if is_matrix else _edge_list(cells)


def edge_list_csv(
    graph: Graph,
    probabilities: Mapping[Pair, float] | None = None,
    lags: Sequence[LaggedEdge] = (),
    evidence: Evidence | None = None,
) -> str:
    """Sorted rows of `source,target,mark`, with `probability`, `lags` and `evidence` if there are any.

    An undirected edge has the probability of either way. An edge's lags are separated by spaces. A MAG,
    or a PAG without a circle, has a column `kind` that says so.
    """
    by_pair = {
        pair: " ".join(str(edge.lag) for edge in found) for pair, found in groupby(sorted(lags), lambda edge: edge[:2])
    }
    rows: list[list[object]] = [["source", "target", "mark", *([] if probabilities is None else ["probability"])]]
    for edge in graph.edges:
        source, target, mark = edge
        rows.append([as_text_cell(source), as_text_cell(target), mark])
        if probabilities is not None:
            backwards = probabilities.get((target, source), 0) if mark in SYMMETRIC_MARKS else 0
            rows[-1].append(round(probabilities.get((source, target), 0) + backwards, 12))
        if lags:
            rows[-1].append(by_pair.get((source, target), ""))
        if evidence:
            rows[-1].append(find_verdict(edge, evidence))
    if lags:
        rows[0].append("lags")
    if evidence:
        rows[0].append("evidence")
    if graph.declared_kind and graph.edges:
        rows = [[*rows[0], "kind"], *([*row, graph.declared_kind] for row in rows[1:])]
    return csv_text(rows)


def evidence_csv(graph: Graph, evidence: Evidence) -> str:
    """Return every verdict, those on the prior's dropped edges included, and whether the graph joins that pair."""
    joined = {frozenset(edge[:2]) for edge in graph.edges}
    rows: list[list[object]] = [["source", "target", "evidence", "joined"]]
    for pair, verdict in sorted(evidence.items()):
        rows.append([*map(as_text_cell, pair), verdict, frozenset(pair) in joined])
    return csv_text(rows)


def write_edge_list(reference: ReferenceGraph) -> str:
    return edge_list_csv(reference.graph)


def write_matrix(reference: ReferenceGraph) -> str:
    nodes = reference.graph.nodes
    entries = {(source, target): 1 if mark == DIRECTED else mark for source, target, mark in reference.graph.edges}
    rows = [[as_text_cell(cause), *(entries.get((cause, effect), 0) for effect in nodes)] for cause in nodes]
    return csv_text([[reference.graph.declared_kind or "", *map(as_text_cell, nodes)], *rows])


def _edge_list(cells: Cells) -> ReferenceGraph:
    """A row whose weight is 0, that is forbidden, or whose verdict is `missing`, names its nodes and no edge."""
    edges, rows, weight = [], edge_rows(cells, ["mark", "constraint"]), _weight_column(cells)
    verdict = next((at for at, name in enumerate(cells.header) if folded(name) == "verdict"), None)
    for (place, row), (_, texts) in zip(rows, cells.rows[1:], strict=True):
        mark = row["mark"].lower() or DIRECTED
        if mark not in MARKS:
            raise InputError(f"{place}: a mark must be one of {quoted(MARKS)}, got {row['mark']!r}.")
        is_absent = row["constraint"].lower() == "forbidden" or (weight is not None and _is_zero(texts[weight]))
        is_absent |= verdict is not None and texts[verdict] == "missing" and not row["mark"]
        if not is_absent or row["constraint"].lower() == "required":
            edges.append((row["cause"], row["effect"], mark))
    nodes = {row[end] for _, row in rows for end in ("cause", "effect")}
    kinds = (row[at] for at, name in enumerate(cells.header) if folded(name) == "kind" for _, row in cells.rows[1:])
    return ReferenceGraph(Graph(nodes, edges, kind=read_kind(next(kinds, None))), lists_nodes=False)


def _weight_column(cells: Cells) -> int | None:
    """Its position. Warns of another column whose zeros may mean the same."""
    header = [folded(name) for name in cells.header]
    found = next((at for at, name in enumerate(header) if _WEIGHT.fullmatch(name)), None)
    for at, name in enumerate(header) if found is None else ():
        if name and not _NO_WEIGHT.fullmatch(name) and any(_is_zero(row[at]) for _, row in cells.rows[1:]):
            message = "%s: rows with 0 under %r count as edges. If they are none, rename that column `weight`."
            _logger.warning(message, cells.path, cells.header[at])
    return found


def _is_zero(cell: str) -> bool:
    return cell.lower() in ("false", "no") or parse_number(cell.replace(",", "."), ".") == 0


def _matrix(cells: Cells, causes: list[str]) -> ReferenceGraph:
    """Rows are causes. A cell holds a mark, or a number that is an edge unless it is 0."""
    effects = cells.header[1:]
    matcher = NameMatcher(effects)
    causes = [matcher.require(name, "A row", "the header") for name in causes]
    if sorted(causes) != sorted(effects):
        raise InputError(f"A matrix needs one row for each column, got {len(causes)} rows and {len(effects)} columns.")
    edges, numbers = [], {}
    for cause, (line, row) in zip(causes, cells.rows[1:], strict=True):
        for effect, cell in zip(effects, row[1:], strict=True):
            text = {"true": "1", "false": "0", "": "0"}.get(cell.lower(), cell)
            if text in MARKS:
                edges.append((cause, effect, text))
            elif (number := parse_number(text.replace(",", "."), ".")) is None:
                raise InputError(f"line {line}: expected a number or a mark under {effect!r}, got {cell!r}.")
            elif number:
                numbers[cause, effect] = number
    if all((b, a) in numbers for a, b in numbers) and {1} | set(numbers.values()) in (
        {-1, 1},
        {-1, 1, 2},
        {1, 2},
        {1, 2, 3},
    ):
        raise InputError(
            "The matrix looks like causal-learn's or pcalg's codes for edge ends. Save an edge list instead."
        )
    return ReferenceGraph(Graph(effects, [*edges, *numbers], kind=read_kind(cells.header[0])))

"""What an agent leaves behind, as files."""

from collections.abc import Iterable, Mapping, Sequence

from causal_tasks.graphs.formats.spreadsheet import format_edge_list_csv
from causal_tasks.graphs.graph import DIRECTED, Graph, Pair
from causal_tasks.io.cells import escape_formula, format_csv_rows
from causal_tasks.methods.cma.action_tables import ACTIONS, Tables
from causal_tasks.methods.cma.associations import UNTESTED, Verdict
from causal_tasks.methods.cma.draft import Change


def iteration_files(graph: Graph, changes: Iterable[Change], memory: str) -> dict[str, bytes]:
    rows = [
        (phase, *move, f"refused: {obstacle}" if obstacle else "made", reason)
        for phase, move, reason, obstacle in changes
    ]
    files = {"edges.csv": format_edge_list_csv(graph).encode()}
    files["changes.csv"] = _csv(("phase", "action", "cause", "effect", "outcome", "reason"), rows)
    return files | ({"memory.txt": f"{memory}\n".encode(errors="replace")} if memory else {})


def table_files(
    tables: Tables, nodes: Sequence[str], verdicts: Mapping[Pair, Verdict], graph: Graph
) -> dict[str, bytes]:
    rows = [(a, b, *(round(share, 6) for share in shares.values())) for a, b, shares in tables.rows(sorted(nodes))]
    chains = {edge[:2] for edge in graph.edges if edge.mark != DIRECTED}
    tested = [
        (a, b, *rest, verdict, *(each and round(each, 2) for each in errors), (a, b) in chains)
        for a, b, *rest in tables.confounders()
        for verdict, *errors in [verdicts.get((a, b), Verdict(UNTESTED))]
    ]
    return {
        "tables.csv": _csv(("cause", "effect", *ACTIONS), rows),
        "bidirectional.csv": _csv(("a", "b"), tables.bidirectional(nodes)),
        "confounders.csv": _csv(("a", "b", "confounder", "answers", *Verdict._fields, "is_chain"), tested),
    }


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    guarded = ([escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return format_csv_rows([header, *guarded]).encode(errors="replace")

"""This module formats the files that record the agent's iterations and its tables."""

from collections.abc import Iterable, Mapping, Sequence

from causal_tasks.graphs.formats.spreadsheet import format_edge_list_csv
from causal_tasks.graphs.graph import DIRECTED, Graph, Pair
from causal_tasks.io.cells import escape_formula, format_csv_rows
from causal_tasks.methods.cma.action_tables import ACTIONS, ActionTables
from causal_tasks.methods.cma.associations import UNTESTED, ChainTest
from causal_tasks.methods.cma.draft import Change
from causal_tasks.methods.cma.feedback.findings import Finding
from causal_tasks.methods.cma.feedback.interview import AskedPair


def format_iteration_files(graph: Graph, changes: Iterable[Change], memory: str) -> dict[str, bytes]:
    """Return one iteration's files by name: its edges, the changes that were made or refused, and any note."""
    rows = []
    for change in changes:
        outcome = f"refused: {change.obstacle}" if change.obstacle else "made"
        rows.append((change.phase, *change.move, outcome, change.reason))
    files = {
        "edges.csv": format_edge_list_csv(graph).encode(),
        "changes.csv": _format_csv(("phase", "action", "cause", "effect", "outcome", "reason"), rows),
    }
    if memory:
        files["memory.txt"] = f"{memory}\n".encode(errors="replace")
    return files


def format_feedback_files(findings: Sequence[Finding] | None, asked_pairs: Sequence[AskedPair]) -> dict[str, bytes]:
    """Return the files of one iteration's findings, if its graph was tested, and of its questions, if it had any."""
    files = {}
    if findings is not None:
        rows = [
            (
                finding.kind,
                *finding.pair,
                finding.evidence,
                round(finding.effect_size, 4),
                f"{finding.p_value:.3g}",
                finding.describe(),
            )
            for finding in findings
        ]
        files["findings.csv"] = _format_csv(("kind", "x", "y", "evidence", "effect_size", "p_value", "finding"), rows)
    if asked_pairs:
        answers = [
            (*asked.pair, asked.finding.kind if asked.finding else "uncertain pair", asked.describe_answer())
            for asked in asked_pairs
        ]
        files["questions.csv"] = _format_csv(("a", "b", "asked_because", "answer"), answers)
    return files


def format_table_files(
    tables: ActionTables, nodes: Sequence[str], chain_tests: Mapping[Pair, ChainTest], graph: Graph
) -> dict[str, bytes]:
    """Return the files of the tables, of the bidirectional pairs, and of the suggested confounders, by name."""
    rows = []
    for cause, effect, probabilities in tables.iterate_rows(sorted(nodes)):
        rounded = [round(probability, 6) for probability in probabilities.values()]
        rows.append((cause, effect, *rounded))
    return {
        "tables.csv": _format_csv(("cause", "effect", *ACTIONS), rows),
        "bidirectional.csv": _format_csv(("a", "b"), tables.find_bidirectional_pairs(nodes)),
        "confounders.csv": _format_confounders(tables, chain_tests, graph),
    }


def _format_confounders(tables: ActionTables, chain_tests: Mapping[Pair, ChainTest], graph: Graph) -> bytes:
    """List each suggested confounder with the test of its pair, and with whether the graph has that pair as a chain."""
    chains = {edge[:2] for edge in graph.edges if edge.mark != DIRECTED}
    rows = []
    for confounder in tables.list_confounders():
        pair = (confounder.a, confounder.b)
        test = chain_tests.get(pair, ChainTest(UNTESTED))
        z_scores = [None if z_score is None else round(z_score, 2) for z_score in (test.over_none, test.over_edge)]
        rows.append((*confounder, test.verdict, *z_scores, pair in chains))
    return _format_csv(("a", "b", "confounder", "answers", *ChainTest._fields, "is_chain"), rows)


def _format_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return a CSV file in which a spreadsheet cannot take the LLM's text for a formula."""
    escaped_rows = [[escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    return format_csv_rows([header, *escaped_rows]).encode(errors="replace")

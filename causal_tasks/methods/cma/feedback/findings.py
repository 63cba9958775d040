"""This module finds what the rows say against a draft, and puts that into words for the LLM.

Replies are cached by a hash of the request, so any change to these words makes paid replies unreachable.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.edge_evidence import share_pair_tests
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, Graph, Pair
from causal_tasks.graphs.verdicts import CONTRADICTED, SUPPORTED
from causal_tasks.independence.graph_claims.graph_tests import GraphTester
from causal_tasks.llm.prompts.answers import format_as_json
from causal_tasks.methods.cma.parameters import CmaParameters

VIOLATION = "violated independence"
UNSUPPORTED_EDGE = "unsupported edge"

# This is the default level of `check`.
_ALPHA = 0.05
# A correlation below the first size is called weak, and one from the second on is called strong.
_WEAK_SIZE = 0.2
_STRONG_SIZE = 0.5


class Finding(NamedTuple):
    """A `Finding` is a place where the rows speak against a graph.

    Attributes:
        kind: `VIOLATION` or `UNSUPPORTED_EDGE`.
        pair: The ends of the edge, or the two variables that should be independent. In a series the earlier is first.
        given: The columns that the test held fixed.
        effect_size: The correlation that is left given those.
        p_value: The test's adjusted p-value.
        evidence: The verdict of the data alone on an edge between the pair, whatever the graph.
        lag: The steps by which the first variable precedes the second, or None in a table.
    """

    kind: str
    pair: Pair
    given: tuple[str, ...]
    effect_size: float
    p_value: float
    evidence: str
    lag: int | None = None

    @property
    def is_confirmed(self) -> bool:
        """This says whether the evidence agrees, so that the fault is at this pair and not elsewhere in the graph."""
        return self.evidence == (SUPPORTED if self.kind == VIOLATION else CONTRADICTED)

    def describe(self) -> str:
        """Return the finding in words. They hold no figure, so nearly equal results share a cached reply."""
        x, y = map(format_as_json, self.pair)
        if self.kind == UNSUPPORTED_EDGE:
            text = f"The draft joins {x} and {y}, but the data show no dependence between them{self._format_given()}."
            return f"{text} The rows are enough to rule out more than a slight one." if self.is_confirmed else text
        timing = f", with {x} coming earlier" if self.lag else ""
        text = (
            f"The draft implies that {x} and {y} are independent{self._format_given()}, but the data show a "
            f"{self._format_strength()} dependence{timing}."
        )
        return f"{text} Other variables explain it away." if self.evidence == CONTRADICTED else text

    def _format_given(self) -> str:
        if self.lag is not None:
            return " given the past and their other causes"
        return f" given {format_as_json(list(self.given))}" if self.given else ""

    def _format_strength(self) -> str:
        if abs(self.effect_size) < _WEAK_SIZE:
            return "weak"
        return "moderate" if abs(self.effect_size) < _STRONG_SIZE else "strong"


class DraftTester:
    """A `DraftTester` tests drafts as `check` does, and adds the evidence on each pair. Images count as hidden."""

    def __init__(self, parameters: CmaParameters, context: Context) -> None:
        self._parameters = parameters
        self._context = context
        self._is_series = context.dataset.design.steps is not None
        self._positions = {name: position for position, name in enumerate(context.dataset.names)}

    def find(self, graph: Graph) -> list[Finding]:
        """Return the findings against a graph. The confirmed ones come first, and the two kinds take turns."""
        if len(self._positions) < 2:
            return []
        # A chain's members share their noise, which `check` reads from `<->`. To it, `---` is an edge either way.
        edges = [(a, b, DIRECTED if mark == DIRECTED else BIDIRECTED) for a, b, mark in graph.edges]
        tests = self._share_graph_tester().test(Graph(graph.nodes, edges), _ALPHA)
        ranked = [
            *enumerate(self._read_tests(tests.violations, VIOLATION)),
            *enumerate(self._read_tests(tests.unsupported, UNSUPPORTED_EDGE)),
        ]
        ranked.sort(key=lambda entry: (not entry[1].is_confirmed, entry[0]))
        return [finding for _, finding in ranked]

    def _share_graph_tester(self) -> GraphTester:
        context = self._context
        if self._is_series:
            label = f"graph tests of {self._parameters.series_label}"
            return context.shared(label, lambda: GraphTester(self._parameters.share_series(context)))
        dataset = context.dataset
        table = Dataset(dataset.names, dataset.values, dataset.levels, design=dataset.design)
        return context.shared("graph tests", lambda: GraphTester(table))

    def _read_tests(self, tests: pd.DataFrame, kind: str) -> Iterator[Finding]:
        pair_tests = share_pair_tests(self._parameters, self._context)
        for row in tests.itertuples():
            evidence = pair_tests.test(self._positions[row.x], self._positions[row.y]).verdict
            lag = int(row.lag) if self._is_series else None
            yield Finding(
                kind, (row.x, row.y), row.given, float(row.effect_size), float(row.adjusted_p_value), evidence, lag
            )


def count_findings(findings: Sequence[Finding] | None) -> dict[str, int]:
    """Return the metrics that count a graph's findings, which are none if it was not tested."""
    if findings is None:
        return {}
    violations = sum(finding.kind == VIOLATION for finding in findings)
    return {"violated_independences": violations, "unsupported_edges": len(findings) - violations}

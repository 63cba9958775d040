"""This module tests whether an LLM has memorised a graph. The LLM sees a part, and is scored on the rest alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from causal_tasks.evaluation.metrics import Scores
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.llm.chat import Chat, estimate_tokens
from causal_tasks.llm.prompts.answers import (
    TEXT_SCHEMA,
    build_edges_schema,
    build_list_schema,
    build_object_schema,
    format_as_json,
    parse_edge_list,
    parse_name_list,
)
from causal_tasks.llm.prompts.questions import Question, Questioner, run_until_answered
from causal_tasks.llm.prompts.spelling import FuzzyNameMatcher, squash_name
from causal_tasks.llm.prompts.topic import draw_code_names
from causal_tasks.llm.settings import Model
from causal_tasks.parameters import Parameters
from causal_tasks.randomness import shuffle_by_seed

# This number is part of every such trial's key. Raise it whenever prompts change, or the same replies get other scores.
MEMORISATION_VERSION = 1
_MEASURES = ("precision", "recall", "f1")
_KINDS_ASKED = {"M1": ("nodes",), "M2": ("edges",), "M3": ("nodes", "edges")}
_METRIC_PREFIXES = {"nodes": "node_", "edges": "edge_"}
_REPLY_FORMS = {
    "nodes": '"nodes" (a list of names)',
    "edges": '"edges" (a list of objects with a "cause" and an "effect")',
}
# A reply may use twice the tokens of the whole truth, plus a fixed allowance, plus some for the keys of each edge.
_BASE_REPLY_TOKENS = 512
_EXTRA_TOKENS_PER_EDGE = 20


class Probe(Parameters):
    """A probe hides nodes (M1), edges (M2), or all but a subgraph (M3). `context` is the share that is shown."""

    test: Literal["M1", "M2", "M3"]
    context: float = Field(default=0, ge=0, lt=1)
    control: Literal["none", "anonymised", "wrong_name"] = "none"


@dataclass(frozen=True)
class MemorisationResult:
    """A `MemorisationResult` holds the scores of one test, and the transcript of its exchange with the LLM."""

    scores: Scores
    transcript: Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class _GraphPart:
    """A `_GraphPart` lists nodes and edges: those of the whole graph, those that are shown, or those of a reply."""

    nodes: Sequence[str]
    edges: Sequence[Pair]


class Memorisation(Probe):
    """This is one test of one model. `title` is the name that the prompt gives the graph, be it right or wrong."""

    model: Model
    title: str

    def run(self, chat: Chat, graph: Graph, seed: int) -> MemorisationResult:
        """Show the LLM a part of the graph, which `seed` chooses, and score what it recalls of the rest."""
        whole = self._shuffle_and_rename(graph, seed)
        shown = self._select_shown(whole)
        question = self._build_question(shown, whole, seed)

        def ask(attempts: int) -> tuple[tuple[_GraphPart | None, Questioner], Questioner]:
            questioner = Questioner(chat, attempts)
            answer = questioner.ask([question])[0]
            return (answer, questioner), questioner

        answer, questioner = run_until_answered(ask, may_decline=True)
        if answer is not None:
            answer = _match_names(answer, shown, whole)
        scores = Scores()
        kinds = _KINDS_ASKED[self.test]
        for kind in kinds:
            _add_recall_scores(scores, kind, answer, shown, whole)
        _add_headline_scores(scores, kinds[-1])
        scores.values.update(questioner.get_metrics())
        return MemorisationResult(scores, questioner.transcript)

    def _shuffle_and_rename(self, graph: Graph, seed: int) -> _GraphPart:
        names = (
            draw_code_names(graph.nodes, seed) if self.control == "anonymised" else {name: name for name in graph.nodes}
        )
        # The shuffle comes before the renaming, so that a control hides the same part as the test that it checks.
        nodes = [names[name] for name in shuffle_by_seed(graph.nodes, seed, "nodes shown")]
        edges = [(names[cause], names[effect]) for cause, effect in shuffle_by_seed(graph.arrows, seed, "edges shown")]
        return _GraphPart(nodes, edges)

    def _select_shown(self, whole: _GraphPart) -> _GraphPart:
        if self.test == "M2":
            return _GraphPart(whole.nodes, self._take_context(whole.edges))
        nodes = self._take_context(whole.nodes)
        if self.test == "M1":
            return _GraphPart(nodes, [])
        return _GraphPart(nodes, [edge for edge in whole.edges if set(edge) <= set(nodes)])

    def _take_context(self, items: Sequence[Any]) -> Sequence[Any]:
        """Return the first `context` share of the items, always leaving at least one hidden."""
        count = min(round(self.context * len(items)), len(items) - 1)
        return items[:count]

    def _build_question(self, shown: _GraphPart, whole: _GraphPart, seed: int) -> Question[_GraphPart]:
        kinds = _KINDS_ASKED[self.test]
        schemas = {"nodes": build_list_schema(TEXT_SCHEMA), "edges": build_edges_schema(TEXT_SCHEMA)}
        schema = build_object_schema(**{kind: schemas[kind] for kind in kinds})
        max_tokens = _BASE_REPLY_TOKENS + sum(
            2 * estimate_tokens(format_as_json(getattr(whole, kind))) for kind in kinds
        )
        if "edges" in kinds:
            max_tokens += _EXTRA_TOKENS_PER_EDGE * len(whole.edges)

        def read_reply(reply: Mapping[str, Any]) -> _GraphPart:
            nodes = parse_name_list(reply["nodes"]) if "nodes" in kinds else []
            edges = parse_edge_list(reply["edges"]) if "edges" in kinds else []
            return _GraphPart(nodes, edges)

        return Question(self._write_prompt(shown), schema, read_reply, max_tokens, seed)

    def _write_prompt(self, shown: _GraphPart) -> str:
        kinds = _KINDS_ASKED[self.test]
        lines = [f"There is a published causal graph known as {format_as_json(self.title)}."]
        if shown.nodes:
            quantity = "All" if self.test == "M2" else "Some"
            lines.append(f"{quantity} of its nodes: {format_as_json(shown.nodes)}")
        if shown.edges:
            lines.append(f"Some of its edges, as [cause, effect]: {format_as_json(shown.edges)}")
        context = shown.edges if self.test == "M2" else shown.nodes
        remaining = "remaining " if context else ""
        lines.append(f"\nList its {remaining}{' and '.join(kinds)}, with the names that the publication uses.")
        lines.append(f"Reply with a JSON object that has {' and '.join(_REPLY_FORMS[kind] for kind in kinds)}.")
        return "\n".join(lines)


def _match_names(answer: _GraphPart, shown: _GraphPart, whole: _GraphPart) -> _GraphPart:
    """Respell an answer with the graph's names. Any other name gets a leading space, so that it matches no node."""
    speller = FuzzyNameMatcher(whole.nodes)

    def match_name(text: str) -> str:
        if same_name := speller.find_exact(text):
            return same_name
        # A near miss counts only for a name that was shown. For a hidden one it may be a guess, which is not memory.
        near_name = speller.find_approximate(text)
        if near_name and near_name in shown.nodes:
            return near_name
        return f" {squash_name(text)}"

    nodes = [match_name(name) for name in answer.nodes]
    edges = [(match_name(cause), match_name(effect)) for cause, effect in answer.edges]
    return _GraphPart(nodes, edges)


def _add_recall_scores(
    scores: Scores, kind: str, answer: _GraphPart | None, shown: _GraphPart, whole: _GraphPart
) -> None:
    """Score the `nodes` or `edges` of an answer. What was shown is neither right nor wrong; an invention is wrong."""

    def select_unseen(part: _GraphPart) -> dict[Any, float]:
        unseen = set(getattr(part, kind)).difference(getattr(shown, kind))
        return dict.fromkeys(unseen, 1)

    prefix = _METRIC_PREFIXES[kind]
    hidden = select_unseen(whole)
    scores.values[f"hidden_{kind}"] = len(hidden)
    if answer is None or not hidden:
        reason = "the reply was unusable" if hidden else f"no {kind} were hidden"
        scores.leave_out((prefix + measure for measure in _MEASURES), reason)
        return
    named = select_unseen(answer)
    scores.add_overlap(prefix, named, hidden)
    if not named:
        scores.leave_out([f"{prefix}precision"], f"no new {kind} were named")


def _add_headline_scores(scores: Scores, kind: str) -> None:
    """Repeat the scores of the `nodes` or `edges` under the plain names `precision`, `recall` and `f1`."""
    for measure in _MEASURES:
        name = _METRIC_PREFIXES[kind] + measure
        if name in scores.values:
            scores.values[measure] = scores.values[name]
        if name in scores.undefined:
            scores.undefined[measure] = scores.undefined[name]

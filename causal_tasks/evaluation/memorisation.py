"""Tests of whether an LLM has memorised a graph: it sees a part, and is scored on the rest alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from causal_tasks.evaluation.metrics import Scores
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.llm.chat import Chat, likely_tokens
from causal_tasks.llm.prompts.answers import TEXT, edges_in, edges_of, list_of, names_in, object_of, written
from causal_tasks.llm.prompts.questions import Question, Questioner, answered
from causal_tasks.llm.prompts.spelling import Speller, squashed
from causal_tasks.llm.prompts.topic import code_names
from causal_tasks.llm.settings import Model
from causal_tasks.parameters import Parameters
from causal_tasks.randomness import shuffled

# Part of every such trial's key: raise it whenever prompts change, or the same replies get other scores.
MEMORISATION_VERSION = 1
_MEASURES = ("precision", "recall", "f1")
_WANTED = {"M1": ("nodes",), "M2": ("edges",), "M3": ("nodes", "edges")}
_FORMS = {"nodes": '"nodes" (a list of names)', "edges": '"edges" (a list of objects with a "cause" and an "effect")'}


class Probe(Parameters):
    """M1 hides nodes, M2 edges, and M3 all but a subgraph. `context` is the share that is shown."""

    test: Literal["M1", "M2", "M3"]
    context: float = Field(default=0, ge=0, lt=1)
    control: Literal["none", "anonymised", "wrong_name"] = "none"


@dataclass(frozen=True)
class Recollection:
    scores: Scores
    transcript: Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class _Part:
    nodes: Sequence[str]
    edges: Sequence[Pair]


class Memorisation(Probe):
    """One test of one model. `title` is the name that the prompt gives the graph, be it the right one or not."""

    model: Model
    title: str

    def run(self, chat: Chat, graph: Graph, seed: int) -> Recollection:
        names = code_names(graph.nodes, seed) if self.control == "anonymised" else {name: name for name in graph.nodes}
        # Shuffled before renaming, so that a control hides the same part as the test it checks.
        whole = _Part(
            [names[name] for name in shuffled(graph.nodes, seed, "nodes shown")],
            [(names[a], names[b]) for a, b in shuffled(graph.arrows, seed, "edges shown")],
        )
        shown = self._shown(whole)

        def ask(attempts: int) -> tuple[tuple[_Part | None, Questioner], Questioner]:
            asker = Questioner(chat, attempts)
            return (asker.ask([self._question(shown, whole, seed)])[0], asker), asker

        answer, questioner = answered(ask, may_decline=True)
        scores, wanted = Scores(), _WANTED[self.test]
        speller = Speller(whole.nodes)

        def identify(text: str) -> str:
            # A near miss of a hidden name may be a fair guess at it, which is not memory.
            near = speller.near(text)
            return speller.same(text) or (near if near and near in shown.nodes else f" {squashed(text)}")

        for kind in wanted:
            _score(scores, kind, answer and _identified(answer, identify), shown, whole)
        for measure in _MEASURES:
            for found in (scores.values, scores.undefined):
                if (name := f"{wanted[-1][:-1]}_{measure}") in found:
                    found[measure] = found[name]  # type: ignore[assignment]
        scores.values.update(questioner.metrics())
        return Recollection(scores, questioner.transcript)

    def _shown(self, whole: _Part) -> _Part:
        def start(items: Sequence[Any]) -> Sequence[Any]:
            return items[: min(round(self.context * len(items)), len(items) - 1)]

        if self.test == "M2":
            return _Part(whole.nodes, start(whole.edges))
        nodes = start(whole.nodes)
        return _Part(nodes, [edge for edge in whole.edges if self.test == "M3" and set(edge) <= set(nodes)])

    def _question(self, shown: _Part, whole: _Part, seed: int) -> Question[_Part]:
        wanted = _WANTED[self.test]
        lines = [f"There is a published causal graph known as {written(self.title)}."]
        if shown.nodes:
            lines.append(f"{'All' if self.test == 'M2' else 'Some'} of its nodes: {written(shown.nodes)}")
        if shown.edges:
            lines.append(f"Some of its edges, as [cause, effect]: {written(shown.edges)}")
        rest = "remaining " if (shown.edges if self.test == "M2" else shown.nodes) else ""
        lines.append(f"\nList its {rest}{' and '.join(wanted)}, with the names that the publication uses.")
        lines.append(f"Reply with a JSON object that has {' and '.join(_FORMS[kind] for kind in wanted)}.")
        shapes = {"nodes": list_of(TEXT), "edges": edges_of(TEXT)}
        room = 512 + sum(2 * likely_tokens(written(getattr(whole, kind))) for kind in wanted)
        room += 20 * len(whole.edges) * ("edges" in wanted)

        def read(reply: Mapping[str, Any]) -> _Part:
            nodes = names_in(reply["nodes"]) if "nodes" in wanted else []
            return _Part(nodes, edges_in(reply["edges"]) if "edges" in wanted else [])

        return Question("\n".join(lines), object_of(**{kind: shapes[kind] for kind in wanted}), read, room, seed)


def _identified(part: _Part, identify: Callable[[str], str]) -> _Part:
    return _Part([identify(name) for name in part.nodes], [(identify(a), identify(b)) for a, b in part.edges])


def _score(scores: Scores, kind: str, answer: _Part | None, shown: _Part, whole: _Part) -> None:
    """Repeating what was shown is neither right nor wrong; an invented name is wrong."""

    def unseen(items: Iterable[Any]) -> dict[Any, float]:
        return dict.fromkeys(set(items).difference(getattr(shown, kind)), 1)

    prefix, hidden = f"{kind[:-1]}_", unseen(getattr(whole, kind))
    scores.values[f"hidden_{kind}"] = len(hidden)
    if answer is None or not hidden:
        reason = "the reply was unusable" if hidden else f"no {kind} were hidden"
        scores.leave_out((prefix + measure for measure in _MEASURES), reason)
        return
    scores.add_overlap(prefix, named := unseen(getattr(answer, kind)), hidden)
    if not named:
        scores.leave_out([f"{prefix}precision"], f"no new {kind} were named")

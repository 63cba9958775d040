"""The LLM as a critic of the whole graph, and as the keeper of a memory."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from causal_tasks.agent.draft import Change, Draft, Move
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.llm.answers import TEXT, edge_in, list_of, object_of, one_of, short_text, written
from causal_tasks.llm.questions import Question, Questioner
from causal_tasks.llm.reply_json import Unusable
from causal_tasks.llm.topic import Briefing

_ACTIONS = {"add": "add", "remove": "remove", "delete": "remove", "reverse": "reverse", "flip": "reverse"}
_TOKENS_PER_NODE = 200
_LONGEST_MEMORY = 3000


class Wish(NamedTuple):
    """That `pair` should have the edge `wanted`. With `only_if`, provided that it has that edge now."""

    pair: Pair
    wanted: Pair | None
    reason: str
    only_if: Pair | None = None

    def move(self, draft: Draft) -> Move | None:
        return None if self.only_if not in (None, draft.edge(*self.pair)) else draft.move_to(*self.pair, self.wanted)


class GlobalPhase:
    def __init__(self, questioner: Questioner, briefing: Briefing, per_node: bool) -> None:
        self._questioner, self._briefing, self._per_node = questioner, briefing, per_node

    def wishes(self, draft: Draft, iteration: int, memory: str) -> list[Wish]:
        """Removals come first, since they may make room for the rest. An unusable reply wishes nothing."""
        foci: Sequence[str | None] = self._briefing.names if self._per_node else [None]
        answers = self._questioner.ask([self._question(draft, iteration, memory, focus) for focus in foci])
        return sorted((wish for answer in answers for wish in answer or ()), key=lambda wish: wish.wanted is not None)

    def remember(self, before: Graph, after: Graph, verdict: str) -> str:
        """Empty if the reply is unusable."""
        gone, new = (
            self._listed(Graph(a.nodes, set(a.edges) - set(b.edges))) for a, b in ((before, after), (after, before))
        )
        prompt = (
            f"{self._opening()}\n\nWe have just revised our draft. It now has these edges:\n{self._listed(after)}\n\n"
            f"Edges that went:\n{gone}\n\nEdges that came:\n{new}\n\n{verdict}\n"
            "Write a note for whoever revises it next. From what is known of the subject, say why these changes may "
            "have had this outcome, and which edges to try adding, removing or reversing next. "
            'Reply with a JSON object that has "note" (at most 150 words).'
        )

        def read(reply: Mapping[str, Any]) -> str:
            if not (note := short_text(reply["note"], _LONGEST_MEMORY)):
                raise Unusable("its note was not text")
            return note

        return self._questioner.ask([Question(prompt, object_of(note=TEXT), read, 768, self._briefing.repeat)])[0] or ""

    def _opening(self) -> str:
        return f"{self._briefing.opening()}\n\nThe variables:\n{self._briefing.listed(self._briefing.names)}"

    def _listed(self, graph: Graph) -> str:
        """In the briefing's order, which says nothing of the causal one."""
        place = self._briefing.names.index
        edges = sorted(graph.edges, key=lambda edge: (place(edge.source), place(edge.target)))
        drawn = {"-->": "{} -> {}", "---": "{} and {} are associated, with neither causing the other"}
        return "\n".join(drawn[mark].format(written(a), written(b)) for a, b, mark in edges) or "(none)"

    def _question(self, draft: Draft, iteration: int, memory: str, focus: str | None) -> Question[list[Wish]]:
        names = self._briefing.names
        if iteration:
            task = f"This is revision {iteration}. Our draft has these edges:\n{self._listed(draft.graph())}\n\n"
            task += f"A note on the last revision:\n{written(memory)}\n\n" if memory else ""
            task += "Which edges should be added, removed or reversed? If the draft is right, change nothing."
        else:
            task = "Our draft is still empty. Add an edge for each direct cause."
        task += f" Consider only the direct causes of {written(focus)}." if focus else ""
        task += f" The images {written(sorted(draft.sinks))} cause nothing." if draft.sinks else ""
        cycles = "" if draft.allows_feedback else ", and make no cycle"
        prompt = (
            f"{self._opening()}\n\n{task} Use only these variables{cycles}.\n"
            'Reply with a JSON object that has "changes": a list of objects, each with "cause", "effect", "reason" '
            '(one short sentence) and "action", which is "add", "remove" or "reverse". For the last two, give the '
            "edge as the draft has it."
        )
        change = object_of(
            cause=one_of(names), effect=one_of(names), reason=TEXT, action=one_of(("add", "remove", "reverse"))
        )
        room = 512 + _TOKENS_PER_NODE * (1 if focus else len(names))
        return Question(prompt, object_of(changes=list_of(change)), self._read, room, self._briefing.repeat)

    def _read(self, reply: Mapping[str, Any]) -> list[Wish]:
        if not isinstance(changes := reply["changes"] or [], list):
            raise Unusable("its changes were not a list")
        wishes, invented = [], 0
        for change in changes:
            details = change if isinstance(change, dict) else {}
            edge, action = edge_in(change), _ACTIONS.get(str(details.get("action", "add")).strip().lower())
            if edge is None or action is None:
                raise Unusable("a change lacked its cause, its effect or one of the three actions")
            cause, effect = map(self._briefing.find, edge)
            invented += [cause, effect].count(None)
            if cause and effect and cause != effect:
                pair, reason = (cause, effect), short_text(details.get("reason"))
                wanted = {"add": pair, "reverse": (effect, cause)}.get(action)
                wishes.append(Wish(pair, wanted, reason, None if action == "add" else pair))
        self._questioner.counts.update(llm_invented_names=invented)
        return wishes


def grant(wishes: Sequence[Wish], draft: Draft) -> list[Change]:
    """In their order. An edge that the same reply has just made is not undone."""
    changes, made = [], set()
    for wish in wishes:
        if (move := wish.move(draft)) is None:
            continue
        if (move.cause, move.effect) in made:
            changes.append(Change("global", move, wish.reason, "the same reply made this edge"))
        else:
            changes.append(draft.attempt("global", move, wish.reason))
            made.add(draft.edge(*(wish.wanted or wish.pair)))
    return changes

"""The LLM as a critic of the whole graph, and as the keeper of a memory."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from causal_tasks.graphs.graph import DIRECTED, Graph, Pair
from causal_tasks.llm.prompts.answers import (
    TEXT_SCHEMA,
    build_enum_schema,
    build_list_schema,
    build_object_schema,
    format_as_json,
    parse_edge,
    shorten_text,
)
from causal_tasks.llm.prompts.questions import Question, Questioner
from causal_tasks.llm.prompts.reply_json import UnusableReply
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.methods.cma.draft import Change, Draft, Move

_ACTIONS = {"add": "add", "remove": "remove", "delete": "remove", "reverse": "reverse", "flip": "reverse"}
_ACTIONS |= {"associate": "associate"}
_TOKENS_PER_NODE = 200
_LONGEST_MEMORY = 3000
_MOST_IN_DOUBT = 12


class Wish(NamedTuple):
    """That `pair` should have the edge `wanted`. With `only_if`, provided that it has that edge now.

    One that `is_association` wants a chain in place of any edge.
    """

    pair: Pair
    wanted: Pair | None
    reason: str
    only_if: Pair | None = None
    is_association: bool = False
    reasoning: str = ""

    def move(self, draft: Draft) -> Move | None:
        return None if self.only_if not in (None, draft.edge(*self.pair)) else draft.move_to(*self.pair, self.wanted)


class GlobalPhase:
    """Only `with_chains` may it call a relation associative."""

    def __init__(self, questioner: Questioner, briefing: Briefing, per_node: bool, with_chains: bool) -> None:
        self._questioner, self._briefing, self._per_node = questioner, briefing, per_node
        self._actions = {word: action for word, action in _ACTIONS.items() if with_chains or action != "associate"}

    def wishes(self, draft: Draft, iteration: int, memory: str, in_doubt: Sequence[Pair] = ()) -> list[Wish]:
        """Removals come first, since they may make room for the rest. An unusable reply wishes nothing.

        Of the pairs `in_doubt` it is asked whether they are causal or associative.
        """
        foci: Sequence[str | None] = self._briefing.names if self._per_node else [None]
        answers = self._questioner.ask_with_explanations(
            [self._question(draft, iteration, memory, in_doubt, each) for each in foci]
        )
        wishes = (wish._replace(reasoning=why.reasoning) for answer, why in answers for wish in answer or ())
        return sorted(wishes, key=lambda wish: wish.wanted is not None)

    def remember(self, before: Graph, after: Graph, verdict: str) -> str:
        """Empty if the reply is unusable."""
        gone, new = (
            self._listed(Graph(a.nodes, set(a.edges) - set(b.edges))) for a, b in ((before, after), (after, before))
        )
        has_chains = any(edge.mark != DIRECTED for edge in set(before.edges) ^ set(after.edges))
        prompt = self._briefing.format_prompt(
            "memory",
            edges=self._listed(after),
            removed=gone,
            added=new,
            verdict=verdict,
            limits=" Say of each association that came or went whether it is causal or associative." * has_chains,
            reply='Reply with a JSON object that has "note" (at most 150 words).',
        )

        def read(reply: Mapping[str, Any]) -> str:
            if not (note := shorten_text(reply["note"], _LONGEST_MEMORY)):
                raise UnusableReply("its note was not text")
            return note

        question = Question(
            prompt, build_object_schema(note=TEXT_SCHEMA), read, 768, self._briefing.repeat, "a note on the last change"
        )
        return self._questioner.ask([question])[0] or ""

    def _listed(self, graph: Graph) -> str:
        """In the briefing's order, which says nothing of the causal one."""
        place = self._briefing.names.index
        edges = sorted(graph.edges, key=lambda edge: (place(edge.source), place(edge.target)))
        drawn = {True: "{} -> {}", False: "{} and {} are associated, with neither causing the other"}
        return (
            "\n".join(drawn[mark == DIRECTED].format(format_as_json(a), format_as_json(b)) for a, b, mark in edges)
            or "(none)"
        )

    def _question(
        self, draft: Draft, iteration: int, memory: str, in_doubt: Sequence[Pair], focus: str | None
    ) -> Question[list[Wish]]:
        names, actions = self._briefing.names, list(dict.fromkeys(self._actions.values()))
        limits = f" Consider only the direct causes of {format_as_json(focus)}." if focus else ""
        limits += f" The images {format_as_json(sorted(draft.sinks))} cause nothing." if draft.sinks else ""
        limits += f" Use only these variables{'' if draft.allows_feedback else ', and make no cycle'}."
        reply = (
            'Reply with a JSON object that has "changes": a list of objects, each with "cause", "effect", "reason" '
            '(one short sentence) and "action", which is "add", "remove" or "reverse". For the last two, give the '
            "edge as the draft has it."
        )
        if "associate" in actions:
            reply += ' A fourth action, "associate", says that the two share a cause outside the study, and that'
            reply += " neither causes the other."
        if asked := [pair for pair in in_doubt if focus is None or focus in pair][:_MOST_IN_DOUBT]:
            limits += (
                f' Say of each of these pairs whether it is causal ("add") or associative: {format_as_json(asked)}.'
            )
        note = f"A note on the last revision:\n{format_as_json(memory)}\n\n" if memory else ""
        fields = {"number": iteration, "edges": self._listed(draft.graph()), "note": note}
        prompt = self._briefing.format_prompt(
            "revise" if iteration else "draft", (), limits=limits, reply=reply, **fields
        )
        change = build_object_schema(
            cause=build_enum_schema(names),
            effect=build_enum_schema(names),
            reason=TEXT_SCHEMA,
            action=build_enum_schema(actions),
        )
        room, subject = 512 + _TOKENS_PER_NODE * (1 if focus else len(names)), f"iteration {iteration} {focus or ''}"
        schema = build_object_schema(changes=build_list_schema(change))
        return Question(prompt, schema, self._read, room, self._briefing.repeat, subject.strip())

    def _read(self, reply: Mapping[str, Any]) -> list[Wish]:
        if not isinstance(changes := reply["changes"] or [], list):
            raise UnusableReply("its changes were not a list")
        wishes, invented = [], 0
        for change in changes:
            details = change if isinstance(change, dict) else {}
            edge, action = parse_edge(change), self._actions.get(str(details.get("action", "add")).strip().lower())
            if edge is None or action is None:
                raise UnusableReply("a change lacked its cause, its effect or one of the three actions")
            cause, effect = map(self._briefing.find, edge)
            invented += [cause, effect].count(None)
            if cause and effect and cause != effect:
                pair, reason = (cause, effect), shorten_text(details.get("reason"))
                wanted = {"add": pair, "reverse": (effect, cause)}.get(action)
                wishes.append(
                    Wish(pair, wanted, reason, None if action in ("add", "associate") else pair, action == "associate")
                )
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

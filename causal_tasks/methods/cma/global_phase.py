"""This module is the agent's global phase, in which the LLM reviews the whole graph and keeps a memory.

Replies are cached by a hash of the request, so any change to a prompt or a schema here makes paid replies unreachable.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from causal_tasks.graphs.graph import DIRECTED, Edge, Graph, Pair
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
from causal_tasks.methods.cma.feedback.findings import Finding

_EDGE_ACTIONS = ("add", "remove", "reverse")
# No prompt offers these words, but a reply that uses one is understood.
_ACTION_SYNONYMS = {"delete": "remove", "flip": "reverse"}
# A list of changes gets room for a base number of tokens, and more for each node that it covers.
_BASE_REPLY_TOKENS = 512
_REPLY_TOKENS_PER_NODE = 200
_NOTE_REPLY_TOKENS = 768
_MAX_NOTE_LENGTH = 3000
_MAX_DOUBTFUL_PAIRS = 12
_MAX_SHOWN_FINDINGS = 20


class Proposal(NamedTuple):
    """A `Proposal` is a change that the LLM asks for, which may or may not be made.

    Attributes:
        pair: The cause and the effect, as the LLM gave them.
        wanted: The edge that the pair should have, or None for no edge.
        reason: The LLM's reason for this change.
        only_if: The edge that the pair must have for the proposal to apply. A removal and a reversal have one.
        is_association: Whether the LLM wants a chain in place of any edge.
        reasoning: The LLM's reasoning for the whole reply.
    """

    pair: Pair
    wanted: Pair | None
    reason: str
    only_if: Pair | None = None
    is_association: bool = False
    reasoning: str = ""

    def is_applicable(self, draft: Draft) -> bool:
        """Return whether the draft has the edge that this proposal presupposes, if it presupposes one."""
        return self.only_if is None or self.only_if == draft.find_edge(*self.pair)

    def find_move(self, draft: Draft) -> Move | None:
        """Return the move that carries the proposal out, or None if it does not apply or would change nothing."""
        if not self.is_applicable(draft):
            return None
        return draft.find_move_to(*self.pair, self.wanted)


class GlobalPhase:
    """A `GlobalPhase` asks the LLM for changes to the draft, and for a note on each revision.

    Args:
        questioner: The object that sends the questions, and keeps their transcript.
        briefing: The presentation of the study and its variables in the prompts.
        per_node: Whether to ask about the causes of each node in a call of its own.
        with_chains: Whether the LLM may call a relation associative.
    """

    def __init__(self, questioner: Questioner, briefing: Briefing, per_node: bool, with_chains: bool) -> None:
        self._questioner = questioner
        self._briefing = briefing
        self._per_node = per_node
        self._actions = list(_EDGE_ACTIONS)
        if with_chains:
            self._actions.append("associate")

    def ask_for_proposals(
        self,
        draft: Draft,
        iteration: int,
        memory: str,
        doubtful_pairs: Sequence[Pair] = (),
        findings: Sequence[Finding] = (),
    ) -> list[Proposal]:
        """Ask the LLM how to change the draft. An unusable reply proposes nothing.

        Args:
            draft: The graph to show.
            iteration: The number of the iteration. In iteration 0 the LLM is asked for a first hypothesis.
            memory: The LLM's note on the last revision, or an empty string.
            doubtful_pairs: The pairs about which to ask whether they are causal or associative.
            findings: What the rows say against the draft, the most telling first.

        Returns:
            The proposals, with removals first, since they may make room for the rest.
        """
        focus_nodes: Sequence[str | None] = self._briefing.names if self._per_node else [None]
        questions = [
            self._build_question(draft, iteration, _format_note(memory, findings, focus), doubtful_pairs, focus)
            for focus in focus_nodes
        ]
        proposals = []
        for answer, explanation in self._questioner.ask_with_explanations(questions):
            for proposal in answer or ():
                proposals.append(proposal._replace(reasoning=explanation.reasoning))
        return sorted(proposals, key=lambda proposal: proposal.wanted is not None)

    def ask_for_note(self, before: Graph, after: Graph, verdict: str) -> str:
        """Ask the LLM for a note on a revision, given a `verdict` on its fit. An unusable reply gives an empty note."""
        removed = set(before.edges) - set(after.edges)
        added = set(after.edges) - set(before.edges)
        limits = ""
        if any(edge.mark != DIRECTED for edge in removed | added):
            limits = " Say of each association that came or went whether it is causal or associative."
        prompt = self._briefing.format_prompt(
            "memory",
            edges=self._format_edges(after.edges),
            removed=self._format_edges(removed),
            added=self._format_edges(added),
            verdict=verdict,
            limits=limits,
            reply='Reply with a JSON object that has "note" (at most 150 words).',
        )
        question = Question(
            prompt,
            schema=build_object_schema(note=TEXT_SCHEMA),
            read=_read_note,
            room=_NOTE_REPLY_TOKENS,
            repeat=self._briefing.repeat,
            subject="a note on the last change",
        )
        return self._questioner.ask([question])[0] or ""

    def _format_edges(self, edges: Iterable[Edge]) -> str:
        """List the edges in the briefing's order of the variables, which gives no hint of their causal order."""
        names = self._briefing.names
        lines = []
        for edge in sorted(edges, key=lambda edge: (names.index(edge.source), names.index(edge.target))):
            source = format_as_json(edge.source)
            target = format_as_json(edge.target)
            if edge.mark == DIRECTED:
                lines.append(f"{source} -> {target}")
            else:
                lines.append(f"{source} and {target} are associated, with neither causing the other")
        return "\n".join(lines) or "(none)"

    def _build_question(
        self, draft: Draft, iteration: int, note: str, doubtful_pairs: Sequence[Pair], focus: str | None
    ) -> Question[list[Proposal]]:
        """Build the request for changes to the causes of the node `focus`, or to the whole graph if that is None."""
        prompt = self._briefing.format_prompt(
            "revise" if iteration else "draft",
            (),
            limits=_format_limits(draft, doubtful_pairs, focus),
            reply=self._format_reply_instructions(),
            number=iteration,
            edges=self._format_edges(draft.to_graph().edges),
            note=note,
        )
        names = self._briefing.names
        change_schema = build_object_schema(
            cause=build_enum_schema(names),
            effect=build_enum_schema(names),
            reason=TEXT_SCHEMA,
            action=build_enum_schema(self._actions),
        )
        covered_nodes = 1 if focus else len(names)
        return Question(
            prompt,
            schema=build_object_schema(changes=build_list_schema(change_schema)),
            read=self._read_proposals,
            room=_BASE_REPLY_TOKENS + _REPLY_TOKENS_PER_NODE * covered_nodes,
            repeat=self._briefing.repeat,
            subject=f"iteration {iteration} {focus or ''}".strip(),
        )

    def _format_reply_instructions(self) -> str:
        instructions = (
            'Reply with a JSON object that has "changes": a list of objects, each with "cause", "effect", "reason" '
            '(one short sentence) and "action", which is "add", "remove" or "reverse". For the last two, give the '
            "edge as the draft has it."
        )
        if "associate" in self._actions:
            instructions += (
                ' A fourth action, "associate", says that the two share a cause outside the study, and that'
                " neither causes the other."
            )
        return instructions

    def _read_proposals(self, reply: Mapping[str, Any]) -> list[Proposal]:
        """Read a reply's changes. Skip self-loops, and skip and count the names that are not variables."""
        changes = reply["changes"] or []
        if not isinstance(changes, list):
            raise UnusableReply("its changes were not a list")
        proposals = []
        invented_names = 0
        for change in changes:
            fields = change if isinstance(change, dict) else {}
            edge = parse_edge(change)
            word = str(fields.get("action", "add")).strip().lower()
            action = _ACTION_SYNONYMS.get(word, word)
            if edge is None or action not in self._actions:
                raise UnusableReply("a change lacked its cause, its effect or one of the three actions")
            cause, effect = map(self._briefing.find, edge)
            invented_names += [cause, effect].count(None)
            if cause and effect and cause != effect:
                proposals.append(_build_proposal(action, cause, effect, shorten_text(fields.get("reason"))))
        self._questioner.counts.update(llm_invented_names=invented_names)
        return proposals


def _format_note(memory: str, findings: Sequence[Finding], focus: str | None) -> str:
    """Return the paragraphs of a prompt that quote the last note and the findings, where there are any."""
    note = f"A note on the last revision:\n{format_as_json(memory)}\n\n" if memory else ""
    relevant_findings = [finding for finding in findings if focus is None or focus in finding.pair]
    if relevant_findings:
        sentences = "\n".join(finding.describe() for finding in relevant_findings[:_MAX_SHOWN_FINDINGS])
        note += (
            "Tests against data speak against the draft in these places. Look at them first, but change only what "
            f"makes sense in the subject:\n{sentences}\n\n"
        )
    return note


def _format_limits(draft: Draft, doubtful_pairs: Sequence[Pair], focus: str | None) -> str:
    """Return the sentences of a prompt that say which changes are allowed, and which pairs need an answer."""
    limits = ""
    if focus:
        limits += f" Consider only the direct causes of {format_as_json(focus)}."
    if draft.sinks:
        limits += f" The images {format_as_json(sorted(draft.sinks))} cause nothing."
    if draft.allows_feedback:
        limits += " Use only these variables."
    else:
        limits += " Use only these variables, and make no cycle."
    relevant_pairs = [pair for pair in doubtful_pairs if focus is None or focus in pair]
    if relevant_pairs:
        listed_pairs = format_as_json(relevant_pairs[:_MAX_DOUBTFUL_PAIRS])
        limits += f' Say of each of these pairs whether it is causal ("add") or associative: {listed_pairs}.'
    return limits


def _build_proposal(action: str, cause: str, effect: str, reason: str) -> Proposal:
    pair = (cause, effect)
    if action == "add":
        return Proposal(pair, wanted=pair, reason=reason)
    if action == "remove":
        return Proposal(pair, wanted=None, reason=reason, only_if=pair)
    if action == "reverse":
        return Proposal(pair, wanted=(effect, cause), reason=reason, only_if=pair)
    return Proposal(pair, wanted=None, reason=reason, is_association=True)


def _read_note(reply: Mapping[str, Any]) -> str:
    note = shorten_text(reply["note"], _MAX_NOTE_LENGTH)
    if not note:
        raise UnusableReply("its note was not text")
    return note


def apply_proposals(proposals: Sequence[Proposal], draft: Draft) -> list[Change]:
    """Attempt the proposals in order. An edge that the same reply has just made is not undone."""
    changes = []
    new_edges: set[Pair | None] = set()
    for proposal in proposals:
        move = proposal.find_move(draft)
        if move is None:
            continue
        if (move.cause, move.effect) in new_edges:
            changes.append(Change("global", move, proposal.reason, obstacle="the same reply made this edge"))
        else:
            changes.append(draft.attempt("global", move, proposal.reason))
            new_edges.add(draft.find_edge(*(proposal.wanted or proposal.pair)))
    return changes

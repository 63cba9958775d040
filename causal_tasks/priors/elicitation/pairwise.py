"""This strategy asks about each pair of variables in both orders, since models favour the option that comes first."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import permutations
from typing import Any

from causal_tasks.graphs.graph import Pair
from causal_tasks.llm.prompts.answers import (
    TEXT_SCHEMA,
    build_enum_schema,
    build_object_schema,
    format_as_json,
    parse_edge,
)
from causal_tasks.llm.prompts.questions import Question, Questioner
from causal_tasks.llm.prompts.reply_json import UnusableReply
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.priors.votes import Vote

_WORDS_FOR_NO_EDGE = ("none", "neither", "no edge", "no relation", "no direct effect", "no causal relationship")
_ANSWER_LABEL = re.compile(r"^\W*(final )?answer\W*:\W*", re.IGNORECASE)

# This maps a pair to a sentence on what the data show of it.
FindingsByPair = Mapping[frozenset[str], str]


def ask_pairwise(
    questioner: Questioner,
    briefing: Briefing,
    pairs: Iterable[Pair] | None = None,
    findings: FindingsByPair | None = None,
) -> Iterator[Vote]:
    """Ask whether one variable of a pair directly causes the other.

    Args:
        questioner: The questioner that sends the questions.
        briefing: The topic as this repeat shows it.
        pairs: The ordered pairs to ask about. The default is all of them.
        findings: What the data show of some pairs. The questions about those pairs quote it.

    Yields:
        A vote of 0 or 1 on both directions of each answered pair, in the names that the model sees.
    """
    if pairs is None:
        pairs = permutations(briefing.names, 2)
    pairs = [pair for pair in pairs if briefing.is_worth_asking(pair)]
    findings = findings or {}
    questions = [_build_question(briefing, a, b, findings.get(frozenset((a, b)), "")) for a, b in pairs]
    answers = questioner.ask_with_explanations(questions)
    for (a, b), (edges, explanation) in zip(pairs, answers, strict=True):
        if edges is not None:
            yield Vote((a, b), (a, b) in edges, explanation)
            yield Vote((b, a), (b, a) in edges, explanation)


def _build_question(briefing: Briefing, a: str, b: str, finding: str) -> Question[list[Pair]]:
    """Return the question about one ordered pair. Its answer is the list of edges that the model states."""
    forwards = f"{a} -> {b}"
    backwards = f"{b} -> {a}"
    edges_by_option = {forwards: [(a, b)], backwards: [(b, a)], "none": []}
    option_lines = [
        format_as_json(forwards) + " if the first directly causes the second",
        format_as_json(backwards) + " if the second directly causes the first",
    ]
    if briefing.is_series:
        edges_by_option["both"] = [(a, b), (b, a)]
        option_lines.append('"both" if each directly causes the other')
    option_lines.append('"none" if neither directly causes the other')

    def read(reply: Mapping[str, Any]) -> list[Pair]:
        answer = reply["answer"]
        if isinstance(answer, str):
            if answer in edges_by_option:
                return edges_by_option[answer]
            answer = _ANSWER_LABEL.sub("", answer)
            bare_words = answer.strip(" .*\"'`").lower()
            if bare_words in _WORDS_FOR_NO_EDGE:
                return []
            if bare_words == "both" and briefing.is_series:
                return edges_by_option["both"]
        ends = [briefing.find(end) for end in parse_edge(answer) or ()]
        if set(ends) != {a, b}:
            option_count = "four" if briefing.is_series else "three"
            raise UnusableReply(f"its answer was not one of the {option_count} possible ones")
        return [(a, b) if ends[0] == a else (b, a)]

    prompt = briefing.format_prompt(
        "finding" if finding else "pairwise",
        [a, b],
        finding=finding,
        options="\n".join(option_lines),
        reply='Reply with a JSON object that has "reason" (one or two sentences) and then "answer".',
    )
    schema = build_object_schema(reason=TEXT_SCHEMA, answer=build_enum_schema(edges_by_option))
    return Question(prompt, schema, read, repeat=briefing.repeat, subject=f"{a} and {b}")

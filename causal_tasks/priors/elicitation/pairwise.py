"""Asking about each pair of variables, in both orders, since models favour the option that comes first."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import permutations
from typing import Any

from causal_tasks.graphs.graph import Pair
from causal_tasks.llm.prompts.answers import TEXT, edge_in, object_of, one_of, written
from causal_tasks.llm.prompts.questions import Question, Questioner
from causal_tasks.llm.prompts.reply_json import Unusable
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.priors.votes import Vote

_NO_EDGE = ("none", "neither", "no edge", "no relation", "no direct effect", "no causal relationship")
_LABEL = re.compile(r"^\W*(final )?answer\W*:\W*", re.IGNORECASE)


def pairwise(questioner: Questioner, briefing: Briefing, pairs: Iterable[Pair] | None = None) -> Iterator[Vote]:
    """Of these ordered pairs, or else of all."""
    pairs = list(filter(briefing.is_worth_asking, permutations(briefing.names, 2) if pairs is None else pairs))
    answers = questioner.explained([_question(briefing, a, b) for a, b in pairs])
    for (a, b), (edges, why) in zip(pairs, answers, strict=True):
        if edges is not None:
            yield from (Vote(pair, pair in edges, why) for pair in ((a, b), (b, a)))


def _question(briefing: Briefing, a: str, b: str) -> Question[list[Pair]]:
    options = {f"{a} -> {b}": [(a, b)], f"{b} -> {a}": [(b, a)], "none": []}
    forwards, backwards, _ = map(written, options)
    options |= {"both": [(a, b), (b, a)]} if briefing.is_series else {}
    both = '"both" if each directly causes the other\n' * briefing.is_series
    prompt = briefing.prompt(
        "pairwise",
        [a, b],
        options=f"{forwards} if the first directly causes the second\n"
        f"{backwards} if the second directly causes the first\n{both}"
        '"none" if neither directly causes the other',
        reply='Reply with a JSON object that has "reason" (one or two sentences) and then "answer".',
    )

    def read(reply: Mapping[str, Any]) -> list[Pair]:
        answer = reply["answer"]
        if isinstance(answer, str):
            if answer in options:
                return options[answer]
            answer = _LABEL.sub("", answer)
            if answer.strip(" .*\"'`").lower() in _NO_EDGE:
                return []
            if answer.strip(" .*\"'`").lower() == "both" and briefing.is_series:
                return options["both"]
        ends = [briefing.find(end) for end in edge_in(answer) or ()]
        if set(ends) != {a, b}:
            raise Unusable(f"its answer was not one of the {'four' if both else 'three'} possible ones")
        return [(a, b) if ends[0] == a else (b, a)]

    return Question(
        prompt, object_of(reason=TEXT, answer=one_of(options)), read, repeat=briefing.repeat, subject=f"{a} and {b}"
    )

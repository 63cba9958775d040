"""This strategy asks for the causal modelling agent's two tables of probabilities.

One table assesses a pair that has no edge: add one forwards, add one backwards, or add none. The other adjusts an edge
that is there: keep, flip or remove it. The model shares 100 points among the options of each question.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from causal_tasks.graphs.graph import Pair
from causal_tasks.io.documents import Passage
from causal_tasks.llm.prompts.answers import (
    TEXT_SCHEMA,
    build_list_schema,
    build_object_schema,
    format_as_json,
    shorten_text,
)
from causal_tasks.llm.prompts.questions import Explanation, Question, Questioner
from causal_tasks.llm.prompts.reply_json import UnusableReply
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.llm.retrieval import PassagesByPair
from causal_tasks.names import fold_name
from causal_tasks.priors.prior import Opinion, Prior
from causal_tasks.priors.votes import Vote, aggregate_votes

_MAX_CONFOUNDERS = 3
_MAX_CONFOUNDER_LENGTH = 80
_WORDS_FOR_NO_CONFOUNDER = ("", "none", "n/a", "null", "no", "unknown")
# Points are divided by their total, so any scale will do as long as it is finite.
_MAX_POINTS = 1e6


class ProbabilityAnswer(NamedTuple):
    """A `ProbabilityAnswer` holds the model's answer about one ordered pair.

    Attributes:
        pair: The pair, by its true names.
        has_edge: Whether the question supposed an edge from the first variable to the second.
        forwards: The share of the points for that direction. In a series it includes the share for feedback.
        backwards: The share for the opposite direction, which also includes the share for feedback.
        confounders: The common causes outside the study that the model named.
        explanation: The model's explanation.
    """

    pair: Pair
    has_edge: bool
    forwards: float
    backwards: float
    confounders: list[str]
    explanation: Explanation = Explanation()


def ask_probabilities(
    questioner: Questioner, briefing: Briefing, passages: PassagesByPair
) -> Iterator[ProbabilityAnswer]:
    """Ask about each pair in both orders, once without an edge and once with, and yield the usable answers.

    Each question quotes the `passages` that were retrieved for its pair, if there are any.
    """
    questions = []
    for pair in permutations(briefing.names, 2):
        if briefing.is_worth_asking(pair):
            questions.append(_build_question(briefing, passages, pair, has_edge=False))
            questions.append(_build_question(briefing, passages, pair, has_edge=True))
    for answer, explanation in questioner.ask_with_explanations(questions):
        if answer is not None:
            yield answer._replace(explanation=explanation)


def _build_question(
    briefing: Briefing, passages: PassagesByPair, pair: Pair, has_edge: bool
) -> Question[ProbabilityAnswer]:
    a, b = map(format_as_json, pair)
    true_pair = (briefing.true_names[pair[0]], briefing.true_names[pair[1]])
    options = _describe_options(a, b, has_edge=has_edge, is_series=briefing.is_series)

    def read(reply: Mapping[str, Any]) -> ProbabilityAnswer:
        points = [_parse_points(reply[key]) for key in options]
        total = sum(points)
        if not total:
            raise UnusableReply("it gave no points to any option")
        feedback_points = points[-1] if briefing.is_series else 0
        return ProbabilityAnswer(
            true_pair,
            has_edge,
            forwards=(points[0] + feedback_points) / total,
            backwards=(points[1] + feedback_points) / total,
            confounders=_parse_confounders(reply.get("confounders"), briefing),
        )

    template_name = "adjust" if has_edge else "assess"
    option_count = "four" if briefing.is_series else "three"
    prompt = briefing.format_prompt(
        template_name,
        pair,
        passages=_format_passages(passages.get(frozenset(true_pair), ())),
        options="\n".join(f'"{key}": {meaning}' for key, meaning in options.items()),
        reply=f'Reply with a JSON object that has "reason" (one or two sentences), then the {option_count} numbers, '
        'then "confounders": a list, which may be empty, of likely common causes that the study lacks.',
    )
    point_schemas = {key: {"type": "number"} for key in options}
    schema = build_object_schema(reason=TEXT_SCHEMA, **point_schemas, confounders=build_list_schema(TEXT_SCHEMA))
    return Question(prompt, schema, read, repeat=briefing.repeat, subject=f"{template_name} {a} and {b}")


def _describe_options(a: str, b: str, has_edge: bool, is_series: bool) -> dict[str, str]:
    """Return the meaning of each option, in the order: a causes b, b causes a, neither, and for a series both."""
    neither = "neither directly causes the other"
    if has_edge:
        options = {
            "keep": f"{a} does directly cause {b}",
            "flip": f"it is {b} that directly causes {a}",
            "remove": neither,
        }
    else:
        options = {"forwards": f"{a} directly causes {b}", "backwards": f"{b} directly causes {a}", "none": neither}
    if is_series:
        options["both"] = "each directly causes the other"
    return options


def _format_passages(passages: Sequence[Passage]) -> str:
    """Return the paragraph of a prompt that quotes passages, or an empty string if there are none."""
    if not passages:
        return ""
    lines = ["Passages from the literature, which may or may not be relevant:"]
    for passage in passages:
        source = format_as_json(f"{passage.file}, {passage.place}")
        text = format_as_json(passage.text)
        lines.append(f"[{source}] {text}")
    return "\n".join(lines) + "\n\n"


def _parse_points(value: Any) -> float:
    try:
        points = float(str(value).strip(" %"))
    except ValueError:
        points = math.nan
    if not 0 <= points <= _MAX_POINTS:
        raise UnusableReply("its points were not all numbers from 0 to 100")
    return points


def _parse_confounders(value: Any, briefing: Briefing) -> list[str]:
    """Return the first few confounders in a reply that are not among the study's own variables."""
    items = value if isinstance(value, list) else [value]
    names = [shorten_text(item, _MAX_CONFOUNDER_LENGTH) for item in items]
    unmeasured = [name for name in names if fold_name(name) not in _WORDS_FOR_NO_CONFOUNDER and not briefing.find(name)]
    return unmeasured[:_MAX_CONFOUNDERS]


def aggregate_answers(answers: Sequence[ProbabilityAnswer], names: Iterable[str], origin: str) -> Prior:
    """Return a prior whose beliefs come from the questions without an edge, and whose opinions hold the rest."""
    assessments = [answer for answer in answers if not answer.has_edge]
    votes = [Vote(answer.pair, answer.forwards, answer.explanation) for answer in assessments]
    votes += [Vote(answer.pair[::-1], answer.backwards, answer.explanation) for answer in assessments]
    answers_by_pair: dict[Pair, list[ProbabilityAnswer]] = defaultdict(list)
    for answer in answers:
        answers_by_pair[answer.pair].append(answer)
    opinions = tuple(_build_opinion(pair, answers_by_pair[pair]) for pair in sorted(answers_by_pair))
    return replace(aggregate_votes(votes, names, origin), opinions=opinions)


def _build_opinion(pair: Pair, answers: Sequence[ProbabilityAnswer]) -> Opinion:
    """Summarise all the answers about one ordered pair, over all repeats."""
    assessments = [answer for answer in answers if not answer.has_edge]
    adjustments = [answer for answer in answers if answer.has_edge]
    keep = None
    flip = None
    if adjustments:
        shares = [(answer.forwards, answer.backwards) for answer in adjustments]
        keep, flip = np.mean(shares, axis=0).tolist()
    return Opinion(
        *pair,
        keep=keep,
        flip=flip,
        reason=_find_first_reason(assessments),
        reason_with_edge=_find_first_reason(adjustments),
        confounders=tuple(name for answer in answers for name in answer.confounders),
    )


def _find_first_reason(answers: Iterable[ProbabilityAnswer]) -> str:
    for answer in answers:
        if answer.explanation.reason:
            return answer.explanation.reason
    return ""

"""The agent's two tables: how to assess a pair that has no edge, and how to adjust an edge that is there."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from causal_tasks.graphs.graph import Pair
from causal_tasks.llm.prompts.answers import TEXT, list_of, object_of, short_text, written
from causal_tasks.llm.prompts.questions import Explanation, Question, Questioner
from causal_tasks.llm.prompts.reply_json import Unusable
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.llm.retrieval import Evidence
from causal_tasks.names import folded
from causal_tasks.priors.prior import Opinion, Prior
from causal_tasks.priors.votes import Vote, prior_from_votes

_MOST_CONFOUNDERS = 3
_NOTHING = ("", "none", "n/a", "null", "no", "unknown")


class Answer(NamedTuple):
    """The shares for `pair`'s own direction and for the other. In a series both hold the share of feedback."""

    pair: Pair
    has_edge: bool
    forwards: float
    backwards: float
    confounders: list[str]
    why: Explanation = Explanation()


def probabilities(questioner: Questioner, briefing: Briefing, evidence: Evidence) -> Iterator[Answer]:
    """Each pair is asked about in both orders, once without an edge and once with."""
    pairs = filter(briefing.is_worth_asking, permutations(briefing.names, 2))
    cases = [(pair, has_edge) for pair in pairs for has_edge in (False, True)]
    answers = questioner.explained([_question(briefing, evidence, *case) for case in cases])
    yield from (answer._replace(why=why) for answer, why in answers if answer)


def _question(briefing: Briefing, evidence: Evidence, pair: Pair, has_edge: bool) -> Question[Answer]:
    (a, b), true_pair = map(written, pair), (briefing.true_names[pair[0]], briefing.true_names[pair[1]])
    if has_edge:
        options = {"keep": f"{a} does directly cause {b}", "flip": f"it is {b} that directly causes {a}"}
        options["remove"] = "neither directly causes the other"
    else:
        options = {"forwards": f"{a} directly causes {b}", "backwards": f"{b} directly causes {a}"}
        options["none"] = "neither directly causes the other"
    options |= {"both": "each directly causes the other"} if briefing.is_series else {}
    found = [f"[{written(f'{p.file}, {p.place}')}] {written(p.text)}" for p in evidence.get(frozenset(true_pair), ())]
    reading = "\n".join(["Passages from the literature, which may or may not be relevant:", *found, "\n"]) * bool(found)
    choices = "\n".join(f'"{key}": {meaning}' for key, meaning in options.items())
    prompt = briefing.prompt(
        name := "adjust" if has_edge else "assess",
        pair,
        passages=reading,
        options=choices,
        reply='Reply with a JSON object that has "reason" (one or two sentences), then the '
        f'{"four" if briefing.is_series else "three"} numbers, then "confounders": a list, which may be empty, '
        "of likely common causes that the study lacks.",
    )

    def read(reply: Mapping[str, Any]) -> Answer:
        points = [_points(reply[key]) for key in options]
        if not (total := sum(points)):
            raise Unusable("it gave no points to any option")
        outside = _outside(reply.get("confounders"), briefing)
        forwards, backwards = ((own + sum(points[3:])) / total for own in points[:2])
        return Answer(true_pair, has_edge, forwards, backwards, outside)

    schema = object_of(reason=TEXT, **{key: {"type": "number"} for key in options}, confounders=list_of(TEXT))
    return Question(prompt, schema, read, repeat=briefing.repeat, subject=f"{name} {a} and {b}")


def _points(value: Any) -> float:
    try:
        points = float(str(value).strip(" %"))
    except ValueError:
        points = math.nan
    if not 0 <= points <= 1e6:
        raise Unusable("its points were not all numbers from 0 to 100")
    return points


def _outside(given: Any, briefing: Briefing) -> list[str]:
    names = [short_text(name, 80) for name in (given if isinstance(given, list) else [given])]
    return [name for name in names if folded(name) not in _NOTHING and not briefing.find(name)][:_MOST_CONFOUNDERS]


def prior_from_answers(answers: Sequence[Answer], names: Iterable[str], origin: str) -> Prior:
    """Its beliefs are the assessments, and its opinions hold the rest."""
    assessed = [answer for answer in answers if not answer.has_edge]
    votes = [Vote(each.pair, each.forwards, each.why) for each in assessed]
    votes += [Vote(each.pair[::-1], each.backwards, each.why) for each in assessed]
    by_pair: dict[Pair, list[Answer]] = defaultdict(list)
    for answer in answers:
        by_pair[answer.pair].append(answer)
    opinions = []
    for pair, found in sorted(by_pair.items()):
        adjusted = [(each.forwards, each.backwards) for each in found if each.has_edge]
        keep, flip = np.mean(adjusted, axis=0).tolist() if adjusted else (None, None)
        reasons = (next(filter(None, (e.why.reason for e in found if e.has_edge == has)), "") for has in (False, True))
        confounders = tuple(name for each in found for name in each.confounders)
        opinions.append(Opinion(*pair, keep, flip, next(reasons), next(reasons), confounders))
    return replace(prior_from_votes(votes, names, origin), opinions=tuple(opinions))

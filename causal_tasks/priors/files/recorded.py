"""Priors from files of answers that an LLM once gave."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from causal_tasks.errors import InputError, quoted, suggestion
from causal_tasks.graphs.graph import Pair
from causal_tasks.io.text import read_text
from causal_tasks.names import NameMatcher, folded
from causal_tasks.parameters import Parameters, Share, Text, validate
from causal_tasks.priors.prior import Prior
from causal_tasks.priors.votes import Vote, prior_from_votes


class _Record(Parameters):
    model_config = ConfigDict(extra="ignore")


class _Choice(_Record):
    a: Text
    b: Text
    answer: Literal["a->b", "b->a", "both", "none", "uncertain", "unparsed"]

    def votes(self) -> Iterator[tuple[Pair, float]]:
        if self.answer not in ("uncertain", "unparsed"):
            yield (self.a, self.b), self.answer in ("a->b", "both")
            yield (self.b, self.a), self.answer in ("b->a", "both")


class _Shares(_Record):
    a: Text
    b: Text
    forwards: Share = Field(alias="a->b")
    backwards: Share = Field(alias="b->a")

    def votes(self) -> Iterator[tuple[Pair, float]]:
        yield from (((self.a, self.b), self.forwards), ((self.b, self.a), self.backwards))


class _Score(_Record):
    cause: Text
    effect: Text
    score: Share

    def votes(self) -> Iterator[tuple[Pair, float]]:
        yield (self.cause, self.effect), self.score


class _Run(_Record):
    id: Text
    model: Text = "not recorded"
    kind: Literal["choice", "votes", "score"]
    answers: list[Any]


class _File(_Record):
    runs: list[_Run] = Field(min_length=1)


_KINDS: dict[str, Any] = {"choice": _Choice, "votes": _Shares, "score": _Score}


@dataclass(frozen=True)
class Recording:
    runs: Sequence[str]
    model: str
    votes: Sequence[tuple[Pair, float]]

    def prior_for(self, names: Sequence[str], excluded: Collection[str] = ()) -> Prior:
        """A pair that was not asked about, or got no clear answer, is unknown."""
        matcher, left_out = NameMatcher(names), {folded(name) for name in excluded}
        votes = [
            Vote(
                (matcher.require(a, "The recording", "the data"), matcher.require(b, "The recording", "the data")), vote
            )
            for (a, b), vote in self.votes
            if left_out.isdisjoint((folded(a), folded(b)))
        ]
        return prior_from_votes(votes, names, f"recorded, {self.model}")


def run_names(path: Path) -> list[str]:
    """The ids of a file's runs."""
    return list(_read_runs(path))


def _read_runs(path: Path) -> dict[str, _Run]:
    try:
        document = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}).") from None
    if not isinstance(document, dict):
        raise InputError(f'{path} must be a JSON object with "runs".')
    return {run.id: run for run in validate(_File, document, str(path)).runs}


def read_recording(path: Path, run_ids: Sequence[str] | None) -> Recording:
    """The answers of the named runs together. A file with one run needs no name."""
    runs = _read_runs(path)
    if not run_ids and len(runs) > 1:
        raise InputError(f"{path} has several runs. Choose with `run` from {quoted(runs)}.")
    for wanted in run_ids or ():
        if wanted not in runs:
            raise InputError(f"{path} has no run {wanted!r}. {suggestion(wanted, runs)}")
    chosen = [runs[name] for name in dict.fromkeys(run_ids or runs)]
    answers = [
        validate(_KINDS[run.kind], answer, f"answer {number} of the run {run.id!r} in {path}")
        for run in chosen
        for number, answer in enumerate(run.answers, 1)
    ]
    models = ", ".join(dict.fromkeys(run.model for run in chosen))
    return Recording([run.id for run in chosen], models, [vote for answer in answers for vote in answer.votes()])

"""This module builds priors from JSON files of answers that an LLM once gave."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from causal_tasks.errors import InputError, quote_names, suggest_name
from causal_tasks.io.text import read_text
from causal_tasks.names import NameMatcher, fold_name
from causal_tasks.parameters import Parameters, Share, Text, validate
from causal_tasks.priors.prior import Prior
from causal_tasks.priors.votes import Vote, aggregate_votes


class _Record(Parameters):
    """A `_Record` is any part of a recording. Keys that are not needed here are ignored."""

    model_config = ConfigDict(extra="ignore")


class _ChoiceAnswer(_Record):
    """A `_ChoiceAnswer` picks one relation between two variables."""

    a: Text
    b: Text
    answer: Literal["a->b", "b->a", "both", "none", "uncertain", "unparsed"]

    def to_votes(self) -> list[Vote]:
        """Return a vote on each direction, or none if the answer is not clear."""
        if self.answer in ("uncertain", "unparsed"):
            return []
        return [
            Vote((self.a, self.b), self.answer in ("a->b", "both")),
            Vote((self.b, self.a), self.answer in ("b->a", "both")),
        ]


class _SharesAnswer(_Record):
    """A `_SharesAnswer` gives the share of votes for each direction between two variables."""

    a: Text
    b: Text
    forwards: Share = Field(alias="a->b")
    backwards: Share = Field(alias="b->a")

    def to_votes(self) -> list[Vote]:
        """Return a vote on each direction."""
        return [Vote((self.a, self.b), self.forwards), Vote((self.b, self.a), self.backwards)]


class _ScoreAnswer(_Record):
    """A `_ScoreAnswer` scores one directed edge from 0 to 1."""

    cause: Text
    effect: Text
    score: Share

    def to_votes(self) -> list[Vote]:
        """Return the one vote on the edge."""
        return [Vote((self.cause, self.effect), self.score)]


class _Run(_Record):
    id: Text
    model: Text = "not recorded"
    kind: Literal["choice", "votes", "score"]
    answers: list[Any]


class _RecordingFile(_Record):
    runs: list[_Run] = Field(min_length=1)


_ANSWER_TYPES: dict[str, Any] = {"choice": _ChoiceAnswer, "votes": _SharesAnswer, "score": _ScoreAnswer}


@dataclass(frozen=True)
class Recording:
    """A `Recording` holds the answers of one or more recorded runs.

    Attributes:
        runs: The ids of the runs.
        model: The names of the models that answered, separated by commas.
        votes: The votes of all the answers, in the file's spelling of the variables.
    """

    runs: Sequence[str]
    model: str
    votes: Sequence[Vote]

    def build_prior(self, names: Sequence[str], excluded: Collection[str] = ()) -> Prior:
        """Return the prior over the columns `names`. A pair that was not asked, or got no clear answer, is unknown.

        Raises:
            InputError: If the recording names a variable that is neither a column nor `excluded`.
        """
        matcher = NameMatcher(names)
        excluded_names = {fold_name(name) for name in excluded}
        votes = []
        for vote in self.votes:
            if any(fold_name(name) in excluded_names for name in vote.pair):
                continue
            cause, effect = (matcher.require(name, "The recording", "the data") for name in vote.pair)
            votes.append(Vote((cause, effect), vote.share))
        return aggregate_votes(votes, names, origin=f"recorded, {self.model}")


def read_run_ids(path: Path) -> list[str]:
    """Return the ids of the runs in a file."""
    return list(_read_runs(path))


def read_recording(path: Path, run_ids: Sequence[str] | None) -> Recording:
    """Read the answers of the named runs together. A file with only one run needs no name.

    Raises:
        InputError: If the file is not valid, lacks one of the runs, or has several and none is named.
    """
    runs = _read_runs(path)
    if not run_ids:
        if len(runs) > 1:
            choices = quote_names(runs)
            raise InputError(f"{path} has several runs. Choose with `run` from {choices}.")
        run_ids = list(runs)
    for run_id in run_ids:
        if run_id not in runs:
            hint = suggest_name(run_id, runs)
            raise InputError(f"{path} has no run {run_id!r}. {hint}")
    chosen_runs = [runs[run_id] for run_id in dict.fromkeys(run_ids)]
    votes = []
    for run in chosen_runs:
        for number, fields in enumerate(run.answers, 1):
            answer = validate(_ANSWER_TYPES[run.kind], fields, f"answer {number} of the run {run.id!r} in {path}")
            votes += answer.to_votes()
    models = ", ".join(dict.fromkeys(run.model for run in chosen_runs))
    return Recording([run.id for run in chosen_runs], models, votes)


def _read_runs(path: Path) -> dict[str, _Run]:
    try:
        document = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}).") from None
    if not isinstance(document, dict):
        raise InputError(f'{path} must be a JSON object with "runs".')
    return {run.id: run for run in validate(_RecordingFile, document, str(path)).runs}

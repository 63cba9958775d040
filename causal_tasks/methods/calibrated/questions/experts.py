"""This module holds the three kinds of expert that can answer: a prior, an LLM and the user."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Pair
from causal_tasks.io.text import check_writable, write_bytes
from causal_tasks.llm.prompts.questions import Questioner
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.methods.calibrated.questions.evidence import Answer
from causal_tasks.names import WILDCARD
from causal_tasks.priors.elicitation.pairwise import FindingsByPair, ask_pairwise
from causal_tasks.priors.files.prior_files import format_prior_csv, read_prior
from causal_tasks.priors.prior import Belief, Prior, Reason
from causal_tasks.priors.votes import aggregate_votes

# Every file of answers has this row. Without it, the file as a prior would deny every edge that was not asked about.
_UNASKED_ARE_UNKNOWN = Belief(WILDCARD, WILDCARD, None)
_STOP_KEY = "q"


class Expert(ABC):
    """An `Expert` says how the two columns of a pair are related.

    Attributes:
        earlier_answers: The answers that the expert gave before this run.
        reasons: The reasons that the expert has given for edges, if any.
    """

    def __init__(self) -> None:
        self.earlier_answers: dict[Pair, Answer] = {}
        self.reasons: list[Reason] = []

    @abstractmethod
    def ask(self, pairs: Sequence[Pair]) -> dict[Pair, Answer]:
        """Return an answer for each pair. Fewer answers than pairs mean that the expert wants no more questions."""


class PriorExpert(Expert):
    """A `PriorExpert` looks its answers up in a prior, such as recorded answers, a file or a simulated expert."""

    def __init__(self, prior: Prior) -> None:
        super().__init__()
        self._beliefs = {(belief.cause, belief.effect): belief.probability for belief in prior.beliefs}

    def ask(self, pairs: Sequence[Pair]) -> dict[Pair, Answer]:
        """Return the prior's beliefs on each pair, or None if one direction is unknown and neither is believed."""
        return {(a, b): self._look_up(a, b) for a, b in pairs}

    def _look_up(self, a: str, b: str) -> Answer:
        forwards = self._beliefs.get((a, b), 0)
        backwards = self._beliefs.get((b, a), 0)
        if None in (forwards, backwards) and not (forwards or backwards):
            return None
        return forwards or 0, backwards or 0


class LlmExpert(Expert):
    """An `LlmExpert` asks a model just as the strategy `pairwise` does, so that the two share their cached replies."""

    def __init__(self, questioner: Questioner, briefing: Briefing) -> None:
        super().__init__()
        self._questioner = questioner
        self._briefing = briefing

    def ask(self, pairs: Sequence[Pair], findings: FindingsByPair | None = None) -> dict[Pair, Answer]:
        """Ask about each pair in both orders, with any finding on it, and return the combined votes."""
        reversed_pairs = [(b, a) for a, b in pairs]
        votes = ask_pairwise(self._questioner, self._briefing, [*pairs, *reversed_pairs], findings)
        names = {name for pair in pairs for name in pair}
        prior = aggregate_votes(votes, names, "")
        self.reasons += prior.reasons or ()
        return PriorExpert(prior).ask(pairs)


class TerminalExpert(Expert):
    """A `TerminalExpert` asks the user. Each answer is saved at once in a prior file, from which a later run goes on.

    Args:
        path: The file of answers.
        names: The names of the columns.
        descriptions: The descriptions to show beside the names.
        is_series: Whether to offer the answer that each column causes the other.

    Raises:
        InputError: If the file cannot be written, or exists and holds something else.
    """

    def __init__(self, path: Path, names: Sequence[str], descriptions: Mapping[str, str], is_series: bool) -> None:
        super().__init__()
        self._path = path
        self._descriptions = descriptions
        self._is_series = is_series
        check_writable(path)
        self._prior = _read_answers(path).for_columns(names)
        answered_pairs = {(min(a, b), max(a, b)) for a, b, *_ in self._prior.beliefs}
        self.earlier_answers = PriorExpert(self._prior).ask(sorted(answered_pairs))

    def ask(self, pairs: Sequence[Pair]) -> dict[Pair, Answer]:
        """Put each pair to the user, until they stop."""
        answers: dict[Pair, Answer] = {}
        for a, b in pairs:
            choices = self._list_choices(a, b)
            self._show_question(a, b, choices)
            key = _read_key([*choices, _STOP_KEY])
            if key == _STOP_KEY:
                break
            _, answer = choices[key]
            answers[a, b] = answer
            self._save_answer(a, b, answer)
        return answers

    def _list_choices(self, a: str, b: str) -> dict[str, tuple[str, Answer]]:
        """Return the wording and the answer that each key stands for."""
        choices: dict[str, tuple[str, Answer]] = {
            "1": (f"{a!r} directly causes {b!r}", (1, 0)),
            "2": (f"{b!r} directly causes {a!r}", (0, 1)),
        }
        if self._is_series:
            choices["3"] = ("each directly causes the other", (1, 1))
        choices["0"] = ("neither", (0, 0))
        choices["?"] = ("I do not know", None)
        return choices

    def _show_question(self, a: str, b: str, choices: Mapping[str, tuple[str, Answer]]) -> None:
        lines = [f"How are {a!r} and {b!r} related?"]
        lines += [f"  {name!r}: {self._descriptions[name]!r}" for name in (a, b) if self._descriptions.get(name)]
        lines += [f"  {key}  {wording}" for key, (wording, _) in choices.items()]
        lines.append(f"  {_STOP_KEY}  stop for now")
        sys.stderr.write("\n" + "\n".join(lines) + "\n")

    def _save_answer(self, a: str, b: str, answer: Answer) -> None:
        forwards, backwards = map(float, answer) if answer else (None, None)
        self._prior = Prior((*self._prior.beliefs, Belief(a, b, forwards), Belief(b, a, backwards)))
        text = format_prior_csv(Prior((_UNASKED_ARE_UNKNOWN, *self._prior.beliefs)))
        write_bytes(self._path, text.encode())


def _read_answers(path: Path) -> Prior:
    """Return the answers that a file holds, which are none if it does not exist."""
    if not path.exists():
        return Prior(())
    beliefs = read_prior(path).beliefs
    if _UNASKED_ARE_UNKNOWN not in beliefs:
        raise InputError(f"{path} already exists, and is not a file of answers. Name another file in `answers`.")
    return Prior(tuple(belief for belief in beliefs if belief != _UNASKED_ARE_UNKNOWN))


def _read_key(keys: Sequence[str]) -> str:
    """Prompt until the user types one of the keys. The end of the input, or an interrupt, counts as stopping."""
    while True:
        sys.stderr.write(f"{', '.join(keys)}: ")
        sys.stderr.flush()
        try:
            key = input().strip().lower()
        except (EOFError, KeyboardInterrupt):
            return _STOP_KEY
        if key in keys:
            return key

"""Who answers: a prior, an LLM, or the user."""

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
from causal_tasks.priors.elicitation.pairwise import ask_pairwise
from causal_tasks.priors.files.prior_files import format_prior_csv, read_prior
from causal_tasks.priors.prior import Belief, Prior, Reason
from causal_tasks.priors.votes import aggregate_votes


class Expert(ABC):
    """`earlier` has the answers that it gave before this run, and `reasons` any that it gives."""

    def __init__(self) -> None:
        self.earlier: dict[Pair, Answer] = {}
        self.reasons: list[Reason] = []

    @abstractmethod
    def ask(self, pairs: Sequence[Pair]) -> dict[Pair, Answer]:
        """An answer for each pair. With fewer, it wants no more questions."""


class PriorExpert(Expert):
    """Recorded answers, a file or a simulated expert, looked up only where asked."""

    def __init__(self, prior: Prior) -> None:
        super().__init__()
        self._beliefs = {belief[:2]: belief.probability for belief in prior.beliefs}

    def ask(self, pairs: Sequence[Pair]) -> dict[Pair, Answer]:
        shares = {(a, b): (self._beliefs.get((a, b), 0), self._beliefs.get((b, a), 0)) for a, b in pairs}
        return {
            pair: None if None in both and not any(both) else (both[0] or 0, both[1] or 0)
            for pair, both in shares.items()
        }


class LlmExpert(Expert):
    """Asked as the strategy `pairwise` asks, in both orders, so that the two share their cached replies."""

    def __init__(self, questioner: Questioner, briefing: Briefing) -> None:
        super().__init__()
        self._questioner, self._briefing = questioner, briefing

    def ask(self, pairs: Sequence[Pair]) -> dict[Pair, Answer]:
        votes = ask_pairwise(self._questioner, self._briefing, [*pairs, *(pair[::-1] for pair in pairs)])
        prior = aggregate_votes(votes, {name for pair in pairs for name in pair}, "")
        self.reasons += prior.reasons or ()
        return PriorExpert(prior).ask(pairs)


class TerminalExpert(Expert):
    """The user. Each answer is saved at once in a prior file, from which a later run goes on.

    Raises:
        InputError: If that file cannot be written, or is there and holds something else.
    """

    def __init__(self, path: Path, names: Sequence[str], descriptions: Mapping[str, str], is_series: bool) -> None:
        super().__init__()
        self._path, self._descriptions, self._is_series = path, descriptions, is_series
        check_writable(path)
        saved = read_prior(path).beliefs if path.exists() else (_UNASKED,)
        if _UNASKED not in saved:
            raise InputError(f"{path} is there already, and is no file of answers. Name another in `answers`.")
        self._prior = Prior([each for each in saved if each != _UNASKED]).for_columns(names)  # type: ignore[arg-type]
        self.earlier = PriorExpert(self._prior).ask(
            sorted({(min(a, b), max(a, b)) for a, b, *_ in self._prior.beliefs})
        )

    def ask(self, pairs: Sequence[Pair]) -> dict[Pair, Answer]:
        answers: dict[Pair, Answer] = {}
        for a, b in pairs:
            choices: dict[str, tuple[str, Answer]] = {
                "1": (f"{a!r} directly causes {b!r}", (1, 0)),
                "2": (f"{b!r} directly causes {a!r}", (0, 1)),
                **({"3": ("each directly causes the other", (1, 1))} if self._is_series else {}),
                "0": ("neither", (0, 0)),
                "?": ("I do not know", None),
            }
            lines = [f"  {name!r}: {self._descriptions[name]!r}" for name in (a, b) if self._descriptions.get(name)]
            lines += [f"  {key}  {words}" for key, (words, _) in choices.items()]
            sys.stderr.write("\n".join(["", f"How are {a!r} and {b!r} related?", *lines, "  q  stop for now", ""]))
            if (key := _read_choice([*choices, "q"])) == "q":
                break
            answers[a, b] = answer = choices[key][1]
            forwards, backwards = map(float, answer) if answer else (None, None)
            self._prior = Prior((*self._prior.beliefs, Belief(a, b, forwards), Belief(b, a, backwards)))
            write_bytes(self._path, format_prior_csv(Prior((_UNASKED, *self._prior.beliefs))).encode())
        return answers


# Without it, the file as a prior would deny every edge that was not asked about.
_UNASKED = Belief(WILDCARD, WILDCARD, None)


def _read_choice(keys: Sequence[str]) -> str:
    while True:
        sys.stderr.write(f"{', '.join(keys)}: ")
        sys.stderr.flush()
        try:
            if (key := input().strip().lower()) in keys:
                return key
        except (EOFError, KeyboardInterrupt):
            return "q"

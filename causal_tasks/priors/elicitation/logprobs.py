"""This strategy asks for one letter on each pair, and reads the probability of each letter from the model itself.

A single reply thus gives graded probabilities, which voting would need many replies for. Each pair is asked about in
both orders, since models favour some letters whatever these stand for.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations

from causal_tasks.llm.chat import Reply, Request
from causal_tasks.llm.log_probabilities import read_option_shares
from causal_tasks.llm.prompts.answers import format_as_json
from causal_tasks.llm.prompts.questions import Explanation, Questioner, build_user_request
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.priors.votes import Vote

# This is the most alternatives for a token that OpenAI, Gemini and vLLM give.
_ALTERNATIVES = 20
# The answer is one token, but some providers refuse a lower limit.
_ROOM = 16
_INSTRUCTION = "Reply with the letter of your answer and nothing else."


@dataclass(frozen=True)
class _LetterQuestion:
    """A `_LetterQuestion` is answered by the probability of each of its `letters`."""

    prompt: str
    letters: tuple[str, ...]
    repeat: int
    subject: str

    def build_request(self, problem: str | None = None, attempt: int = 0) -> Request:
        """Return the request to send, which asks for log-probabilities."""
        request = build_user_request(self.prompt, _ROOM, problem, _INSTRUCTION)
        return replace(request, repeat=self.repeat, attempt=attempt, alternatives=_ALTERNATIVES)

    def read_reply(self, reply: Reply) -> tuple[dict[str, float], Explanation]:
        """Return the probability of each letter, or raise `UnusableReply`."""
        shares = read_option_shares(reply.text, self.letters)
        return dict(zip(self.letters, shares, strict=True)), Explanation()


def ask_for_letters(questioner: Questioner, briefing: Briefing) -> Iterator[Vote]:
    """Yield a vote from 0 to 1 on both directions of each answered pair, in the names that the model sees."""
    pairs = [(a, b) for a, b in permutations(briefing.names, 2) if briefing.is_worth_asking((a, b))]
    answers = questioner.ask([_build_question(briefing, a, b) for a, b in pairs])
    for (a, b), shares in zip(pairs, answers, strict=True):
        if shares is not None:
            both_ways = shares.get("D", 0)
            # Rounding could take a sum just above 1.
            yield Vote((a, b), min(shares["A"] + both_ways, 1))
            yield Vote((b, a), min(shares["B"] + both_ways, 1))


def _build_question(briefing: Briefing, a: str, b: str) -> _LetterQuestion:
    first = format_as_json(a)
    second = format_as_json(b)
    options = {
        "A": f"{first} directly causes {second}",
        "B": f"{second} directly causes {first}",
        "C": "neither directly causes the other",
    }
    if briefing.is_series:
        options["D"] = "each directly causes the other"
    listing = "\n".join(f"{letter}. {meaning}" for letter, meaning in options.items())
    prompt = briefing.format_prompt("logprobs", [a, b], options=listing, reply=_INSTRUCTION)
    return _LetterQuestion(prompt, tuple(options), briefing.repeat, subject=f"{a} and {b}")

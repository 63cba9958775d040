"""Putting questions to a chat, asking once more after an unusable reply, and keeping the record."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, product
from typing import Any, Generic, NamedTuple, TypeVar

from causal_tasks.llm.chat import CUT_OFF, Blocked, Chat, Reply, Request
from causal_tasks.llm.gateway.dry_run import NOT_ASKED
from causal_tasks.llm.prompts.answers import short_text
from causal_tasks.llm.prompts.reply_json import Unusable, answer_in

T = TypeVar("T")
_ASIDES = ("reason", "confounders")
_LONGEST_REASONING = 2000
_COUNTS = (
    "llm_calls",
    "llm_cache_hits",
    "llm_prompt_tokens",
    "llm_completion_tokens",
    "llm_unusable_replies",
    "llm_cut_off_replies",
    "llm_questions",
    "llm_unanswered",
)


@dataclass(frozen=True)
class Question(Generic[T]):
    """`read` turns the reply's JSON object into an answer, or raises `Unusable`. Asides are never required of it.

    `subject` names it in a transcript.
    """

    prompt: str
    schema: Mapping[str, Any]
    read: Callable[[Mapping[str, Any]], T]
    room: int = 512
    repeat: int = 0
    subject: str = ""

    def request(self, complaint: str | None = None, attempt: int = 0) -> Request:
        prompt, room = self.prompt, self.room
        if complaint is not None:
            # One message and no dialogue, since some providers refuse an empty turn of the model's.
            prompt += f"\n\nAn earlier reply could not be used: {complaint}. Send the JSON object and nothing else."
            room *= 2
        return Request(({"role": "user", "content": prompt},), self.schema, room, self.repeat, attempt)


class Explanation(NamedTuple):
    """The reason that a reply gave, and the start of the model's reasoning where its provider shows that."""

    reason: str = ""
    reasoning: str = ""


class Questioner:
    """`counts` become metrics, and `transcript` has an entry for each reply.

    In each of its `attempts` an unanswered question gets two more tries.
    """

    def __init__(self, chat: Chat, attempts: int = 1) -> None:
        self._chat, self._attempts, self.is_dry = chat, attempts, False
        self.counts = Counter(dict.fromkeys(_COUNTS, 0))
        self.transcript: list[dict[str, Any]] = []

    @classmethod
    def joined(cls, chat: Chat, parts: Iterable["Questioner"]) -> "Questioner":
        whole = cls(chat)
        for part in parts:
            whole.counts.update(part.counts)
            whole.transcript += part.transcript
            whole.is_dry |= part.is_dry
        return whole

    def ask(self, questions: Sequence[Question[T]]) -> list[T | None]:
        """None stands for a question whose reply stayed unusable."""
        return [answer for answer, _ in self.explained(questions)]

    def explained(self, questions: Sequence[Question[T]]) -> list[tuple[T | None, Explanation]]:
        """As `ask`, with why the model answered so."""
        answers: dict[int, tuple[T, Explanation]] = {}
        complaints: dict[int, str | None] = dict.fromkeys(range(len(questions)))
        for attempt, is_second in product(range(self._attempts), (False, True)):
            requests = {n: questions[n].request(was if is_second else None, attempt) for n, was in complaints.items()}
            replies, complaints = self._chat(list(requests.values())) if requests else (), {}
            for (number, request), reply in zip(requests.items(), replies, strict=True):
                if reply.finish_reason == NOT_ASKED:
                    self.is_dry = True
                    continue
                keys = [key for key in questions[number].schema["required"] if key not in _ASIDES]
                try:
                    found = answer_in(reply, keys)
                    why = Explanation(short_text(found.get("reason")), short_text(reply.reasoning, _LONGEST_REASONING))
                    answers[number] = questions[number].read(found), why
                except Unusable as problem:
                    complaints[number] = str(problem)
                self._record(request, reply, complaints.get(number), questions[number].subject)
        self.counts.update(llm_questions=len(questions), llm_unanswered=len(questions) - len(answers))
        return [answers.get(number, (None, Explanation())) for number in range(len(questions))]

    def embedded(self, requests: Sequence[Request]) -> Sequence[Reply]:
        """A chat for embeddings, which keeps their record without their numbers."""
        replies = self._chat(requests)
        for request, reply in zip(requests, replies, strict=True):
            shown = Request(({"role": "user", "content": f"(embed {len(request.messages)} texts)"},))
            self._record(shown, replace(reply, text="(vectors)"), None)
        return replies

    def metrics(self) -> dict[str, float]:
        costs = [entry["usd"] for entry in self.transcript]
        return {**self.counts, **({} if None in costs else {"llm_usd": sum(costs)})}

    def _record(self, request: Request, reply: Reply, problem: str | None, subject: str = "") -> None:
        self.counts.update(
            llm_calls=1,
            llm_cache_hits=reply.cached,
            llm_prompt_tokens=reply.prompt_tokens,
            llm_completion_tokens=reply.completion_tokens,
            llm_unusable_replies=problem is not None,
            llm_cut_off_replies=reply.finish_reason == CUT_OFF,
        )
        prompt = request.messages[-1]["content"]
        entry = {
            "repeat": request.repeat,
            "prompt": prompt,
            "reply": reply.text,
            "unusable": problem,
            "subject": subject,
        }
        self.transcript.append(entry | {name: value for name, value in vars(reply).items() if name != "text"})


def is_mostly_unanswered(metrics: Mapping[str, float]) -> bool:
    return 2 * metrics.get("llm_unanswered", 0) > metrics.get("llm_questions", 0)


def answered(work: Callable[[int], tuple[T, Questioner]], may_decline: bool = False) -> T:
    """The value of work in which at least half of the questions got an answer.

    The cache keeps unusable replies, so that all work can be replayed. So work that failed on old ones is done with
    one more attempt, until it has had new ones.

    Args:
        work: Takes the `attempts` for its questioner, and returns its value and that questioner.
        may_decline: Whether a whole reply without an answer is a result too. An empty or cut-off one never is.

    Raises:
        Blocked: If most questions stay unanswered.
    """
    for attempts in count(1):
        value, questioner = work(attempts)
        counts = questioner.counts
        has_declined = may_decline and any(_is_whole(entry) for entry in questioner.transcript)
        if questioner.is_dry or has_declined or not is_mostly_unanswered(counts):
            return value
        if any(entry["unusable"] and not entry["cached"] for entry in questioner.transcript):
            break
    reasons = Counter(entry["unusable"] for entry in questioner.transcript if entry["unusable"])
    hint = " Raise `max_tokens`, or lower `reasoning_effort`." if counts["llm_cut_off_replies"] else ""
    raise Blocked(
        f"The LLM gave no usable answer to {counts['llm_unanswered']:,} of {counts['llm_questions']:,} questions, "
        f"most often because {reasons.most_common(1)[0][0]}.{hint} The next run asks them again."
    )


def _is_whole(entry: Mapping[str, Any]) -> bool:
    reason = entry["finish_reason"]
    return bool(reason == "content_filter" or (entry["reply"].strip() and reason != CUT_OFF))

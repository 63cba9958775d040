"""This module puts questions to a chat, asks once more after an unusable reply, and keeps the record."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, product
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from causal_tasks.llm.chat import CUT_OFF, FILTERED, NOT_ASKED, Blocked, Chat, Reply, Request
from causal_tasks.llm.prompts.answers import shorten_text
from causal_tasks.llm.prompts.reply_json import UnusableReply, extract_answer

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
# A schema asks for these keys, but an answer is usable without them.
_OPTIONAL_KEYS = ("reason", "confounders")
_MAX_REASONING_LENGTH = 2000
_COUNT_NAMES = (
    "llm_calls",
    "llm_cache_hits",
    "llm_prompt_tokens",
    "llm_completion_tokens",
    "llm_unusable_replies",
    "llm_cut_off_replies",
    "llm_questions",
    "llm_unanswered",
)


class Explanation(NamedTuple):
    """An `Explanation` holds the reason that a reply gave, and the start of any reasoning that the provider shows."""

    reason: str = ""
    reasoning: str = ""


class AnyQuestion(Protocol[T_co]):
    """This is what a `Questioner` needs of a question, whatever the form of its answer."""

    @property
    def subject(self) -> str:
        """This is the question's name in a transcript."""

    def build_request(self, problem: str | None = None, attempt: int = 0) -> Request:
        """Return the request to send, given the `problem` with the last reply if that was unusable."""

    def read_reply(self, reply: Reply) -> tuple[T_co, Explanation]:
        """Return the answer in a reply and its explanation, or raise `UnusableReply`."""


@dataclass(frozen=True)
class Question(Generic[T]):
    """A `Question` holds a prompt, and the way to turn its reply into an answer.

    Attributes:
        prompt: The text to send.
        schema: The JSON schema of the wanted object.
        read: A function that turns the reply's object into an answer, or raises `UnusableReply`. The object has all of
            the schema's keys, except perhaps `reason` and `confounders`.
        room: The number of tokens in which the answer fits.
        repeat: The number of the repeat. The same prompt under another number gets a fresh reply.
        subject: The question's name in a transcript.
    """

    prompt: str
    schema: Mapping[str, Any]
    read: Callable[[Mapping[str, Any]], T]
    room: int = 512
    repeat: int = 0
    subject: str = ""

    def build_request(self, problem: str | None = None, attempt: int = 0) -> Request:
        """Return the request to send. After an unusable reply, it states the `problem` and leaves twice the room."""
        request = build_user_request(self.prompt, self.room, problem, "Send the JSON object and nothing else.")
        return replace(request, schema=self.schema, repeat=self.repeat, attempt=attempt)

    def read_reply(self, reply: Reply) -> tuple[T, Explanation]:
        """Return the answer in a reply and its explanation, or raise `UnusableReply`."""
        required_keys = [key for key in self.schema["required"] if key not in _OPTIONAL_KEYS]
        fields = extract_answer(reply, required_keys)
        reason = shorten_text(fields.get("reason"))
        reasoning = shorten_text(reply.reasoning, _MAX_REASONING_LENGTH)
        return self.read(fields), Explanation(reason, reasoning)


def build_user_request(prompt: str, room: int, problem: str | None, reminder: str) -> Request:
    """Return a request of one message. After an unusable reply, it states the `problem` and leaves twice the room."""
    if problem is not None:
        # The retry is one message and no dialogue, since some providers refuse an empty turn of the model's.
        prompt += f"\n\nAn earlier reply could not be used: {problem}. {reminder}"
        room *= 2
    return Request(({"role": "user", "content": prompt},), room=room)


class Questioner:
    """A `Questioner` asks questions through a chat, and records the replies.

    Args:
        chat: The chat to ask.
        attempts: The number of attempts. In each one, a question that is still unanswered gets two tries.

    Attributes:
        counts: The counts of calls, tokens and failures, which become metrics.
        transcript: An entry for each reply.
        has_skipped_requests: Whether a dry run has left any request unsent.
    """

    def __init__(self, chat: Chat, attempts: int = 1) -> None:
        self._chat = chat
        self._attempts = attempts
        self.counts = Counter(dict.fromkeys(_COUNT_NAMES, 0))
        self.transcript: list[dict[str, Any]] = []
        self.has_skipped_requests = False

    @classmethod
    def merge(cls, chat: Chat, questioners: Iterable["Questioner"]) -> "Questioner":
        """Return a questioner that holds the records of several."""
        merged = cls(chat)
        for questioner in questioners:
            merged.counts.update(questioner.counts)
            merged.transcript += questioner.transcript
            merged.has_skipped_requests |= questioner.has_skipped_requests
        return merged

    def ask(self, questions: Sequence[AnyQuestion[T]]) -> list[T | None]:
        """Return the answer to each question, or None where the replies stayed unusable."""
        return [answer for answer, _ in self.ask_with_explanations(questions)]

    def ask_with_explanations(self, questions: Sequence[AnyQuestion[T]]) -> list[tuple[T | None, Explanation]]:
        """Return the answer to each question, as `ask` does, together with the model's explanation."""
        answers: dict[int, tuple[T, Explanation]] = {}
        # This maps the index of each question that is still to be asked to the problem with its last reply.
        pending: dict[int, str | None] = dict.fromkeys(range(len(questions)))
        for attempt, is_retry in product(range(self._attempts), (False, True)):
            if not pending:
                break
            requests = {
                index: questions[index].build_request(problem if is_retry else None, attempt)
                for index, problem in pending.items()
            }
            replies = self._chat(list(requests.values()))
            pending = {}
            for (index, request), reply in zip(requests.items(), replies, strict=True):
                if reply.finish_reason == NOT_ASKED:
                    self.has_skipped_requests = True
                    continue
                try:
                    answers[index] = questions[index].read_reply(reply)
                except UnusableReply as error:
                    pending[index] = str(error)
                self.record(request, reply, problem=pending.get(index), subject=questions[index].subject)
        self.counts.update(llm_questions=len(questions), llm_unanswered=len(questions) - len(answers))
        return [answers.get(index, (None, Explanation())) for index in range(len(questions))]

    def request_embeddings(self, requests: Sequence[Request]) -> Sequence[Reply]:
        """Act as a chat for embeddings, and record each request without its texts or vectors."""
        replies = self._chat(requests)
        for request, reply in zip(requests, replies, strict=True):
            summary = Request(({"role": "user", "content": f"(embed {len(request.messages)} texts)"},))
            self.record(summary, replace(reply, text="(vectors)"))
        return replies

    def get_metrics(self) -> dict[str, float]:
        """Return the counts, and also `llm_usd` if the cost of every reply is known."""
        values: dict[str, float] = dict(self.counts)
        costs = [entry["usd"] for entry in self.transcript]
        if None not in costs:
            values["llm_usd"] = sum(costs)
        return values

    def record(self, request: Request, reply: Reply, problem: str | None = None, subject: str = "") -> None:
        """Count a reply and add it to the transcript, with the `problem` that made it unusable if there was one."""
        self.counts.update(
            llm_calls=1,
            llm_cache_hits=int(reply.cached),
            llm_prompt_tokens=reply.prompt_tokens,
            llm_completion_tokens=reply.completion_tokens,
            llm_unusable_replies=int(problem is not None),
            llm_cut_off_replies=int(reply.finish_reason == CUT_OFF),
        )
        entry = {
            "repeat": request.repeat,
            "prompt": request.messages[-1]["content"],
            "reply": reply.text,
            "unusable": problem,
            "subject": subject,
        }
        other_fields = {name: value for name, value in vars(reply).items() if name != "text"}
        self.transcript.append(entry | other_fields)


def is_mostly_unanswered(metrics: Mapping[str, float]) -> bool:
    """Return whether a questioner's counts show that more than half of its questions got no answer."""
    return 2 * metrics.get("llm_unanswered", 0) > metrics.get("llm_questions", 0)


def run_until_answered(work: Callable[[int], tuple[T, Questioner]], may_decline: bool = False) -> T:
    """Run work that asks questions, and return its value if at least half of them got an answer.

    The cache keeps unusable replies, so that all work can be replayed. Work that fails on cached replies alone is
    therefore run again with one more attempt, until it succeeds or fails on new replies.

    Args:
        work: A function that takes the `attempts` for its questioner, and returns its value and that questioner.
        may_decline: Whether a complete reply without an answer is a result too. An empty or cut-off one never is.

    Raises:
        Blocked: If most questions stay unanswered.
    """
    for attempts in count(1):
        value, questioner = work(attempts)
        has_declined = may_decline and any(_is_complete_reply(entry) for entry in questioner.transcript)
        if questioner.has_skipped_requests or has_declined or not is_mostly_unanswered(questioner.counts):
            return value
        has_new_unusable_reply = any(entry["unusable"] and not entry["cached"] for entry in questioner.transcript)
        if has_new_unusable_reply:
            break
    raise Blocked(_describe_unanswered(questioner))


def _is_complete_reply(entry: Mapping[str, Any]) -> bool:
    """Return whether an entry of a transcript holds a refusal, or text that was not cut off."""
    if entry["finish_reason"] == FILTERED:
        return True
    return bool(entry["reply"].strip()) and entry["finish_reason"] != CUT_OFF


def _describe_unanswered(questioner: Questioner) -> str:
    counts = questioner.counts
    problems = Counter(entry["unusable"] for entry in questioner.transcript if entry["unusable"])
    commonest_problem, _ = problems.most_common(1)[0]
    advice = " Raise `max_tokens`, or lower `reasoning_effort`." if counts["llm_cut_off_replies"] else ""
    return (
        f"The LLM gave no usable answer to {counts['llm_unanswered']:,} of {counts['llm_questions']:,} questions, "
        f"most often because {commonest_problem}.{advice} The next run asks them again."
    )

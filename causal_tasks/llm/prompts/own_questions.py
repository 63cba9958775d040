"""This module turns the prompts of a user's own method into questions, whose answers are texts or pydantic models."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Integral
from typing import Any

from pydantic import BaseModel, ValidationError

from causal_tasks.errors import InputError
from causal_tasks.llm.chat import CUT_OFF, Reply, Request
from causal_tasks.llm.prompts.questions import Explanation, build_user_request
from causal_tasks.llm.prompts.reply_json import UnusableReply, extract_answer, remove_reasoning, remove_wrapping

# The values of these keywords of a JSON schema are schemas, or lists of schemas.
_NESTING_KEYWORDS = ("items", "prefixItems", "anyOf", "allOf", "oneOf", "additionalProperties")


@dataclass(frozen=True)
class OwnQuestion:
    """An `OwnQuestion` holds one prompt of a user's own method.

    Attributes:
        prompt: The user's text.
        schema: The class of the answer, or None if the answer is a text.
        room: The number of tokens in which the answer fits.
        repeat: The number of the repeat. The same prompt under another number gets a fresh reply.
        subject: The question's name in a transcript.
    """

    prompt: str
    schema: type[BaseModel] | None
    room: int
    repeat: int
    subject: str = ""

    def build_request(self, problem: str | None = None, attempt: int = 0) -> Request:
        """Return the request to send. The prompt quotes any schema, since not every provider enforces one."""
        if self.schema is None:
            schema = None
            request = build_user_request(self.prompt, self.room, problem, "Please answer again.")
        else:
            schema = _build_json_schema(self.schema)
            quoted_schema = json.dumps(schema, ensure_ascii=False)
            prompt = f"{self.prompt}\n\nReply with a JSON object that follows this schema:\n{quoted_schema}"
            request = build_user_request(prompt, self.room, problem, "Send the JSON object and nothing else.")
        return replace(request, schema=schema, repeat=self.repeat, attempt=attempt)

    def read_reply(self, reply: Reply) -> tuple[str | BaseModel, Explanation]:
        """Return the answer in a reply, or raise `UnusableReply`."""
        answer = _read_text(reply) if self.schema is None else _read_object(reply, self.schema)
        return answer, Explanation()


def build_own_questions(prompts: Iterable[Any], schema: Any, room: Any, repeat: Any) -> list[OwnQuestion]:
    """Return a question for each prompt, or raise `InputError` if an argument of `context.ask` is wrong."""
    if schema is not None and not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        raise InputError(f"The `schema` of `context.ask` must be a subclass of pydantic's BaseModel, got {schema!r}.")
    if not isinstance(room, Integral) or int(room) < 1:
        raise InputError(f"The `answer_tokens` of `context.ask` must be a whole number from 1 up, got {room!r}.")
    if not isinstance(repeat, Integral):
        raise InputError(f"The `repeat` of `context.ask` must be a whole number, got {repeat!r}.")
    if isinstance(prompts, Mapping):
        raise InputError("`context.ask` takes a text or a list of texts, got a mapping. Pass its values.")
    questions = []
    for prompt in prompts:
        if not isinstance(prompt, str) or not prompt.strip():
            raise InputError(f"Each prompt of `context.ask` must be a text that is not empty, got {prompt!r}.")
        questions.append(OwnQuestion(prompt, schema, int(room), int(repeat)))
    return questions


@lru_cache
def _build_json_schema(schema: type[BaseModel]) -> Any:
    return _make_strict(schema.model_json_schema(), is_class=True)


def _read_text(reply: Reply) -> str:
    if reply.finish_reason == CUT_OFF:
        raise UnusableReply("it was cut off")
    text = remove_reasoning(reply.text).strip()
    if not text:
        raise UnusableReply("it was empty")
    return text


def _read_object(reply: Reply, schema: type[BaseModel]) -> BaseModel:
    """Return the instance of `schema` that a reply holds, as exact JSON or in the looser forms that models write."""
    with suppress(ValidationError):
        return schema.model_validate_json(remove_wrapping(reply.text))
    is_required = {field.alias or name: field.is_required() for name, field in schema.model_fields.items()}
    values = extract_answer(reply, [key.lower() for key in is_required if is_required[key]])
    try:
        return schema.model_validate({key: values[key.lower()] for key in is_required if key.lower() in values})
    except ValidationError:
        # This text goes into the next prompt, so it must not change with pydantic's own wording.
        raise UnusableReply("its values did not follow the schema") from None


def _make_strict(schema: Any, is_class: bool = False) -> Any:
    """Return a JSON schema in the form that providers enforce, in which an object has all its keys and no others.

    Titles and the docstrings of classes are left out, so that editing a docstring does not make users pay again.
    """
    if isinstance(schema, list):
        return [_make_strict(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    dropped = ("title", "default", "description") if is_class else ("title", "default")
    strict = {keyword: value for keyword, value in schema.items() if keyword not in dropped}
    for keyword in _NESTING_KEYWORDS:
        if keyword in strict:
            strict[keyword] = _make_strict(strict[keyword])
    if "$defs" in strict:
        strict["$defs"] = {name: _make_strict(nested, is_class=True) for name, nested in strict["$defs"].items()}
    if "properties" in strict:
        strict["properties"] = {name: _make_strict(nested) for name, nested in strict["properties"].items()}
        strict["required"] = list(strict["properties"])
        strict["additionalProperties"] = False
    return strict

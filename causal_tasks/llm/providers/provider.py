"""One request through LiteLLM."""

import asyncio
import os
import re
from dataclasses import replace
from typing import Any, NamedTuple

from causal_tasks.errors import InputError
from causal_tasks.llm.chat import CUT_OFF, Reply, Request, likely_tokens
from causal_tasks.llm.credentials import SHORTEST_SECRET, read_credentials
from causal_tasks.llm.embeddings import LOCAL, is_embedding, local_model, vectors_text
from causal_tasks.llm.providers.arguments import arguments_of, limit_arguments
from causal_tasks.llm.providers.faults import Fault, check_finished, fault_of
from causal_tasks.llm.providers.library import litellm, provider_of
from causal_tasks.llm.providers.ollama import OllamaContext, check_prompt_is_whole
from causal_tasks.llm.providers.prices import check_cap_can_hold
from causal_tasks.llm.providers.tariff import Tariff
from causal_tasks.llm.settings import Llm

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")
_NO_KEY = "no-key-needed"


class Completion(NamedTuple):
    """A reply `is_counted` if its tokens are the provider's own figures, and not estimates."""

    reply: Reply
    is_counted: bool = False
    was_cut_off_thinking: bool = False


class Provider:
    """Raises `InputError` at once for an unknown provider or a missing key."""

    def __init__(self, llm: Llm) -> None:
        check_cap_can_hold(llm)
        self._llm = llm
        self.tariff = Tariff(llm)
        self._local = local_model(llm.model) if llm.model.startswith(LOCAL) else None
        self._name = "" if self._local is not None else provider_of(llm.model) or ""
        key = None if self._local is not None else self._key()
        found = {value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name)} | {key or ""}
        as_sent = llm.model_copy(update={"extra_body": read_credentials(llm.extra_body, found)})
        self._ollama = OllamaContext(as_sent) if self._name.startswith("ollama") else None
        self._secrets = sorted((value for value in found if len(value) >= SHORTEST_SECRET), key=len, reverse=True)
        self._short_key = key if key and len(key) < SHORTEST_SECRET else None
        self._arguments = arguments_of(as_sent, self._name) | ({"api_key": key} if key else {})

    def _key(self) -> str | None:
        """None leaves LiteLLM to find the provider's usual variable."""
        llm, provider = self._llm, self._name
        if not provider:
            raise InputError(
                f"The model {llm.model!r} names no known provider. Write PROVIDER/MODEL; "
                f"for an OpenAI-compatible server that is 'openai/{llm.model}', with `api_base`."
            )
        if llm.api_key_env is not None:
            if not (key := os.environ.get(llm.api_key_env, "").strip()):
                raise InputError(f"{llm.model} needs a key in the environment variable {llm.api_key_env}. Set it.")
            return key
        usual = f"{provider.upper()}_API_KEY"
        if key := os.environ.get(usual, "").strip():
            return key
        if llm.api_base is not None:
            return _NO_KEY if provider == "openai" else None
        if litellm().validate_environment(llm.model)["missing_keys"] == [usual]:
            raise InputError(f"{llm.model} needs a key. Set {usual}, or name another variable in `api_key_env`.")
        return None

    async def complete(self, request: Request, with_schema: bool, tokens: int, seconds: float) -> Completion:
        """Within that many tokens and seconds. Raises `Fault`."""
        arguments = self._arguments | {"timeout": seconds}
        try:
            # LiteLLM's own limit is on each read, which a server that trickles never reaches.
            async with asyncio.timeout(seconds):
                if is_embedding(request):
                    return await self._embed(request, arguments)
                return await self._chat(request, with_schema, tokens, arguments)
        except TimeoutError:
            raise Fault("lost", f"no reply within {seconds:g} s (`timeout_seconds`)") from None
        except Fault:
            raise
        except Exception as error:
            raise fault_of(error, self._summary(error)) from None

    async def _chat(self, request: Request, with_schema: bool, tokens: int, arguments: dict[str, Any]) -> Completion:
        arguments = arguments | limit_arguments(self._name, tokens)
        if self._ollama:
            arguments["extra_body"] = self._ollama.build_extra_body(request, tokens)
        if with_schema:
            wanted = {"name": "answer", "schema": request.schema, "strict": True}
            arguments["response_format"] = {"type": "json_schema", "json_schema": wanted}
        response = await litellm().acompletion(messages=[dict(message) for message in request.messages], **arguments)
        check_finished(choice := response.choices[0])
        parts = choice.message.content, getattr(choice.message, "reasoning_content", None)
        text, reasoning = (self._without_secrets(str(each or "")).encode(errors="replace").decode() for each in parts)
        reply = Reply(text, str(choice.finish_reason), reasoning=reasoning)
        reply, is_counted, _ = self._billed(request, reply, response)
        if is_counted and (self._ollama or self._llm.api_base):
            check_prompt_is_whole(request, reply.prompt_tokens, arguments.get("extra_body") or {})
        details = getattr(getattr(response, "usage", None), "completion_tokens_details", None)
        thought = bool(reasoning or getattr(details, "reasoning_tokens", None))
        # Some servers leave thoughts in the text without a mark, where the answer would have begun as JSON.
        is_prose = text.lstrip()[:1] not in "{[`" and reply.completion_tokens > 0.9 * tokens
        was_thinking = bool(thought) or not text.strip() or "<think" in text or is_prose
        return Completion(reply, is_counted, reply.finish_reason == CUT_OFF and was_thinking)

    async def _embed(self, request: Request, arguments: dict[str, Any]) -> Completion:
        texts = [message["content"] for message in request.messages]
        if self._local is not None:
            return self._billed(request, Reply(vectors_text(self._local.encode(texts, show_progress_bar=False))), None)
        response = await litellm().aembedding(input=texts, **arguments)
        vectors = [item["embedding"] for item in sorted(response.data, key=lambda item: item["index"])]
        if len(vectors) != len(texts):
            raise ValueError(f"{len(vectors)} vectors came back for {len(texts)} texts")
        return self._billed(request, Reply(vectors_text(vectors)), response)

    def _billed(self, request: Request, reply: Reply, response: Any) -> Completion:
        usage: Any = getattr(response, "usage", None)
        if is_counted := _are_counts_possible(usage, has_text=bool(reply.text) and not is_embedding(request)):
            # Some providers count thinking in the total alone.
            asked = usage.prompt_tokens
            answered = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - asked)
        else:
            asked, answered = request.likely_prompt_tokens(), 0 if is_embedding(request) else likely_tokens(reply.text)
        usd = self.tariff.compute_cost(asked, answered, response)
        return Completion(replace(reply, prompt_tokens=asked, completion_tokens=answered, usd=usd), is_counted)

    def _summary(self, error: Exception) -> str:
        text = self._without_secrets(str(error).partition("Traceback (most recent")[0])
        text = text.replace(self._short_key, "[key]") if self._short_key else text
        text = re.sub(r"^((litellm\.)?\w*(Error|Exception|Timeout)(:| -) )+", "", " ".join(text.split()))
        return text[:300].rstrip(".") or type(error).__name__

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text


def _are_counts_possible(usage: Any, has_text: bool) -> bool:
    """A count that cannot be right is no count, and the request then keeps all that was reserved for it."""
    asked, answered, total = (getattr(usage, f"{part}_tokens", None) or 0 for part in ("prompt", "completion", "total"))
    return asked > 0 and answered >= 0 and total >= 0 and (max(answered, total - asked) > 0 or not has_text)

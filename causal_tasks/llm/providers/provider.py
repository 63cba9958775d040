"""This module sends one request through LiteLLM."""

import asyncio
import os
import re
from dataclasses import replace
from typing import Any, NamedTuple

from causal_tasks.errors import InputError
from causal_tasks.llm.chat import CUT_OFF, Reply, Request, estimate_tokens
from causal_tasks.llm.credentials import MIN_SECRET_LENGTH, read_credentials
from causal_tasks.llm.embeddings import LOCAL_PREFIX, encode_vectors, is_embedding, load_local_model
from causal_tasks.llm.log_probabilities import encode_alternatives, list_alternatives
from causal_tasks.llm.prompts.reply_json import remove_reasoning
from causal_tasks.llm.providers.costs import CostModel
from causal_tasks.llm.providers.faults import Fault, check_finished, convert_to_fault
from causal_tasks.llm.providers.library import find_provider, load_litellm
from causal_tasks.llm.providers.ollama import OllamaContext, check_prompt_is_whole
from causal_tasks.llm.providers.prices import check_cap_can_hold
from causal_tasks.llm.settings import Llm

_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")
_PLACEHOLDER_KEY = "no-key-needed"
_REDACTED = "[key]"
_EXCEPTION_NAMES = re.compile(r"^((litellm\.)?\w*(Error|Exception|Timeout)(:| -) )+")
_MAX_SUMMARY_LENGTH = 300
# Prose that fills more than this share of the token limit is taken to be reasoning.
_MIN_SHARE_OF_LIMIT = 0.9
_FORWARDED_SETTINGS = (
    "model",
    "api_base",
    "base_model",
    "temperature",
    "top_p",
    "reasoning_effort",
    "extra_body",
    "service_tier",
)
# These providers serve models under any name, so LiteLLM cannot know which of their models reason.
_PROVIDERS_WITH_ANY_NAME = ("azure", "azure_ai", "openai", "hosted_vllm", "lm_studio", "litellm_proxy", "openai_like")


class Completion(NamedTuple):
    """A `Completion` holds a reply, with what the gateway needs to settle its charge and to decide whether to keep it.

    Attributes:
        reply: The reply.
        has_reported_tokens: Whether the reply's token counts are the provider's own figures, and not estimates.
        was_cut_off_reasoning: Whether the model reached the token limit while it was still reasoning.
    """

    reply: Reply
    has_reported_tokens: bool = False
    was_cut_off_reasoning: bool = False


class Provider:
    """A `Provider` sends requests to one LLM, and keeps credentials out of the replies and errors that it returns.

    Raises:
        InputError: If the provider is unknown, a key is missing, or `max_usd` is set without a known price.
    """

    def __init__(self, llm: Llm) -> None:
        check_cap_can_hold(llm)
        self._llm = llm
        self.cost_model = CostModel(llm)
        self._local_model = None
        self._name = ""
        key = None
        if llm.model.startswith(LOCAL_PREFIX):
            self._local_model = load_local_model(llm.model)
        else:
            self._name = _require_provider(llm.model)
            key = _find_key(llm, self._name)

        secrets = {value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)}
        if key:
            secrets.add(key)
        llm_as_sent = llm.model_copy(update={"extra_body": read_credentials(llm.extra_body, secrets)})
        long_secrets = [secret for secret in secrets if len(secret) >= MIN_SECRET_LENGTH]
        # The longest is replaced first, since one secret may contain another.
        self._secrets = sorted(long_secrets, key=len, reverse=True)
        # A short key could be an ordinary word, so it is replaced in errors but not in replies.
        self._short_key = key if key and len(key) < MIN_SECRET_LENGTH else None

        self._ollama = OllamaContext(llm_as_sent) if self._name.startswith("ollama") else None
        self._arguments = _build_arguments(llm_as_sent, self._name, key)

    async def complete(self, request: Request, use_schema: bool, token_limit: int, timeout: float) -> Completion:
        """Send a request once.

        Args:
            request: The request, for text or for embeddings.
            use_schema: Whether to send the request's JSON schema, so that the provider enforces it.
            token_limit: The most tokens that the reply may have.
            timeout: The seconds to wait for the whole reply.

        Raises:
            Fault: If the request fails in any way.
        """
        arguments = self._arguments | {"timeout": timeout}
        try:
            # LiteLLM's own limit is on each read, which a server that trickles never reaches.
            async with asyncio.timeout(timeout):
                if is_embedding(request):
                    return await self._embed(request, arguments)
                return await self._chat(request, use_schema, token_limit, arguments)
        except TimeoutError:
            raise Fault("lost", f"no reply within {timeout:g} s (`timeout_seconds`)") from None
        except Fault:
            raise
        except Exception as error:
            fault = convert_to_fault(error, self._summarise_error(error))
            if request.alternatives and fault.kind in ("invalid", "denied") and "logprob" in fault.message.lower():
                raise Fault("log-probabilities refused", fault.message) from None
            raise fault from None

    async def _chat(
        self, request: Request, use_schema: bool, token_limit: int, arguments: dict[str, Any]
    ) -> Completion:
        # Azure's reasoning models refuse `max_tokens`, and all of its models take the other name.
        limit_name = "max_completion_tokens" if self._name == "azure" else "max_tokens"
        arguments = arguments | {limit_name: token_limit}
        if self._ollama:
            arguments["extra_body"] = self._ollama.build_extra_body(request, token_limit)
        if use_schema:
            json_schema = {"name": "answer", "schema": request.schema, "strict": True}
            arguments["response_format"] = {"type": "json_schema", "json_schema": json_schema}
        if request.alternatives:
            arguments |= {"logprobs": True, "top_logprobs": request.alternatives}
        messages = [dict(message) for message in request.messages]
        response = await load_litellm().acompletion(messages=messages, **arguments)

        choice = response.choices[0]
        check_finished(choice)
        text = self._clean_reply_text(choice.message.content)
        reasoning = self._clean_reply_text(getattr(choice.message, "reasoning_content", None))
        completion = self._add_usage(request, Reply(text, str(choice.finish_reason), reasoning=reasoning), response)
        reply = completion.reply
        if completion.has_reported_tokens and (self._ollama or self._llm.api_base):
            check_prompt_is_whole(request, reply.prompt_tokens, arguments.get("extra_body") or {})
        if request.alternatives:
            return self._add_alternatives(completion, choice)
        was_cut_off_reasoning = reply.finish_reason == CUT_OFF and _was_reasoning(reply, response, token_limit)
        return completion._replace(was_cut_off_reasoning=was_cut_off_reasoning)

    def _add_alternatives(self, completion: Completion, choice: Any) -> Completion:
        """Put the log-probabilities of an answer's first tokens into its text. Raise `Fault` if there are none."""
        reply = completion.reply
        if not remove_reasoning(reply.text).strip():
            # Only the start of an answer is read, so a reply needs more room only if it has not begun to answer.
            was_cut_off = reply.finish_reason == CUT_OFF
            return completion._replace(reply=replace(reply, text=""), was_cut_off_reasoning=was_cut_off)
        positions = getattr(getattr(choice, "logprobs", None), "content", None) or ()
        alternatives = list_alternatives(reply.text, positions)
        if not alternatives:
            raise Fault("no log-probabilities", "its reply had none")
        text = self._redact_secrets(encode_alternatives(reply.text, alternatives))
        return completion._replace(reply=replace(reply, text=text))

    async def _embed(self, request: Request, arguments: dict[str, Any]) -> Completion:
        texts = [message["content"] for message in request.messages]
        if self._local_model is not None:
            vectors = self._local_model.encode(texts, show_progress_bar=False)
            return self._add_usage(request, Reply(encode_vectors(vectors)), response=None)
        response = await load_litellm().aembedding(input=texts, **arguments)
        items = sorted(response.data, key=lambda item: item["index"])
        vectors = [item["embedding"] for item in items]
        if len(vectors) != len(texts):
            raise ValueError(f"{len(vectors)} vectors came back for {len(texts)} texts")
        return self._add_usage(request, Reply(encode_vectors(vectors)), response)

    def _add_usage(self, request: Request, reply: Reply, response: Any) -> Completion:
        """Add the token counts and the cost to a reply. The counts are estimated if the provider gives none."""
        usage: Any = getattr(response, "usage", None)
        has_text = bool(reply.text) and not is_embedding(request)
        has_reported_tokens = _has_possible_counts(usage, has_text=has_text)
        if has_reported_tokens:
            prompt_tokens = usage.prompt_tokens
            # Some providers count reasoning in the total alone.
            completion_tokens = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - prompt_tokens)
        else:
            prompt_tokens = request.estimate_prompt_tokens()
            completion_tokens = estimate_tokens(reply.text) if has_text else 0
        usd = self.cost_model.compute_cost(prompt_tokens, completion_tokens, response)
        reply = replace(reply, prompt_tokens=prompt_tokens, completion_tokens=completion_tokens, usd=usd)
        return Completion(reply, has_reported_tokens)

    def _summarise_error(self, error: Exception) -> str:
        """Return an error's message on one line, without secrets, a traceback or the names of exception classes."""
        text = str(error).partition("Traceback (most recent")[0]
        text = self._redact_secrets(text)
        if self._short_key:
            text = text.replace(self._short_key, _REDACTED)
        text = _EXCEPTION_NAMES.sub("", " ".join(text.split()))
        return text[:_MAX_SUMMARY_LENGTH].rstrip(".") or type(error).__name__

    def _clean_reply_text(self, content: Any) -> str:
        """Return a part of a reply as text, without secrets or characters that UTF-8 cannot encode."""
        return self._redact_secrets(str(content or "")).encode(errors="replace").decode()

    def _redact_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, _REDACTED)
        return text


def _require_provider(model: str) -> str:
    provider = find_provider(model)
    if not provider:
        raise InputError(
            f"The model {model!r} names no known provider. Write PROVIDER/MODEL; "
            f"for an OpenAI-compatible server that is 'openai/{model}', with `api_base`."
        )
    return provider


def _find_key(llm: Llm, provider: str) -> str | None:
    """Return the API key to send, or None to let LiteLLM find the provider's credentials by itself."""
    if llm.api_key_env is not None:
        key = os.environ.get(llm.api_key_env, "").strip()
        if not key:
            raise InputError(f"{llm.model} needs a key in the environment variable {llm.api_key_env}. Set it.")
        return key
    usual_variable = f"{provider.upper()}_API_KEY"
    if key := os.environ.get(usual_variable, "").strip():
        return key
    if llm.api_base is not None:
        return _PLACEHOLDER_KEY if provider == "openai" else None
    if load_litellm().validate_environment(llm.model)["missing_keys"] == [usual_variable]:
        raise InputError(f"{llm.model} needs a key. Set {usual_variable}, or name another variable in `api_key_env`.")
    return None


def _build_arguments(llm: Llm, provider: str, key: str | None) -> dict[str, Any]:
    """Return an LLM's settings as LiteLLM's arguments, in a form in which each reaches the provider."""
    settings = {name: getattr(llm, name) for name in _FORWARDED_SETTINGS}
    arguments = {name: value for name, value in settings.items() if value is not None}
    if llm.reasoning_effort and provider in _PROVIDERS_WITH_ANY_NAME:
        arguments["allowed_openai_params"] = ["reasoning_effort"]
    # The gateway makes the retries, so that each one is counted against the limits and caps.
    arguments["max_retries"] = 0
    if key:
        arguments["api_key"] = key
    return arguments


def _was_reasoning(reply: Reply, response: Any, token_limit: int) -> bool:
    """Return whether a reply that was cut off shows signs that its tokens went on reasoning."""
    details = getattr(getattr(response, "usage", None), "completion_tokens_details", None)
    if reply.reasoning or getattr(details, "reasoning_tokens", None):
        return True
    text = reply.text.lstrip()
    if not text or "<think" in text:
        return True
    # Some servers leave reasoning in the text without a mark, where the answer would have begun as JSON.
    is_prose = not text.startswith(("{", "[", "`"))
    return is_prose and reply.completion_tokens > _MIN_SHARE_OF_LIMIT * token_limit


def _has_possible_counts(usage: Any, has_text: bool) -> bool:
    """Return whether a provider's token counts can be right. If not, the request keeps all that was reserved for it."""
    prompt_tokens = getattr(usage, "prompt_tokens", None) or 0
    completion_tokens = getattr(usage, "completion_tokens", None) or 0
    total_tokens = getattr(usage, "total_tokens", None) or 0
    if prompt_tokens <= 0 or completion_tokens < 0 or total_tokens < 0:
        return False
    return not has_text or max(completion_tokens, total_tokens - prompt_tokens) > 0

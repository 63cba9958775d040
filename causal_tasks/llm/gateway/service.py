"""This module provides the one way to an LLM for all callers: a request is answered from the cache, or bought once."""

import asyncio
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.llm.chat import FILTERED, Blocked, Reply, Request
from causal_tasks.llm.gateway.account import Account
from causal_tasks.llm.gateway.admission import AdmissionControl
from causal_tasks.llm.gateway.cache import ReplyCache, compute_request_key, describe_request
from causal_tasks.llm.providers.faults import Fault
from causal_tasks.llm.providers.provider import Completion, Provider
from causal_tasks.llm.providers.reply_limits import ReplyLimits
from causal_tasks.llm.settings import Llm

_FIRST_BACKOFF_SECONDS = 1.0
_MAX_BACKOFF_SECONDS = 30.0
_MAX_RETRY_AFTER_SECONDS = 600
# A server that has never answered is more likely misnamed or not started than briefly away.
_MAX_ATTEMPTS_TO_CONNECT = 3
# The first request goes alone for up to this long, so that a bad key is tried only once.
_HEAD_START_SECONDS = 5
_ADVICE_BY_FAULT = {
    "denied": "Check its key, `model` and `api_base`.",
    "unpaid": "Add credit or raise the limit with the provider, and run again.",
    "invalid": "Check its settings.",
}


class Gateway:
    """A `Gateway` answers requests to one LLM, with caching, rate limits, caps and retries.

    It must be used from a single event loop.

    Args:
        llm: The LLM's settings.
        folder: The workspace's folder, which holds the cache.
        account: The name of the spending that the LLM's caps apply to.
    """

    def __init__(self, llm: Llm, folder: Path, account: str) -> None:
        self._llm = llm
        self._cache = ReplyCache(folder, write=True)
        self._admission = AdmissionControl(llm, Account(self._cache, account, llm))
        self._slots = asyncio.Semaphore(llm.max_concurrency)
        self._pending: dict[str, asyncio.Task[Reply]] = {}
        self._provider: Provider | None = None
        self._first_request_returned = asyncio.Event()
        self._accepts_schemas = llm.json_schema == "auto"
        self._success_count = 0
        self._jitter = random.Random()

    async def ask_all(self, requests: Sequence[Request]) -> list[Reply]:
        """Return a reply to each request. If one cannot be answered, the others still are, and stay in the cache.

        Raises:
            Blocked: For what a later run may get past, such as a cap or an outage.
            InputError: For a wrong key, model or setting. Any such error is raised in preference to `Blocked`.
        """
        results = await asyncio.gather(*map(self._ask, requests), return_exceptions=True)
        errors = [result for result in results if isinstance(result, BaseException)]
        if errors:
            lasting_errors = [error for error in errors if not isinstance(error, Blocked)]
            raise (lasting_errors or errors)[0]
        return [result for result in results if isinstance(result, Reply)]

    async def close(self) -> None:
        """Drop the requests under way. What was reserved for them stays charged, since they may be billed."""
        for task in self._pending.values():
            task.cancel()
        await asyncio.gather(*self._pending.values(), return_exceptions=True)
        self._cache.database.close()

    @cached_property
    def _limits(self) -> ReplyLimits:
        """The limits are built on first use, because they load LiteLLM, which cached replies do not need."""
        return ReplyLimits(self._llm)

    async def _ask(self, request: Request) -> Reply:
        """Return the reply to an identical request under way, or a cached reply, or else a new one."""
        description = describe_request(self._llm, request)
        key = compute_request_key(description)
        if key in self._pending:
            reply = await asyncio.shield(self._pending[key])
            return replace(reply, cached=True)
        if stored := self._cache.find(description):
            return stored
        task = asyncio.create_task(self._fetch(request, description))
        self._pending[key] = task
        task.add_done_callback(lambda _: self._pending.pop(key))
        return await asyncio.shield(task)

    async def _fetch(self, request: Request, description: dict[str, Any]) -> Reply:
        """Wait for one of the `max_concurrency` slots, and get a new reply from the provider."""
        # The slot is kept between attempts, so that an outage is met by few requests and not by the whole queue.
        async with self._slots:
            self._admission.check_open()
            if self._provider is None:
                try:
                    self._provider = Provider(self._llm)
                except InputError as error:
                    raise self._admission.close(error) from None
            elif not self._first_request_returned.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._first_request_returned.wait(), _HEAD_START_SECONDS)
            try:
                return await self._send_with_retries(self._provider, request, description)
            finally:
                self._first_request_returned.set()

    async def _send_with_retries(self, provider: Provider, request: Request, description: dict[str, Any]) -> Reply:
        """Send a request until it succeeds. A refused token limit is lowered, and a refused schema is left out."""
        successes_before = self._success_count
        failures = 0
        was_schema_refused = False
        while True:
            use_schema = request.schema is not None and self._accepts_schemas and not was_schema_refused
            token_limit = self._limits.compute_token_limit(request)
            try:
                reply = await self._send_once(provider, request, description, use_schema, token_limit)
            except Fault as fault:
                if fault.is_about_token_limit and self._limits.try_lowering(request, token_limit):
                    continue
                if fault.kind == "invalid" and use_schema:
                    was_schema_refused = True
                    continue
                failures += 1
                self._check_can_retry(fault, failures, have_others_succeeded=self._success_count > successes_before)
                self._first_request_returned.set()
                await self._back_off(fault, failures)
            else:
                # A refusal before any success is about schemas in general. A later one is about that schema alone.
                if was_schema_refused and successes_before == 0:
                    self._accepts_schemas = False
                self._success_count += 1
                if reply is not None:
                    return reply

    async def _send_once(
        self, provider: Provider, request: Request, description: dict[str, Any], use_schema: bool, token_limit: int
    ) -> Reply | None:
        """Reserve a request's worst case, send it, settle the charge and store the reply.

        Returns:
            The reply, or None if the model was cut off while it reasoned and can be given more room.

        Raises:
            Fault: If the request fails. A refusal by a content filter is no failure, but an empty reply.
        """
        prompt_bound = request.bound_prompt_tokens()
        completion_bound = self._limits.bound_billed_tokens(token_limit)
        cost_bound = provider.cost_model.bound_cost(prompt_bound, completion_bound)
        reserved_tokens = prompt_bound + completion_bound
        reserved_usd = cost_bound or 0.0
        reservation = await self._admission.admit(reserved_tokens, reserved_usd)

        timeout = self._limits.compute_timeout(request, token_limit)
        try:
            completion = await provider.complete(request, use_schema, token_limit, timeout)
        except Fault as fault:
            if fault.kind != "filtered":
                may_be_billed = fault.kind in ("lost", "truncated", "no log-probabilities")
                with self._cache.database:
                    if may_be_billed:
                        self._admission.settle(reservation, reserved_tokens, reserved_usd)
                    else:
                        self._admission.settle(reservation, prompt_bound, usd=0.0, was_sent=fault.kind != "unreachable")
                raise
            completion = Completion(Reply("", FILTERED, usd=None if cost_bound is None else 0.0))

        reply = completion.reply
        self._limits.record_billed_tokens(token_limit, reply.completion_tokens)
        with self._cache.database:
            if completion.has_reported_tokens:
                self._admission.settle(reservation, reply.prompt_tokens + reply.completion_tokens, reply.usd or 0.0)
            else:
                self._admission.settle(reservation, reserved_tokens, reserved_usd)
            if completion.was_cut_off_reasoning and self._limits.try_raising(request, token_limit):
                return None
            self._cache.add(description, reply)
        # The reply is read back: if another process stored one first, that is the one that every later run will get.
        stored = self._cache.get(compute_request_key(description))
        return replace(stored or reply, cached=False)

    def _check_can_retry(self, fault: Fault, failures: int, have_others_succeeded: bool) -> None:
        """Raise an error if another try is pointless, and close admission if every other request would fail too.

        Args:
            fault: The latest failure.
            failures: The number of times that this request has failed.
            have_others_succeeded: Whether any request succeeded meanwhile. If none did, the provider is taken to be
                down.
        """
        llm = self._llm
        name = f"{llm.model} at {llm.api_base}" if llm.api_base else llm.model
        has_ever_succeeded = self._success_count > 0
        if fault.kind in ("no log-probabilities", "log-probabilities refused"):
            advice = "Use a model and a provider that give them, or `strategy: pairwise`."
            raise self._admission.close(InputError(f"{name} gives no log-probabilities: {fault.message}. {advice}"))
        if fault.kind in ("denied", "unpaid") or (fault.kind == "invalid" and not has_ever_succeeded):
            advice = _ADVICE_BY_FAULT[fault.kind]
            raise self._admission.close(InputError(f"{name} refused the request: {fault.message}. {advice}"))
        if fault.kind in ("invalid", "too long"):
            raise Blocked(f"{name} refused a request: {fault.message}.")
        if fault.kind == "truncated":
            raise Blocked(f"The reply of {name} was not kept: {fault.message}.")
        if fault.kind == "daily quota":
            raise self._admission.close(Blocked(f"{name} has used up its quota for the day. Run again tomorrow."))
        if (fault.retry_after or 0) > _MAX_RETRY_AFTER_SECONDS:
            raise self._admission.close(Blocked(f"{name} asks to wait {fault.retry_after:.0f} s. Run again then."))

        max_attempts = llm.max_attempts
        if fault.kind == "unreachable" and not has_ever_succeeded:
            max_attempts = min(max_attempts, _MAX_ATTEMPTS_TO_CONNECT)
        if failures >= max_attempts:
            outage = Blocked(f"{name} failed {failures} times in a row: {fault.message}. Run again when it is back.")
            if have_others_succeeded:
                raise outage
            raise self._admission.close(outage)

    async def _back_off(self, fault: Fault, failures: int) -> None:
        """Wait for a random time that doubles with each failure, and for at least as long as the provider asks."""
        if fault.retry_after is not None:
            # The provider's wish holds for every caller, and not only for the one that it was sent to.
            self._admission.pause(fault.retry_after)
        max_backoff = min(_FIRST_BACKOFF_SECONDS * 2 ** (failures - 1), _MAX_BACKOFF_SECONDS)
        backoff = self._jitter.uniform(max_backoff / 2, max_backoff)
        await asyncio.sleep(max(fault.retry_after or 0, backoff))

"""The one way to an LLM for all its callers: each request is answered from the cache, or bought once."""

import asyncio
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.llm.chat import Blocked, Reply, Request
from causal_tasks.llm.gateway.account import Account
from causal_tasks.llm.gateway.admission import Admission
from causal_tasks.llm.gateway.cache import ReplyCache, described, key_of
from causal_tasks.llm.providers.allowance import Allowance
from causal_tasks.llm.providers.faults import Fault
from causal_tasks.llm.providers.provider import Completion, Provider
from causal_tasks.llm.settings import Llm

_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 1.0, 30.0
_LONGEST_RETRY_AFTER_SECONDS = 600
# For a server that has never answered: it is more likely misnamed or not started than briefly away.
_ATTEMPTS_TO_CONNECT = 3
_HEAD_START_SECONDS = 5
_FIXES = {
    "denied": "Check its key, `model` and `api_base`.",
    "unpaid": "Add credit or raise the limit with the provider, and run again.",
    "invalid": "Check its settings.",
}


class Gateway:
    """Use it from one event loop. `account` names the spending that `llm`'s caps apply to.

    Raises `Blocked` for what a later run may get past, and a plain `InputError` for a wrong key, model or setting.
    """

    def __init__(self, llm: Llm, folder: Path, account: str) -> None:
        self._llm = llm
        self._cache = ReplyCache(folder, write=True)
        self._admission = Admission(llm, Account(self._cache, account, llm))
        self._slots = asyncio.Semaphore(llm.max_concurrency)
        self._under_way: dict[str, asyncio.Task[Reply]] = {}
        self._provider: Provider | None = None
        self._first_is_back = asyncio.Event()
        self._takes_schemas = llm.json_schema == "auto"
        self._successes = 0
        self._jitter = random.Random()

    async def ask_all(self, requests: Sequence[Request]) -> list[Reply]:
        """If one cannot be answered the others still are, and stay in the cache."""
        results = await asyncio.gather(*map(self._ask, requests), return_exceptions=True)
        if errors := [result for result in results if isinstance(result, BaseException)]:
            raise min(errors, key=lambda error: isinstance(error, Blocked))
        return [result for result in results if isinstance(result, Reply)]

    async def close(self) -> None:
        """Drop the requests under way. What was reserved for them stays charged, since they may be billed."""
        for purchase in self._under_way.values():
            purchase.cancel()
        await asyncio.gather(*self._under_way.values(), return_exceptions=True)
        self._cache.database.close()

    async def _ask(self, request: Request) -> Reply:
        description = described(self._llm, request)
        key = key_of(description)
        if key in self._under_way:
            return replace(await asyncio.shield(self._under_way[key]), cached=True)
        if stored := self._cache.find(description):
            return stored
        self._under_way[key] = purchase = asyncio.create_task(self._buy(request, description))
        purchase.add_done_callback(lambda _: self._under_way.pop(key))
        return await asyncio.shield(purchase)

    async def _buy(self, request: Request, description: dict[str, Any]) -> Reply:
        # The slot is kept between attempts, so that an outage is met by few requests and not by the whole queue.
        async with self._slots:
            self._admission.check_open()
            if self._provider is None:
                try:
                    self._provider = Provider(self._llm)
                except InputError as error:
                    raise self._admission.close(error) from None
            elif not self._first_is_back.is_set():
                # The first request goes alone, so that a bad key is tried once.
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._first_is_back.wait(), _HEAD_START_SECONDS)
            try:
                return await self._persist(self._provider, request, description)
            finally:
                self._first_is_back.set()

    async def _persist(self, provider: Provider, request: Request, description: dict[str, Any]) -> Reply:
        successes_before, failures, avoid_schema = self._successes, 0, False
        while True:
            with_schema = request.schema is not None and self._takes_schemas and not avoid_schema
            tokens = self._allowance.tokens(request)
            try:
                reply = await self._attempt(provider, request, description, with_schema, tokens)
            except Fault as fault:
                if fault.is_about_the_limit and self._allowance.lower_below(request, tokens):
                    continue
                if fault.kind == "invalid" and with_schema:
                    avoid_schema = True
                    continue
                failures += 1
                self._give_up_if_hopeless(fault, failures, is_alone=self._successes > successes_before)
                self._first_is_back.set()
                await self._back_off(fault, failures)
            else:
                # Once schemas have worked, a refusal is about that one schema.
                self._takes_schemas &= not (avoid_schema and not successes_before)
                self._successes += 1
                if reply:
                    return reply

    @cached_property
    def _allowance(self) -> Allowance:
        return Allowance(self._llm)

    async def _attempt(
        self, provider: Provider, request: Request, description: Any, with_schema: bool, limit: int
    ) -> Reply | None:
        """None if the model was cut off while it thought, and can be given more room."""
        allowance = self._allowance
        most = request.most_prompt_tokens(), allowance.most_billed(limit)
        most_usd = provider.tariff.bound_cost(*most)
        ticket = await self._admission.admit(sum(most), most_usd or 0.0)
        try:
            completion = await provider.complete(request, with_schema, limit, allowance.seconds(request, limit))
        except Fault as fault:
            if fault.kind != "filtered":
                tokens, usd = (sum(most), most_usd or 0.0) if fault.kind in ("lost", "cut") else (most[0], 0.0)
                with self._cache.database:
                    self._admission.settle(ticket, tokens, usd, was_sent=fault.kind != "unreachable")
                raise
            completion = Completion(Reply("", "content_filter", usd=None if most_usd is None else 0.0))
        reply = completion.reply
        allowance.note_billed(limit, reply.completion_tokens)
        counted = reply.prompt_tokens + reply.completion_tokens, reply.usd or 0.0
        with self._cache.database:
            self._admission.settle(ticket, *(counted if completion.is_counted else (sum(most), most_usd or 0.0)))
            if completion.was_cut_off_thinking and allowance.raise_above(request, limit):
                return None
            self._cache.add(description, reply)
        # Read back: if another process stored a reply first, that is the one every later run will get.
        return replace(self._cache.get(key_of(description)) or reply, cached=False)

    def _give_up_if_hopeless(self, fault: Fault, failures: int, is_alone: bool) -> None:
        """A failure `is_alone` if other requests succeeded meanwhile; otherwise the provider is taken to be down."""
        llm = self._llm
        name = llm.model + (f" at {llm.api_base}" if llm.api_base else "")
        if fault.kind in ("denied", "unpaid") or (fault.kind == "invalid" and not self._successes):
            fix = _FIXES[fault.kind]
            raise self._admission.close(InputError(f"{name} refused the request: {fault.message}. {fix}"))
        if fault.kind in ("invalid", "too long"):
            raise Blocked(f"{name} refused a request: {fault.message}.")
        if fault.kind == "cut":
            raise Blocked(f"The reply of {name} was not kept: {fault.message}.")
        if fault.kind == "spent":
            raise self._admission.close(Blocked(f"{name} has used up its quota for the day. Run again tomorrow."))
        if (fault.retry_after or 0) > _LONGEST_RETRY_AFTER_SECONDS:
            raise self._admission.close(Blocked(f"{name} asks to wait {fault.retry_after:.0f} s. Run again then."))
        is_absent = fault.kind == "unreachable" and not self._successes
        if failures >= min(llm.max_attempts, _ATTEMPTS_TO_CONNECT if is_absent else llm.max_attempts):
            outage = Blocked(f"{name} failed {failures} times in a row: {fault.message}. Run again when it is back.")
            raise outage if is_alone else self._admission.close(outage)

    async def _back_off(self, fault: Fault, failures: int) -> None:
        longest = min(_FIRST_BACKOFF_SECONDS * 2 ** (failures - 1), _LONGEST_BACKOFF_SECONDS)
        if fault.retry_after is not None:
            # The provider's word holds for every caller, not only for the one it was said to.
            self._admission.pause(fault.retry_after)
        await asyncio.sleep(max(fault.retry_after or 0, self._jitter.uniform(longest / 2, longest)))

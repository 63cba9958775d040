"""Letting requests go one by one, in turn, within an LLM's rate limits and caps."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from causal_tasks.errors import InputError
from causal_tasks.llm.chat import Blocked
from causal_tasks.llm.gateway.account import Account, Charge
from causal_tasks.llm.gateway.rate_limiter import Limiter, Sent
from causal_tasks.llm.settings import Llm


@dataclass(frozen=True)
class Ticket:
    sent: Sent
    charge: Charge


class Admission:
    def __init__(self, llm: Llm, account: Account) -> None:
        self._llm, self._account = llm, account
        self._limiter = Limiter(llm.requests_per_minute, llm.tokens_per_minute)
        for age, tokens in account.recent():
            self._limiter.take(time.monotonic() - age, tokens)
        self._turn = asyncio.Lock()
        self._changed = asyncio.Event()
        self._unsettled = 0
        self._closed_by: InputError | None = None

    async def admit(self, tokens: int, usd: float) -> Ticket:
        """Wait until a request that uses at most this much may go, and reserve it."""
        if tokens > (self._llm.tokens_per_minute or tokens):
            raise Blocked(
                f"One request to {self._llm.model} can take more than its tokens_per_minute. "
                "Raise that, or lower max_tokens."
            )
        async with self._turn:
            while True:
                self.check_open()
                obstacle, delay = self._account.obstacle(usd), self._limiter.delay(time.monotonic(), tokens)
                # Requests under way mostly cost less than was reserved, which may leave room for this one.
                if obstacle and not self._unsettled:
                    raise Blocked(obstacle)
                if not obstacle and delay <= 0:
                    break
                await self._until_changed(None if obstacle else delay)
            charge = self._account.reserve(tokens, usd)
            self._unsettled += 1
            return Ticket(self._limiter.take(time.monotonic(), tokens), charge)

    def settle(self, ticket: Ticket, tokens: int, usd: float, was_sent: bool = True) -> None:
        self._unsettled -= 1
        self._changed.set()
        self._limiter.settle(ticket.sent, tokens)
        self._account.settle(ticket.charge, tokens, usd, was_sent)

    def pause(self, seconds: float) -> None:
        self._limiter.pause_until(time.monotonic() + seconds)

    def close(self, reason: InputError) -> InputError:
        """Refuse every request from now on. The first reason given stays, so that all callers tell the same."""
        self._closed_by = self._closed_by or reason
        self._changed.set()
        return self._closed_by

    def check_open(self) -> None:
        if self._closed_by is not None:
            raise type(self._closed_by)(str(self._closed_by))

    async def _until_changed(self, seconds: float | None) -> None:
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()

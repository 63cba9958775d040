"""This module lets requests go one by one, in turn, within an LLM's rate limits and caps."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from causal_tasks.errors import InputError
from causal_tasks.llm.chat import Blocked
from causal_tasks.llm.gateway.account import Account, Charge
from causal_tasks.llm.gateway.rate_limiter import RateLimiter, SentRequest
from causal_tasks.llm.settings import Llm


@dataclass(frozen=True)
class Reservation:
    """A `Reservation` holds what one request has taken from the rate limits and from the account."""

    sent: SentRequest
    charge: Charge


class AdmissionControl:
    """An `AdmissionControl` makes each request wait until the rate limits and the caps have room for it."""

    def __init__(self, llm: Llm, account: Account) -> None:
        self._llm = llm
        self._account = account
        self._limiter = RateLimiter(llm.requests_per_minute, llm.tokens_per_minute)
        # The last minute of an earlier run still counts towards the rate limits.
        for age, tokens in account.read_recent_requests():
            self._limiter.record(time.monotonic() - age, tokens)
        self._queue_lock = asyncio.Lock()
        self._changed = asyncio.Event()
        self._unsettled_count = 0
        self._closing_error: InputError | None = None

    async def admit(self, tokens: int, usd: float) -> Reservation:
        """Wait until a request that uses at most so many tokens and dollars may go, and reserve them.

        Raises:
            Blocked: If the request can never fit within the limits or the caps.
            InputError: The error that admission was closed with, if it is closed.
        """
        if self._llm.tokens_per_minute and tokens > self._llm.tokens_per_minute:
            raise Blocked(
                f"One request to {self._llm.model} can take more than its tokens_per_minute. "
                "Raise that, or lower max_tokens."
            )
        async with self._queue_lock:
            await self._wait_for_room(tokens, usd)
            charge = self._account.reserve(tokens, usd)
            self._unsettled_count += 1
            return Reservation(self._limiter.record(time.monotonic(), tokens), charge)

    def settle(self, reservation: Reservation, tokens: int, usd: float, was_sent: bool = True) -> None:
        """Replace what was reserved for a request by what it used, within the caller's transaction."""
        self._unsettled_count -= 1
        self._changed.set()
        self._limiter.settle(reservation.sent, tokens)
        self._account.settle(reservation.charge, tokens, usd, was_sent)

    def pause(self, seconds: float) -> None:
        """Admit no request for so many seconds."""
        self._limiter.pause_until(time.monotonic() + seconds)

    def close(self, error: InputError) -> InputError:
        """Refuse every request from now on, and return the first error given, so that all callers report the same."""
        if self._closing_error is None:
            self._closing_error = error
        self._changed.set()
        return self._closing_error

    def check_open(self) -> None:
        """Raise a copy of the error that admission was closed with, if it is closed."""
        if self._closing_error is not None:
            raise type(self._closing_error)(str(self._closing_error))

    async def _wait_for_room(self, tokens: int, usd: float) -> None:
        while True:
            self.check_open()
            cap_message = self._account.describe_exceeded_cap(usd)
            delay = self._limiter.compute_delay(time.monotonic(), tokens)
            if cap_message:
                if not self._unsettled_count:
                    raise Blocked(cap_message)
                # Requests under way mostly cost less than was reserved, which may leave room for this one.
                await self._wait_for_change(timeout=None)
            elif delay > 0:
                await self._wait_for_change(timeout=delay)
            else:
                return

    async def _wait_for_change(self, timeout: float | None) -> None:
        """Wait until a request is settled, admission is closed, or `timeout` seconds have passed."""
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._changed.wait()

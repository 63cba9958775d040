"""128 callers in four Ray workers send requests through the LLM pool for three minutes of wall time. A local server
counts them. It takes 0.1 to 1 s a reply, and fails one request in fifty.

Rates are shares of the limit, so the best is just under 100%. The pool spreads a minute's allowance over slightly more
than a minute, since requests reach a provider with varying delay.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import ray

from benchmarks.tables import Table
from causal_tasks.llm.chat import Chat, Request
from causal_tasks.llm.settings import Llm
from cluster.connection import connect
from cluster.llm_pool import LlmPool
from tests.llm_server import LlmServer, Response, Seen

TITLE = "The LLM pool at its rate limits"

_LIMITS = [("requests", 120), ("requests", 3000), ("tokens", 300_000)]
_PROCESSES = 4
_THREADS = 32
_FAILURE_RATE = 0.02
_CHARACTERS_PER_TOKEN = 4
# The callers go on for this long after the measured time, so that its end is as busy as the rest.
_EXTRA_SECONDS = 5
_PROMPT = "Which of these variables directly causes the other? " * 15


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--minutes", type=float, default=3, help="the time for each limit")


def run(minutes: float) -> Iterator[Table]:
    """Measure the rate that the server sees under each limit."""
    table = Table(["limit a minute", "requests", "mean rate", "busiest 60 s", "most at once"])
    with connect():
        for unit, limit in _LIMITS:
            table.add_row(f"{limit:,} {unit}", *_measure(unit, limit, minutes))
    yield table


def _measure(unit: str, limit: int, minutes: float) -> list[object]:
    tokens: list[int] = []
    with LlmServer(partial(_answer, np.random.default_rng(0), tokens)) as server:
        llm = Llm(**server.llm(max_concurrency=64, **{f"{unit}_per_minute": limit}))
        _load_server(server, llm, seconds=60 * minutes + _EXTRA_SECONDS)
    times = np.array([request.time for request in server.seen]) - server.seen[0].time
    costs = tokens if unit == "tokens" else [1] * len(times)
    # `totals[i]` is what the first i requests cost.
    totals = np.cumsum([0, *costs])
    mean_rate = totals[np.searchsorted(times, 60 * minutes)] / minutes
    window_ends = np.searchsorted(times, times + 60, side="right")
    peak_rate = (totals[window_ends] - totals[:-1]).max()
    return [len(times), f"{mean_rate / limit:.1%}", f"{peak_rate / limit:.1%}", server.most_at_once]


def _load_server(server: LlmServer, llm: Llm, seconds: float) -> None:
    """Keep all the callers asking until that long after the first request."""
    with tempfile.TemporaryDirectory() as folder:
        pool = LlmPool(llm, Path(folder), "bench")
        keep_asking = ray.remote(num_cpus=0)(_keep_asking)
        callers = [keep_asking.remote(pool, process) for process in range(_PROCESSES)]
        while not server.seen or time.monotonic() < server.seen[0].time + seconds:
            # A caller ends only by an error, which `get` raises here.
            ended, _ = ray.wait(callers, timeout=1)
            ray.get(ended)
        for caller in callers:
            ray.cancel(caller, force=True)
        ray.kill(pool.actor)


def _answer(rng: np.random.Generator, tokens: list[int], request: Seen) -> Response:
    """Answer a request, and add its cost to `tokens`. A failed request still costs the tokens of its prompt."""
    fails = rng.random() < _FAILURE_RATE
    prompt_tokens = len(request.prompt) // _CHARACTERS_PER_TOKEN
    reply_tokens = 0 if fails else int(rng.integers(20, 200))
    tokens.append(prompt_tokens + reply_tokens)
    status = 500 if fails else 200
    return Response("A reply.", status, delay=rng.uniform(0.1, 1), usage=(prompt_tokens, reply_tokens))


def _keep_asking(chat: Chat, process: int) -> None:
    def ask_for_ever(thread: int) -> None:
        for number in count():
            # The numbers make each prompt new, so that the cache cannot answer it.
            message = {"role": "user", "content": f"{process} {thread} {number} {_PROMPT}"}
            chat([Request((message,))])

    with ThreadPoolExecutor(_THREADS) as executor:
        list(executor.map(ask_for_ever, range(_THREADS)))

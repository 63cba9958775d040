"""A chat without Ray."""

import asyncio
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path

from causal_tasks.llm.chat import Blocked, Chat, Reply, Request
from causal_tasks.llm.gateway.cache import ReplyCache, described
from causal_tasks.llm.gateway.service import Gateway
from causal_tasks.llm.settings import Llm, Model

# `cache` lets two threads each make the first call, and a gateway works on one loop only.
_starting = threading.Lock()


@contextmanager
def local_chat(llm: Llm, folder: Path, account: str) -> Iterator[Chat]:
    """It may be called from several threads, and from a notebook, whose own event loop is already running."""
    with _starting:
        loop = _loop()
    gateway = Gateway(llm, folder, account)
    try:
        yield lambda requests: asyncio.run_coroutine_threadsafe(gateway.ask_all(requests), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(gateway.close(), loop).result()


def chat_here(llm: Llm, folder: Path, offline: bool) -> AbstractContextManager[Chat]:
    """Outside a sweep, caps apply to all that a model has been asked in the workspace."""
    return nullcontext(partial(replay, llm, folder)) if offline else local_chat(llm, folder, account=f"/{llm.model}")


def replay(model: Model, folder: Path, requests: Sequence[Request]) -> list[Reply]:
    """Answer from the cache in `folder` alone. Raises `Blocked` if it lacks a reply."""
    with ReplyCache(folder) as cache:
        replies = [cache.find(described(model, request)) for request in requests]
    if None in replies:
        raise offline_miss(model)
    return list(filter(None, replies))


def offline_miss(model: Model) -> Blocked:
    return Blocked(f"The cache lacks replies of {model.model}. Import a cache that has them, or run without --offline.")


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for the life of the process, because LiteLLM keeps clients and a task of its own on it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="llm", daemon=True).start()
    return loop

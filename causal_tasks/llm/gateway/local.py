"""This module provides chats that run in the present process, without Ray."""

import asyncio
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path

from causal_tasks.llm.chat import Blocked, Chat, Reply, Request
from causal_tasks.llm.gateway.cache import ReplyCache, describe_request
from causal_tasks.llm.gateway.service import Gateway
from causal_tasks.llm.settings import Llm, Model

# `cache` lets two threads each make the first call, but a gateway works on one event loop only.
_event_loop_lock = threading.Lock()


@contextmanager
def open_local_chat(llm: Llm, folder: Path, account: str) -> Iterator[Chat]:
    """Open a chat through a `Gateway` in this process.

    The chat may be called from several threads, and from a notebook, whose own event loop is already running.

    Args:
        llm: The LLM's settings.
        folder: The workspace's folder, which holds the cache.
        account: The name of the spending that the LLM's caps apply to.
    """
    with _event_loop_lock:
        loop = _get_event_loop()
    gateway = Gateway(llm, folder, account)

    def chat(requests: Sequence[Request]) -> list[Reply]:
        return asyncio.run_coroutine_threadsafe(gateway.ask_all(requests), loop).result()

    try:
        yield chat
    finally:
        asyncio.run_coroutine_threadsafe(gateway.close(), loop).result()


def open_workspace_chat(llm: Llm, folder: Path, offline: bool) -> AbstractContextManager[Chat]:
    """Open a chat outside a sweep. Its caps apply to all that the model has been asked in this way in the workspace.

    Args:
        llm: The LLM's settings.
        folder: The workspace's folder, which holds the cache.
        offline: Whether to use only cached replies.
    """
    if offline:
        return nullcontext(partial(replay, llm, folder))
    return open_local_chat(llm, folder, account=f"/{llm.model}")


def replay(model: Model, folder: Path, requests: Sequence[Request]) -> list[Reply]:
    """Answer from the cache in `folder` alone, or raise `Blocked` if it lacks a reply."""
    with ReplyCache(folder) as reply_cache:
        replies = [reply_cache.find(describe_request(model, request)) for request in requests]
    if None in replies:
        raise build_offline_error(model)
    return [reply for reply in replies if reply is not None]


def build_offline_error(model: Model) -> Blocked:
    """Return the error for an offline run that needs a reply which the cache lacks."""
    return Blocked(f"The cache lacks replies of {model.model}. Import a cache that has them, or run without --offline.")


@cache
def _get_event_loop() -> asyncio.AbstractEventLoop:
    """Return one event loop for the life of the process, because LiteLLM keeps clients and a task of its own on it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="llm", daemon=True).start()
    return loop

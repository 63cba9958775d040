"""Every node reaches an LLM through one actor, so that the LLM's rate limits, caps and cache hold for all of them."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ray

from causal_tasks.errors import InputError
from causal_tasks.llm.chat import Reply, Request
from causal_tasks.llm.gateway.local import replay
from causal_tasks.llm.gateway.service import Gateway
from causal_tasks.llm.settings import Llm
from cluster.connection import pin_to_this_node
from cluster.execution.ray_worker import fetch

_MAX_CALL_RETRIES = 5
_MAX_CALLERS = 10_000


class _LlmPool:
    """This actor owns the gateway to one LLM. Offline, it answers from the cache alone."""

    def __init__(self, llm: Llm, folder: Path, account: str, offline: bool) -> None:
        self._gateway = None if offline else Gateway(llm, folder, account)
        self._replay = partial(replay, llm, folder)

    async def ask_all(self, requests: Sequence[Request], environment: dict[str, str]) -> list[Reply] | InputError:
        """Return the replies, or the `InputError` that the caller should raise."""
        # Keys and proxies must be the driver's, but a cluster that was joined has an environment of its own.
        os.environ.update({name: value for name, value in environment.items() if os.environ.get(name) != value})
        try:
            if self._gateway is None:
                return self._replay(requests)
            return await self._gateway.ask_all(requests)
        except InputError as error:
            return type(error)(str(error))


class LlmPool:
    """An `LlmPool` is a `Chat` that can be sent to any node. Create it on the driver, whose node has the cache.

    Args:
        llm: The LLM to ask.
        folder: The workspace, which holds the cache of replies.
        account: The name under which spending is counted against the LLM's caps.
        offline: Whether to use cached replies only.
    """

    def __init__(self, llm: Llm, folder: Path, account: str, offline: bool = False) -> None:
        # Restarts are safe, because a new actor finds the replies, the spending and the last minute's requests on disk.
        actor_class = ray.remote(
            num_cpus=0,
            max_restarts=-1,
            max_task_retries=_MAX_CALL_RETRIES,
            max_concurrency=_MAX_CALLERS,
            scheduling_strategy=pin_to_this_node(),
        )(_LlmPool)
        self.actor: Any = actor_class.remote(llm, folder, account, offline)
        # Keys travel through the object store, because Ray records and shows an actor's arguments and environment.
        self._environment = ray.put({name: value for name, value in os.environ.items() if not name.startswith("RAY_")})

    def __call__(self, requests: Sequence[Request]) -> list[Reply]:
        """Return the reply to each request."""
        answer: list[Reply] | InputError = fetch(self.actor.ask_all.remote(requests, self._environment))
        if isinstance(answer, InputError):
            raise answer
        return answer

"""The actor through which every node reaches one LLM, so that its limits, caps and cache hold for all."""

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
from cluster.connection import on_this_node
from cluster.execution.ray_worker import get

_RETRIES = 5
_MOST_CALLERS = 10_000


class _LlmPool:
    def __init__(self, llm: Llm, folder: Path, account: str, offline: bool) -> None:
        self._gateway = None if offline else Gateway(llm, folder, account)
        self._replay = partial(replay, llm, folder)

    async def ask_all(self, requests: Sequence[Request], environment: dict[str, str]) -> list[Reply] | InputError:
        # Keys and proxies are the driver's: a cluster that was joined has an environment of its own.
        os.environ.update({name: value for name, value in environment.items() if os.environ.get(name) != value})
        try:
            if self._gateway is None:
                return self._replay(requests)
            return await self._gateway.ask_all(requests)
        except InputError as error:
            return type(error)(str(error))


class LlmPool:
    """A `Chat` that can be sent to any node. Make it on the driver, whose node has the cache in `folder`."""

    def __init__(self, llm: Llm, folder: Path, account: str, offline: bool = False) -> None:
        # A restarted pool finds its replies, its spending and its last minute on disk.
        options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": _RETRIES}
        actor_class = ray.remote(**options, max_concurrency=_MOST_CALLERS, scheduling_strategy=on_this_node())(_LlmPool)
        self.actor: Any = actor_class.remote(llm, folder, account, offline)
        # In the object store, because Ray records and shows an actor's arguments and runtime environment.
        self._environment = ray.put({name: value for name, value in os.environ.items() if not name.startswith("RAY_")})

    def __call__(self, requests: Sequence[Request]) -> list[Reply]:
        answer: list[Reply] | InputError = get(self.actor.ask_all.remote(requests, self._environment))
        if isinstance(answer, InputError):
            raise answer
        return answer

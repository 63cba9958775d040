"""What a sweep will ask of its LLMs, and what it has spent on them."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from causal_tasks.llm.gateway.account import Account
from causal_tasks.llm.gateway.cache import ReplyCache
from causal_tasks.llm.gateway.dry_run import DryRunChat, Estimate
from cluster.task import Services, Task
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan
from sweeps.tasks.trial import Trial

_READ_EVERY_SECONDS = 1


def account_name(sweep: str, llm: str) -> str:
    """Caps apply to what one LLM of one sweep has spent in a workspace, over all runs and all its parts."""
    return f"{sweep.partition('/')[0]}/{llm}"


def dry_run(task: Task, chats: Sequence[DryRunChat]) -> Any:
    """The value of a task that only asks. It is the true one if no chat missed a reply."""
    return task.run(Services(dict[str, Any]().__getitem__, chats))


def estimates(plan: Plan, trials: Iterable[Trial], workspace: Workspace) -> dict[str, Estimate]:
    """What those trials would ask of each LLM, agents' own questions aside."""
    tasks = {task.key: task for trial in trials for task in (trial, trial.asking) if task and task.only_asks}
    with ReplyCache(workspace.folder) as cache, Ledger(workspace) as ledger:
        chats = {name: DryRunChat(cache, plan.llms[name]) for name in _used(plan)}
        for task in (task for key, task in tasks.items() if not ledger.asked_prior(key)):
            dry_run(task, [chats[name] for name in task.llms])
    return {name: chat.estimate() for name, chat in chats.items()}


class Meter:
    """Spending since it was made. `before` has each LLM's requests and dollars until then."""

    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._llms = {name: plan.llms[name] for name in _used(plan)}
        self._accounts, self._folder = {name: account_name(plan.name, name) for name in self._llms}, workspace.folder
        self.before = self._spent()
        self._note, self._noted = "", 0.0

    def so_far(self) -> str:
        if time.monotonic() - self._noted > _READ_EVERY_SECONDS:
            requests = sum(now[0] - self.before[name][0] for name, now in self._spent().items())
            self._note, self._noted = f"{requests:,} LLM requests" if requests else "", time.monotonic()
        return self._note

    def report(self) -> list[str]:
        lines = []
        for name, (requests, usd) in self._spent().items():
            requests_before, usd_before = self.before[name]
            now, ever = amount(requests - requests_before, usd - usd_before), amount(requests, usd)
            lines.append(f"LLM {name!r}: {now} in this run, {ever} for this sweep in all.")
        return lines

    def _spent(self) -> dict[str, tuple[int, float]]:
        if not self._llms:
            return {}
        with ReplyCache(self._folder) as cache:
            return {name: Account(cache, self._accounts[name], llm).spent() for name, llm in self._llms.items()}


def amount(requests: int, usd: float) -> str:
    return f"{requests:,} request{'' if requests == 1 else 's'}" + (f" ({dollars(usd)})" if usd > 1e-9 else "")


def dollars(usd: float | None) -> str:
    return "unknown" if usd is None else f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}"


def _used(plan: Plan) -> list[str]:
    tasks = (task for trial in plan.trials for task in (trial.asking, trial) if task)
    return list(dict.fromkeys(name for task in tasks for name in task.llms))

"""This module estimates what a sweep will ask of its LLMs, and reports what it has spent on them."""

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
# A smaller amount is only the rounding error of a subtraction.
_NEGLIGIBLE_USD = 1e-9
# A smaller amount is shown with four decimals.
_SMALL_USD = 0.1


def make_account_name(sweep: str, llm: str) -> str:
    """Return the account that an LLM's caps apply to. It covers all runs and all parts of a sweep in a workspace."""
    whole_sweep = sweep.partition("/")[0]
    return f"{whole_sweep}/{llm}"


def run_from_cache(task: Task, chats: Sequence[DryRunChat]) -> Any:
    """Run a task that only asks LLMs, without calling them. Its value is the true one if no chat missed a reply."""
    no_tables: dict[str, Any] = {}
    return task.run(Services(no_tables.__getitem__, chats))


def estimate_llm_usage(plan: Plan, trials: Iterable[Trial], workspace: Workspace) -> dict[str, Estimate]:
    """Estimate what the trials would ask of each LLM, leaving out the questions that agents choose as they run."""
    tasks: dict[str, Task] = {}
    for trial in trials:
        for task in (trial, *trial.prior_tasks):
            if task.is_llm_only:
                tasks[task.key] = task
    with ReplyCache(workspace.folder) as cache, Ledger(workspace) as ledger:
        chats = {name: DryRunChat(cache, plan.llms[name]) for name in _list_used_llms(plan)}
        for key, llm_task in tasks.items():
            if not ledger.read_elicited_prior(key):
                run_from_cache(llm_task, [chats[name] for name in llm_task.llms])
    return {name: chat.estimate() for name, chat in chats.items()}


class SpendingMeter:
    """A `SpendingMeter` measures what a sweep has spent on its LLMs since the meter was created.

    Attributes:
        spent_before: The requests and dollars that each LLM had used until then.
    """

    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._llms = {name: plan.llms[name] for name in _list_used_llms(plan)}
        self._accounts = {name: make_account_name(plan.name, name) for name in self._llms}
        self._folder = workspace.folder
        self.spent_before = self._read_spending()
        self._note = ""
        self._noted_at = 0.0

    def format_note(self) -> str:
        """Return the number of requests so far, for the progress line. The cache is read at most once a second."""
        if time.monotonic() - self._noted_at > _READ_EVERY_SECONDS:
            new_requests = 0
            for name, (requests, _) in self._read_spending().items():
                requests_before, _ = self.spent_before[name]
                new_requests += requests - requests_before
            self._note = f"{new_requests:,} LLM requests" if new_requests else ""
            self._noted_at = time.monotonic()
        return self._note

    def report(self) -> list[str]:
        """Return one line for each LLM, with its spending in this run and in the whole sweep."""
        lines = []
        for name, (requests, usd) in self._read_spending().items():
            requests_before, usd_before = self.spent_before[name]
            this_run = format_spending(requests - requests_before, usd - usd_before)
            whole_sweep = format_spending(requests, usd)
            lines.append(f"LLM {name!r}: {this_run} in this run, {whole_sweep} for this sweep in all.")
        return lines

    def _read_spending(self) -> dict[str, tuple[int, float]]:
        if not self._llms:
            return {}
        with ReplyCache(self._folder) as cache:
            return {name: Account(cache, self._accounts[name], llm).read_spending() for name, llm in self._llms.items()}


def format_spending(requests: int, usd: float) -> str:
    """Format a number of requests with their cost, if they had one, as in "12 requests ($0.30)"."""
    noun = "request" if requests == 1 else "requests"
    text = f"{requests:,} {noun}"
    if usd > _NEGLIGIBLE_USD:
        text += f" ({format_dollars(usd)})"
    return text


def format_dollars(usd: float | None) -> str:
    """Format an amount of US dollars, with more decimals if it is small. None is shown as "unknown"."""
    if usd is None:
        return "unknown"
    if usd >= _SMALL_USD or not usd:
        return f"${usd:,.2f}"
    return f"${usd:.4f}"


def _list_used_llms(plan: Plan) -> list[str]:
    """Return the names of the LLMs that the plan's trials and priors ask, in order of first use."""
    names: list[str] = []
    for trial in plan.trials:
        for prior_task in trial.prior_tasks:
            names += prior_task.llms
        names += trial.llms
    return list(dict.fromkeys(names))

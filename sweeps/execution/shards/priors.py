"""This module asks for a sweep's LLM priors and runs no trial, so that any shard can then run the priors' trials."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from causal_tasks.errors import InputError
from cluster.task import Failure, Task
from sweeps.execution.executors import open_executor
from sweeps.execution.llm_usage import SpendingMeter
from sweeps.execution.options import RunOptions
from sweeps.execution.progress import Progress
from sweeps.execution.shards.folders import take_earlier_replies
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan


@dataclass(frozen=True)
class AskedPriors:
    """`AskedPriors` say how asking for a sweep's priors went.

    Attributes:
        total: The number of LLM priors that the sweep needs.
        causes: For each reason why some of them are still missing, their number.
        spending: One line for each LLM, on what it has cost.
    """

    total: int
    causes: Counter[str]
    spending: Sequence[str]


def ask_for_priors(plan: Plan, workspace: Workspace, options: RunOptions) -> AskedPriors:
    """Store each LLM prior of a plan that the workspace lacks. The sweep's caps apply as in any run.

    Raises:
        InputError: If the workspace is in use, or an LLM refuses the run.
    """
    tasks = {task.key: task for trial in plan.trials for task in trial.prior_tasks}
    causes = Counter[str]()
    if not tasks:
        return AskedPriors(0, causes, [])
    with workspace.lock_for_writing(), Ledger(workspace, write=True) as ledger:
        take_earlier_replies(workspace, workspace)
        missing_tasks = [task for key, task in tasks.items() if not ledger.read_elicited_prior(key)]
        meter = SpendingMeter(plan, workspace)
        reused = len(tasks) - len(missing_tasks)
        with Progress(len(tasks), reused, failed=0, shown=options.progress, unit="priors") as progress:
            for finished in _iterate_answers(missing_tasks, plan, workspace, options):
                for task, value in finished:
                    if isinstance(value, Failure):
                        causes[value.cause] += 1
                    else:
                        workspace.save_transcript(task.key, value.transcript)
                        ledger.save_elicited_prior(task.key, value)
                progress.note(meter.format_note())
                progress.advance(Counter(value.status if isinstance(value, Failure) else "ok" for _, value in finished))
    return AskedPriors(len(tasks), causes, meter.report())


def _iterate_answers(
    tasks: Sequence[Task], plan: Plan, workspace: Workspace, options: RunOptions
) -> Iterator[list[tuple[Task, Any]]]:
    """Yield the tasks that have finished, with their values, in lists that may be empty."""
    # Asking only waits, so it needs neither Ray nor the plan's methods.
    local_options = replace(options, cpus=1, address=None)
    with open_executor(replace(plan, trials=[]), workspace.folder, local_options, keeps_work=False) as executor:
        executor.submit(tasks)
        while executor.unfinished:
            finished, _ = executor.poll()
            yield finished
            for _, value in finished:
                if isinstance(value, Failure) and value.status == "fatal":
                    raise InputError(value.cause)

"""Checking the priors that an earlier release stored: it matched names more loosely, and kept unanswered ones."""

import logging

from causal_tasks.llm.cache import ReplyCache
from causal_tasks.llm.dry_run import DryRunChat
from causal_tasks.llm.questions import is_mostly_unanswered
from sweeps.execution.llm_usage import dry_run
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan

_logger = logging.getLogger(__name__)


def check_stored_priors(plan: Plan, workspace: Workspace, ledger: Ledger) -> None:
    """Forget those of the plan's that its cached replies no longer give, so that their trials run again."""
    unchecked = ledger.unchecked_priors()
    tasks = {task.key: task for trial in plan.trials if (task := trial.asking) and task.key in unchecked}
    for key, task in tasks.items():
        with ReplyCache(workspace.folder) as cache:
            chats = [DryRunChat(cache, plan.llms[name]) for name in task.llms]
            stored, replayed = ledger.asked_prior(key), dry_run(task, chats)
            has_replies = {bool(cache.get(entry["key"])) for entry in workspace.transcript(key)} == {True}
        if stored and not is_mostly_unanswered(stored.metrics) and (not has_replies or stored.prior == replayed.prior):
            ledger.keep_asked_prior(key, stored)
        else:
            _logger.warning(
                "A stored prior of %r was mostly unanswered, or misread. Its trials run again.", task.llms[0]
            )
            ledger.forget_asked_prior(key)

"""This module picks the LLM replies of one sweep out of the workspace's cache."""

from collections.abc import Iterable

from causal_tasks.llm.gateway.cache import ReplyCache
from causal_tasks.llm.gateway.cache_files import export_lines
from sweeps.storage.workspace import Workspace
from sweeps.tasks.trial import Trial

REPLIES_FILE = "llm-replies.jsonl"


def may_quote_rows(trial: Trial) -> bool:
    """Return whether a trial gives a real table to a user's own method, which may put rows into all that it writes."""
    return bool(trial.data.table) and trial.runs_own_method


def list_reply_keys(task_key: str, workspace: Workspace) -> set[str]:
    """Return the keys of the replies in the transcript of a trial or a prior."""
    return {str(entry["key"]) for entry in workspace.read_transcript(task_key) if entry.get("key")}


def export_replies(trials: Iterable[Trial], workspace: Workspace, with_rows: bool = False) -> bytes | None:
    """Return a file for `cache import` with the replies that these trials and their priors used.

    Args:
        trials: The trials of a sweep.
        workspace: The workspace that ran them.
        with_rows: Whether to include the exchanges that may quote rows of a table.

    Returns:
        The file's content, or None if there are no such replies.
    """
    task_keys: set[str] = set()
    for trial in trials:
        task_keys.update(task.key for task in trial.prior_tasks)
        if trial.model and (with_rows or not may_quote_rows(trial)):
            task_keys.add(trial.key)
    reply_keys = {key for task_key in task_keys for key in list_reply_keys(task_key, workspace)}
    if not reply_keys:
        return None
    with ReplyCache(workspace.folder) as cache:
        header, *lines = export_lines(cache, reply_keys)
    return "".join([header, *lines]).encode() if lines else None

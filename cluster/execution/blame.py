"""This module decides which task is to blame when a batch ends early, and whether that task gets another try.

Ray would retry the whole batch, and cannot tell which task was at fault. Here, a batch that reports each result at once
must have died in its first unfinished task. Any other batch is retried without blame, and the retry reports each
result. A task fails after `MAX_CRASHES` crashes. The loss of a node is nobody's fault, so it is counted separately and
only blocks the task, after `MAX_LOSSES`.
"""

import math

from cluster.execution.batching import Group, SentBatch
from cluster.execution.startup import Startup
from cluster.execution.worker import GRACE_SECONDS, MAX_COMPILING_SECONDS, Notice
from cluster.task import LOST, MAX_CRASHES, MAX_LOSSES, Failure

# A worker ends itself at the time limit. One that stays silent this much longer is frozen or out of reach.
_SILENCE_SECONDS = 120
# The list of nodes can be stale for less than this, so a new node is not mistaken for a dead one.
_NEW_NODE_SECONDS = 5


def assign_blame(sent: SentBatch, cause: Failure, is_counted: bool, startup: Startup) -> tuple[Group, Failure | None]:
    """Return the unfinished tasks of a batch that ended early, and the failure of the first if it gets no more tries.

    Args:
        sent: The batch, which must have unfinished tasks.
        cause: The reason why it ended, which is `LOST` if no task is to blame.
        is_counted: Whether a loss counts towards `MAX_LOSSES`.
        startup: The steps that the worker may have died in.
    """
    unfinished = Group(list(sent.pending.values()), is_retry=True)
    # The counts belong to the first task, so they carry over only if that task is still unfinished.
    if 0 in sent.pending:
        unfinished.crashes = sent.first_group.crashes
        unfinished.losses = sent.first_group.losses

    limit = sent.queue.resources.seconds
    if cause is LOST:
        if is_counted:
            unfinished.losses += 1
    elif sent.batch.reports_each:
        if limit and not sent.is_compiling and sent.ended_at[0] - sent.reported_at > limit + GRACE_SECONDS:
            cause = Failure.timeout(limit)
        else:
            unfinished.crashes += 1

    keeps_crashing = unfinished.crashes >= MAX_CRASHES
    if keeps_crashing and sent.notice is Notice.STARTING and cause.status != "fatal":
        cause = startup.describe_crash()
    if cause.status in ("timeout", "fatal") or keeps_crashing or unfinished.losses >= MAX_LOSSES:
        return unfinished, cause
    return unfinished, None


def is_out_of_reach(sent: SentBatch, now: float, live_nodes: set[str], has_lost_node: bool) -> bool:
    """Return whether a batch's node has gone, or its worker has stayed silent far beyond the time limit.

    Args:
        sent: The batch.
        now: The present time, in seconds since the epoch.
        live_nodes: A set that contains the id of each live node.
        has_lost_node: Whether any node has gone since the last check.
    """
    silent_seconds = now - sent.reported_at
    limit = sent.queue.resources.seconds or math.inf
    if sent.is_compiling:
        limit += MAX_COMPILING_SECONDS
    if silent_seconds > limit + _SILENCE_SECONDS:
        return True
    if not sent.node:
        # A batch that has not begun may be on its way to the node that went, or may wait for a value from there.
        return has_lost_node
    return sent.node not in live_nodes and silent_seconds > _NEW_NODE_SECONDS

"""This module reads from Ray's errors why a process died, and so whether its task is to blame."""

import re
from dataclasses import replace

from ray import exceptions

from cluster.task import CRASHED, LOST, Failure, TaskError

# For actors, Ray distinguishes these causes only in its message.
_NODE_DIED = re.compile(r"node (has died|was terminated|died|was drained)|node.s? (is |was )?dead", re.IGNORECASE)
_MEMORY_RAN_LOW = re.compile(r"running low on memory|killed by ray as a result of the node", re.IGNORECASE)


def diagnose_ray_error(error: BaseException) -> Failure:
    """Return `LOST` if a node or a value on it was lost, and otherwise the failure to record if the error recurs."""
    while isinstance(error, exceptions.RayTaskError):
        error = error.cause
    if isinstance(error, TaskError) or not isinstance(error, exceptions.RayError):
        return Failure.from_error(error)
    if isinstance(error, exceptions.ActorUnavailableError | exceptions.NodeDiedError | exceptions.ObjectLostError):
        return LOST
    if isinstance(error, exceptions.ActorDiedError) and (error.preempted or _NODE_DIED.search(str(error))):
        return LOST
    if isinstance(error, exceptions.OutOfMemoryError) or _MEMORY_RAN_LOW.search(str(error)):
        cause = "its node ran out of memory each time it ran; reserve some with `memory_gb`"
        return Failure(cause, traceback=str(error))
    return replace(CRASHED, traceback=str(error))

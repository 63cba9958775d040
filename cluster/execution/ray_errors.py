"""What Ray's errors say of why a process went, and so whether its task is to blame."""

import re
from dataclasses import replace

from ray import exceptions

from cluster.task import CRASHED, LOST, Failure, TaskError

# For actors, Ray tells these apart only in its message.
_NODE_WENT = re.compile(r"node (has died|was terminated|died|was drained)|node.s? (is |was )?dead", re.IGNORECASE)
_MEMORY_RAN_LOW = re.compile(r"running low on memory|killed by ray as a result of the node", re.IGNORECASE)


def cause_of(error: BaseException) -> Failure:
    """`LOST` if a node went, or a value on one; otherwise what to record if the error keeps coming."""
    while isinstance(error, exceptions.RayTaskError):
        error = error.cause
    if isinstance(error, TaskError) or not isinstance(error, exceptions.RayError):
        return Failure.of(error)
    if isinstance(error, exceptions.ActorUnavailableError | exceptions.NodeDiedError | exceptions.ObjectLostError):
        return LOST
    if isinstance(error, exceptions.ActorDiedError) and (error.preempted or _NODE_WENT.search(str(error))):
        return LOST
    if isinstance(error, exceptions.OutOfMemoryError) or _MEMORY_RAN_LOW.search(str(error)):
        return Failure(
            "its node ran out of memory each time it ran; reserve some with `memory_gb`", "failed", str(error)
        )
    return replace(CRASHED, traceback=str(error))

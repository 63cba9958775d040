"""Asking Ray's autoscaler for nodes before they are used, and learning whether it can supply them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import ray
from ray.core.generated.autoscaler_pb2 import AutoscalingState, GetClusterStatusReply
from ray.util.placement_group import placement_group, remove_placement_group

from cluster.resources import Resources

# It makes a round every 5 s by default.
_VERDICT_SECONDS, _ROUNDS = 30, 2


@contextmanager
def demanding(resources: Resources, count: int) -> Iterator[None]:
    """Show the autoscaler that many workers as demand."""
    bundle = {name: amount for name, amount in (("CPU", resources.cpus), ("GPU", resources.gpus)) if amount}
    group = placement_group([bundle] * count)
    try:
        yield
    finally:
        remove_placement_group(group)


def can_add_gpus(count: int) -> bool:
    """Ray does not publish its node types, so this asks for them and awaits the verdict. Their nodes then start."""
    if not _state().autoscaler_state_version:
        return False
    with demanding(Resources(0, 1), count):
        first, deadline = _state().autoscaler_state_version, time.monotonic() + _VERDICT_SECONDS
        while time.monotonic() < deadline:
            state = _state()
            refused = (each for gang in state.infeasible_gang_resource_requests for each in gang.requests)
            if any("GPU" in request.resources_bundle for request in refused):
                return False
            if state.autoscaler_state_version >= first + _ROUNDS:
                return True
            time.sleep(0.2)
    return False


def _state() -> AutoscalingState:
    reply = ray._private.worker.global_worker.gcs_client.get_cluster_status()
    return GetClusterStatusReply.FromString(reply).autoscaling_state

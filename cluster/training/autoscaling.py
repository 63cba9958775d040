"""Asking Ray's autoscaler for nodes before they are used, and learning whether it can supply them."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager

import ray
from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply
from ray.util.placement_group import placement_group, remove_placement_group

from cluster.connection import live_nodes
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
    rounds, deadline, verdict = set[float](), time.monotonic() + _VERDICT_SECONDS, False
    with demanding(Resources(0, 1), count):
        while len(rounds) <= _ROUNDS and time.monotonic() < deadline:
            if Resources(0, 1).room_on(live_nodes()) >= count:
                return True
            this_round, verdict, is_final = _report()
            if is_final:
                return verdict
            rounds.add(this_round)
            time.sleep(0.2)
    return verdict and len(rounds) > _ROUNDS


def _report() -> tuple[float, bool, bool]:
    """Names the autoscaler's last round, and says whether GPUs are to come, and whether that is certain."""
    client = ray._private.worker.global_worker.gcs_client
    if is_autoscaler_v2():
        state = GetClusterStatusReply.FromString(client.get_cluster_status()).autoscaling_state
        refused = (each for gang in state.infeasible_gang_resource_requests for each in gang.requests)
        is_refused = any("GPU" in request.resources_bundle for request in refused)
        return state.last_seen_cluster_resource_state_version, not is_refused, is_refused
    status = json.loads(client.internal_kv_get(DEBUG_AUTOSCALING_STATUS.encode(), None) or "{}")
    is_pending = bool(status.get("autoscaler_report", {}).get("pending_resources", {}).get("GPU"))
    return status.get("time", 0), is_pending, is_pending or not status

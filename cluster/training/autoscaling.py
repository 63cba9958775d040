"""This module asks Ray's autoscaler for nodes before they are used, and learns whether it can supply them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ray.util.placement_group import placement_group, remove_placement_group

from cluster import ray_internals
from cluster.connection import list_live_nodes
from cluster.resources import Resources

ONE_GPU = Resources(cpus=0, gpus=1)
# By default the autoscaler makes a round every 5 s.
_ANSWER_SECONDS = 30
# An answer that is not certain is believed once the autoscaler has made this many new rounds.
_ROUNDS_TO_WAIT = 2


class _GpuForecast(NamedTuple):
    """A `_GpuForecast` says whether the autoscaler's last round, named by `round_id`, is going to add GPUs."""

    round_id: float
    expects_gpus: bool
    is_certain: bool


@contextmanager
def request_workers(resources: Resources, count: int) -> Iterator[None]:
    """Show the autoscaler a demand for that many workers, for the length of a `with` block."""
    amounts = {"CPU": resources.cpus, "GPU": resources.gpus}
    bundle = {name: amount for name, amount in amounts.items() if amount}
    group = placement_group([bundle] * count)
    try:
        yield
    finally:
        remove_placement_group(group)


def can_add_gpus(count: int) -> bool:
    """Return whether the cluster can grow to that many GPUs.

    Ray does not publish its types of node, so this asks for the GPUs and waits for the autoscaler's answer. If the
    answer is yes, their nodes have therefore begun to start.
    """
    rounds_seen: set[float] = set()
    deadline = time.monotonic() + _ANSWER_SECONDS
    expects_gpus = False
    with request_workers(ONE_GPU, count):
        while len(rounds_seen) <= _ROUNDS_TO_WAIT and time.monotonic() < deadline:
            if ONE_GPU.count_slots(list_live_nodes()) >= count:
                return True
            forecast = _read_forecast()
            expects_gpus = forecast.expects_gpus
            if forecast.is_certain:
                return expects_gpus
            rounds_seen.add(forecast.round_id)
            time.sleep(0.2)
    return expects_gpus and len(rounds_seen) > _ROUNDS_TO_WAIT


def _read_forecast() -> _GpuForecast:
    """Read the autoscaler's status. Version 2 is certain when it refuses, and version 1 when it is adding GPUs."""
    if ray_internals.is_autoscaler_v2():
        round_number, refused_resources = ray_internals.read_autoscaler_v2_state()
        is_refused = "GPU" in refused_resources
        return _GpuForecast(round_number, expects_gpus=not is_refused, is_certain=is_refused)
    state = ray_internals.read_autoscaler_v1_state()
    if state is None:
        return _GpuForecast(0, expects_gpus=False, is_certain=True)
    round_time, pending_resources = state
    is_pending = bool(pending_resources.get("GPU"))
    return _GpuForecast(round_time, expects_gpus=is_pending, is_certain=is_pending)

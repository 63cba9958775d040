"""What is installed here, and whether other nodes have the same. It is sent whole, so imports nothing of ours."""

import hashlib
import platform
import socket
import sys
from collections.abc import Iterable, Mapping
from importlib import metadata, util
from pathlib import Path

OWN_PACKAGES = ("causal_tasks", "cluster", "dashboards", "sweeps")
_PROBE_SECONDS = 60


def installed(libraries: Iterable[str]) -> dict[str, str]:
    """Return the versions of Python, of causal-sweeps and of those libraries.

    Two checkouts can carry one version number, so ours comes with a hash of its source.
    """
    digest = hashlib.sha256()
    for spec in filter(None, map(util.find_spec, OWN_PACKAGES)):
        for path in sorted(Path(spec.origin).parent.rglob("*.py")) if spec.origin else ():
            digest.update(path.read_bytes())
    return {
        "python": platform.python_version(),
        **{name: _version(name) for name in ("causal-sweeps", *libraries)},
        "causal-sweeps source": digest.hexdigest()[:12],
    }


def _version(name: str) -> str:
    try:
        # A head may have torch's CPU build, and its workers one for CUDA.
        return metadata.version(name).partition("+")[0]
    except metadata.PackageNotFoundError:
        return "none"


def mismatch(drivers: Mapping[str, str]) -> str:
    """How this node differs from the driver; empty if it does not."""
    here = installed(drivers.keys() - {"python", "causal-sweeps source"})
    found = [f"{name} {here.get(name)} (the driver: {own})" for name, own in drivers.items() if here.get(name) != own]
    if not found:
        return ""
    import ray

    node = f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
    return f"The node {node} has {', '.join(found)}. Install the same versions on every node, from constraints.txt."


def first_mismatch(drivers: Mapping[str, str]) -> str:
    """Among the nodes that can run work. One that gives no answer is checked when a worker starts on it."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    probe = ray.remote(num_cpus=0, max_retries=0)(mismatch)
    answers = [
        probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(drivers)
        for node in ray.nodes()
        if node["Alive"] and not {"CPU", "GPU"}.isdisjoint(node["Resources"])
    ]
    for answer in ray.wait(answers, num_returns=len(answers), timeout=_PROBE_SECONDS)[0] if answers else ():
        try:
            if found := ray.get(answer):
                return str(found)
        except ray.exceptions.RayError:
            continue
    return ""

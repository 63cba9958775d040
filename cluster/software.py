"""This module reads the versions of the installed software, and checks that other nodes have the same.

The functions that run on other nodes are sent as code and use no other module of this project, so that they also work
on a node whose copy of the project is missing or different.
"""

import hashlib
import platform
import socket
import sys
from collections.abc import Iterable, Mapping
from importlib import metadata, util
from pathlib import Path

_OWN_PACKAGES = ("causal_tasks", "cluster", "dashboards", "sweeps")
_PROBE_SECONDS = 60


def read_versions(libraries: Iterable[str]) -> dict[str, str]:
    """Return the versions of Python, of causal-sweeps and of the given libraries.

    Two checkouts can carry the same version number, so a hash of the source of causal-sweeps is included.
    """
    versions = {"python": platform.python_version()}
    for name in ("causal-sweeps", *libraries):
        versions[name] = _read_version(name)
    versions["causal-sweeps source"] = _hash_own_source()
    return versions


def describe_mismatch(driver_versions: Mapping[str, str]) -> str:
    """Return a message on how this node's software differs from the driver's, or "" if it does not."""
    node_versions = read_versions(driver_versions.keys() - {"python", "causal-sweeps source"})
    differences = [
        f"{name} {node_versions.get(name)} (the driver: {version})"
        for name, version in driver_versions.items()
        if node_versions.get(name) != version
    ]
    if not differences:
        return ""
    import ray

    node = f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
    return (
        f"The node {node} has {', '.join(differences)}. Install the same versions on every node, from constraints.txt."
    )


def find_mismatched_node(driver_versions: Mapping[str, str]) -> str:
    """Return a message on the first node whose software differs from the driver's, or "" if none does.

    Only nodes that can run work are asked. A node that gives no answer is checked when a worker starts on it.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    from cluster.ray_internals import pickle_by_value

    pickle_by_value(sys.modules[__name__])
    probe = ray.remote(num_cpus=0, max_retries=0)(describe_mismatch)
    answers = []
    for node in ray.nodes():
        if node["Alive"] and ("CPU" in node["Resources"] or "GPU" in node["Resources"]):
            on_node = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            answers.append(probe.options(scheduling_strategy=on_node).remote(driver_versions))
    if not answers:
        return ""
    ready_answers, _ = ray.wait(answers, num_returns=len(answers), timeout=_PROBE_SECONDS)
    for answer in ready_answers:
        try:
            if mismatch := ray.get(answer):
                return str(mismatch)
        except ray.exceptions.RayError:
            continue
    return ""


def _read_version(name: str) -> str:
    try:
        # The build is left out, because a head may have torch's CPU build while its workers have one for CUDA.
        return metadata.version(name).partition("+")[0]
    except metadata.PackageNotFoundError:
        return "none"


def _hash_own_source() -> str:
    digest = hashlib.sha256()
    for package in _OWN_PACKAGES:
        spec = util.find_spec(package)
        if spec and spec.origin:
            for path in sorted(Path(spec.origin).parent.rglob("*.py")):
                digest.update(path.read_bytes())
    return digest.hexdigest()[:12]

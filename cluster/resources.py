"""This module describes what a task reserves, and works out whether the nodes can provide it.

The check is needed because Ray waits for ever on a request that it cannot meet.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

# A node maps the names of its resources, such as "CPU", "GPU" and "memory", to their amounts.
Node = Mapping[str, float]
_BYTES_PER_GB = 2**30
_ROUNDING_ERROR = 1e-9


class Resources(NamedTuple):
    """`Resources` say what a task reserves, and what limits it runs under.

    Attributes:
        cpus: The number of CPUs.
        gpus: A whole number of GPUs, or a share of one.
        memory_gb: The memory that the task may take beyond what its process already holds.
        seconds: The time limit.
        is_parallel: Whether the task runs in parts. It then reserves one CPU, and sends its parts to up to `cpus` other
            processes, on any nodes.
    """

    cpus: int = 1
    gpus: float = 0
    memory_gb: float | None = None
    seconds: float | None = None
    is_parallel: bool = False

    @property
    def per_process(self) -> "Resources":
        """Each process of the task reserves these resources."""
        if self.is_parallel:
            return self._replace(cpus=1, is_parallel=False)
        return self

    @property
    def io_bound(self) -> bool:
        """A task is I/O-bound if it reserves no processor, since it mostly waits for LLMs or trainers."""
        return not self.cpus and not self.gpus

    @property
    def memory_bytes(self) -> int:
        """The limit on memory is this many bytes, and 0 means that there is none."""
        return int((self.memory_gb or 0) * _BYTES_PER_GB)

    def __str__(self) -> str:
        amounts = {"CPU": self.cpus, "GPU": self.gpus, "GB": self.memory_gb}
        return " + ".join(f"{amount:g} {unit}" for unit, amount in amounts.items() if amount)

    def count_slots(self, nodes: Sequence[Node]) -> int:
        """Return how many such tasks the nodes could run at once. The task must reserve something.

        No process spans two nodes, and no share of a GPU spans two GPUs.
        """
        if self.is_parallel:
            return math.ceil(self.per_process.count_slots(nodes) / self.cpus)
        return sum(self._count_slots_on_node(node) for node in nodes)

    def describe_shortage(self, nodes: Sequence[Node]) -> str:
        """Return a sentence that compares these resources with the most that any one node offers."""
        cpus = max((node.get("CPU", 0) for node in nodes), default=0)
        gpus = max((node.get("GPU", 0) for node in nodes), default=0)
        memory = max((node.get("memory", 0) for node in nodes), default=0)
        largest = f"{cpus:g} CPUs, {gpus:g} GPUs and {memory / _BYTES_PER_GB:.1f} GB"
        return f"No node has {self.per_process}; the most that one offers is {largest}."

    def _count_slots_on_node(self, node: Node) -> int:
        counts = []
        if self.cpus:
            counts.append(node.get("CPU", 0) // self.cpus)
        if self.memory_bytes:
            counts.append(node.get("memory", 0) // self.memory_bytes)
        if self.gpus >= 1:
            counts.append(node.get("GPU", 0) // self.gpus)
        elif self.gpus:
            shares_per_gpu = math.floor(1 / self.gpus + _ROUNDING_ERROR)
            counts.append(node.get("GPU", 0) * shares_per_gpu)
        return int(min(counts))


IO_BOUND = Resources(cpus=0)

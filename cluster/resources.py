"""What a task reserves, and whether nodes can give it. Ray would wait for ever on a request that it cannot meet."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Node = Mapping[str, float]


class Resources(NamedTuple):
    """A task may take `memory_gb` beyond what its process already holds, and run for `seconds`.

    One that `spreads` reserves one CPU, and sends its parts to up to `cpus` others, on any nodes.
    """

    cpus: int = 1
    gpus: float = 0
    memory_gb: float | None = None
    seconds: float | None = None
    spreads: bool = False

    @property
    def each(self) -> "Resources":
        """What one of its processes reserves."""
        return self._replace(cpus=1, spreads=False) if self.spreads else self

    @property
    def waits(self) -> bool:
        """Whether it reserves nothing, since it mostly waits for LLMs or trainers."""
        return not self.cpus and not self.gpus

    @property
    def memory(self) -> int:
        return int((self.memory_gb or 0) * 2**30)

    def __str__(self) -> str:
        parts = (self.cpus, "CPU"), (self.gpus, "GPU"), (self.memory_gb, "GB")
        return " + ".join(f"{amount:g} {unit}" for amount, unit in parts if amount)

    def room_on(self, nodes: Sequence[Node]) -> int:
        """How many such tasks the nodes could run at once. None spans two nodes, and no share spans two GPUs."""
        if self.spreads:
            return math.ceil(self.each.room_on(nodes) / self.cpus)
        total = 0
        for node in nodes:
            gpus = node.get("GPU", 0)
            counts = [node.get(name, 0) // each for name, each in (("CPU", self.cpus), ("memory", self.memory)) if each]
            if self.gpus:
                counts.append(gpus * math.floor(1 / self.gpus + 1e-9) if self.gpus < 1 else gpus // self.gpus)
            total += int(min(counts))
        return total

    def shortage_on(self, nodes: Sequence[Node]) -> str:
        most = [max((node.get(name, 0) for node in nodes), default=0) for name in ("CPU", "GPU", "memory")]
        largest = f"{most[0]:g} CPUs, {most[1]:g} GPUs and {most[2] / 2**30:.1f} GB"
        return f"No node has {self.each}; the most that one offers is {largest}."


WAITING = Resources(cpus=0)

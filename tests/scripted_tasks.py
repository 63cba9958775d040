"""Tasks that misbehave to order."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from cluster.resources import Resources
from cluster.task import Task

ONE_CPU = Resources()


class Constant(Task):
    def __init__(self, value):
        self.key, self.value = f"constant {value}", value

    def run(self, services):
        if self.value == 3:
            raise ValueError("three")
        return os._exit(1) if self.value < 0 else self.value


@dataclass(eq=False)
class Sum(Task):
    number: int
    other: Task
    act: str = ""
    path: Path | None = None
    resources: Resources = ONE_CPU
    duration_class = "sum"

    @property
    def key(self):
        return f"sum {self.number}"

    @property
    def needs(self):
        return (self.other,)

    def run(self, services):
        if self.act == "crash":
            with self.path.open("a") as log:
                log.write("x")
            os._exit(1)
        services.report([self.number])
        while self.act == "hang" or (self.act == "wait" and not self.path.exists()):
            time.sleep(0.05)
        return self.number + services.get_value(self.other)


@dataclass(eq=False)
class Counting(Task):
    key: str
    shared_work: str = ""

    def run(self, services):
        services.shared["count"] = services.shared.get("count", 0) + 1
        return services.shared["count"]


def drain(executor, tasks=()):
    executor.submit(tasks)
    found, deadline = [], time.monotonic() + 200
    while executor.unfinished:
        assert time.monotonic() < deadline
        found += executor.poll()[0]
    return found

"""A method that takes as much time and memory as it is told to."""

import time
from pathlib import Path

from causal_tasks import Graph, Method, MethodParameters, Result, Tags

_kept = []
_is_loaded = []


class Load(MethodParameters):
    milliseconds: float = 0
    megabytes: int = 0
    leaks: bool = False
    loading_seconds: float = 0
    shares: bool = False
    kind: str = "usual"
    number: int = 0
    log: str | None = None


def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


def run(dataset, prior, load, context):
    if load.log:
        with Path(load.log).open("a") as log:
            log.write(f"{context.seed} {dataset.rows} {load.milliseconds:g} {load.number}\n")
    if load.kind == "broken":
        raise ZeroDivisionError("scripted")
    if load.shares:
        context.shared("block", lambda: b"x" * load.megabytes * 2**20)
    else:
        block = b"x" * load.megabytes * 2**20
        if load.leaks:
            _kept.append(block)
    burn(load.milliseconds / 1000)
    return Result(Graph(dataset.names))


def tag(load, dataset):
    def warm_up():
        if not _is_loaded:
            _is_loaded.append(True)
            burn(load.loading_seconds)

    return Tags(shared_work="block" if load.shares else "", warm_up=warm_up if load.loading_seconds else None)


LOAD = Method(run, Load, tags=tag)

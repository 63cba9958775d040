"""A method that misbehaves to order."""

import ctypes
import os
import time
from pathlib import Path

from causal_tasks import Graph, Method, MethodParameters, Result, Tags


class Script(MethodParameters):
    act: str = "succeed"
    on_seed: int | None = None
    log: str | None = None
    seconds: float = 0
    gorge_gb: int = 1


def run(dataset, prior, script, context):
    if script.log:
        with Path(script.log).open("a") as log:
            log.write(f"{script.act} {context.seed}\n")
    print("chatter from a method")  # noqa: T201
    time.sleep(script.seconds)
    act = script.act if script.on_seed in (None, context.seed) else "succeed"
    if act == "raise":
        raise ZeroDivisionError("scripted <b>failure</b>")
    if act == "crash" or (act == "crash_once" and Path(script.log).read_text().count("crash_once") == 1):
        os._exit(1)
    if act == "gorge":
        hoard = []
        for _ in range(script.gorge_gb * 16):
            hoard.append(b"x" * 2**26)
            time.sleep(0.02)
    while act == "wait" and not Path(f"{script.log}.go").exists():
        time.sleep(0.05)
    if act == "hang":
        # Holds the interpreter lock, as a call into LAPACK may.
        ctypes.PyDLL(None).sleep(600)
    for loss in (3.0, 2.0, 1.0):
        context.report_step(loss=loss)
    names = sorted(dataset.names)
    metrics = {
        "f1": 99,
        "odd@name(1)": 1,
        "diverged": float("nan"),
        "home_is_kept": "sweeps-ray" not in os.environ["HOME"],
    }
    return Result(Graph(names, [names[:2]]), metrics=metrics)


def tag(script, dataset):
    return Tags(shared_work="script")


SCRIPTED = Method(run, Script, tags=tag)
WAITING = Method(run, Script, waits=True, tags=tag)


class Hill(MethodParameters):
    x: float = 0.9
    kind: str = "low"
    count: int = 1
    seconds: float = 0
    seconds_at_default: float = 0
    log: str | None = None


def climb(dataset, prior, hill, context):
    """`height` is greatest at x = 0.3 with the kind 'high'."""
    if hill.kind == "broken":
        raise ZeroDivisionError("scripted")
    time.sleep(hill.seconds + hill.seconds_at_default * (hill.x == 0.9))
    if hill.log:
        with Path(hill.log).open("a") as log:
            log.write(f"{hill.x} {context.seed}\n")
    height = 0.1 * (hill.kind == "high") - abs(hill.x - 0.3) + 0.01 * context.seed
    return Result(Graph(dataset.names), metrics={"height": height, "x": hill.x})


HILL = Method(climb, Hill)

"""This module finds processes by an inherited environment variable, which works even after their parent has gone."""

import os
from contextlib import suppress

import psutil

_MAX_ROUNDS = 20


def kill_marked_processes(variable: str, value: str) -> None:
    """Kill every other process whose environment gives the variable that value."""
    # Look again while any are found, since one may have been starting another.
    for _ in range(_MAX_ROUNDS):
        processes = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get(variable) == value and process.pid != os.getpid()
        ]
        if not processes:
            return
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(processes, timeout=0.1)

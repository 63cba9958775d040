"""A whole run is measured with the CPU time of all its processes."""

import pytest

from benchmarks.scale.whole_runs import open_project

# Like Ray's node manager, this program never waits for its child, so the system's own sum would miss the child's time.
_PROGRAM = """
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
reader, writer = os.pipe()
if os.fork():
    os.close(writer)
    os.read(reader, 1)
else:
    while time.process_time() < 0.5:
        pass
    time.sleep(1)
"""


@pytest.mark.slow
def test_the_time_of_a_child_that_nobody_waits_for_is_counted():
    with open_project({}) as project:
        (project.folder / "program.py").write_text(_PROGRAM)
        usage = project.measure_module("program")
    assert 0.45 < usage.cpu_seconds < 1
    assert usage.wall_seconds > 1.5


def test_a_program_that_fails_is_reported_with_its_message():
    with open_project({}) as project:
        (project.folder / "program.py").write_text("raise SystemExit('no data')")
        with pytest.raises(RuntimeError, match="exited with 1:\nno data"):
            project.measure_module("program")

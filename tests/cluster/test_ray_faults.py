"""Ray itself being slow to start, failing to, or dying."""

import time

import psutil
import pytest
import ray
from ray._private import services

from causal_tasks import InputError
from cluster.connection import connect
from sweeps import load_results
from tests.processes import PROGRAM, Started, wait_until
from tests.specs import SCRIPTED, spec, write_spec


def test_a_ray_that_never_starts_is_tried_again_and_told_in_a_line(monkeypatch):
    folders = []

    def fail(**options):
        folders.append(options["_temp_dir"])
        raise Exception("The current node timed out during startup.\nMore.")

    monkeypatch.setattr(ray, "init", fail)
    with pytest.raises(InputError, match=r"did not start in 3 attempts: The current node .* --cpus 1"), connect():
        pass
    assert len(set(folders)) == 3


@pytest.mark.slow
def test_a_node_that_takes_longer_than_rays_own_limit_is_waited_for(monkeypatch):
    get_node, first_asked = services.get_node, {}

    def answer_late(address, node):
        if time.monotonic() - first_asked.setdefault(node, time.monotonic()) < 32:
            raise RuntimeError("not registered yet")
        return get_node(address, node)

    monkeypatch.setattr(services, "get_node", answer_late)
    with connect(cpus=1):
        assert ray.get(ray.remote(lambda: 7).remote()) == 7
    assert len(first_asked) == 1


@pytest.mark.slow
@pytest.mark.parametrize("part", ["raylet", "gcs_server"])
def test_the_death_of_ray_is_told_in_a_line_and_loses_nothing(tmp_path, part):
    log = tmp_path / "log"
    document = spec({"method": SCRIPTED, "seconds": 0.6, "log": str(log)}, seeds=100, tracking="summaries")
    with Started(*PROGRAM, "run", write_spec(tmp_path, document), "--cpus", 2, cwd=tmp_path) as run:
        wait_until(lambda: log.exists() and len(log.read_text().splitlines()) >= 8)
        (process,) = [child for child in psutil.Process(run.process.pid).children() if child.name() == part]
        process.kill()
        assert run.process.wait(50) == 2, run.stderr
        wait_until(lambda: not run.family(), 15)
    (message,) = [line for line in run.stderr.splitlines() if "trials: " not in line]
    assert f"({part}) has died" in message
    assert set(load_results("test", tmp_path / ".causal-sweeps").status) == {"ok"}

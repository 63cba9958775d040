"""Work runs with the code of the chosen commit, in a process of its own, and stops at its limit."""

from pathlib import Path

import pytest

from benchmarks import ROOT
from benchmarks.earlier_release import measure_work, unpack_commit


@pytest.mark.slow
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="This is not a clone of the repository.")
def test_work_imports_the_code_of_the_chosen_commit():
    def locate_package():
        from importlib.util import find_spec

        return find_spec("causal_tasks").origin

    assert Path(measure_work(locate_package).value).is_relative_to(ROOT)
    assert Path(measure_work(locate_package, commit="HEAD").value).is_relative_to(unpack_commit("HEAD"))


@pytest.mark.slow
def test_the_warm_up_is_not_timed_and_memory_is_that_of_the_work():
    measurement = measure_work(lambda: len(b"x" * 50_000_000), warm_up=lambda: sum(range(10**7)), limit_seconds=5)
    assert measurement.value == 50_000_000
    assert 50e6 < measurement.peak_bytes < 100e6
    assert measure_work(lambda: 1, warm_up=lambda: sum(range(10**7)), limit_seconds=0.05).is_finished


@pytest.mark.slow
def test_work_is_stopped_at_its_limit():
    measurement = measure_work(lambda: sum(range(10**12)), limit_seconds=0.05)
    assert not measurement.is_finished
    assert measurement.seconds == 0.05


@pytest.mark.slow
def test_work_that_fails_is_not_taken_for_slow_work():
    with pytest.raises(RuntimeError, match="failed with the present code"):
        measure_work(lambda: 1 / 0)


def test_a_missing_commit_is_named_with_the_fix():
    with pytest.raises(RuntimeError, match=r"commit 0000000.*--unshallow"):
        measure_work(lambda: 1, commit="0000000")

"""`calibrated` names each phase of a long run on standard error."""

import logging

import pytest

from causal_tasks import discover
from causal_tasks.runtime import progress
from tests.examples import frame_of, random_dag


@pytest.fixture
def list_phases(monkeypatch, caplog):
    """Make every run count as long, and return a function that runs the method and lists the phases that it showed."""
    for name in ("_QUIET_SECONDS", "_SECONDS_BETWEEN_LOG_LINES", "_LOG_INTERVAL_SHARE"):
        monkeypatch.setattr(progress, name, 0)
    caplog.set_level(logging.INFO, progress.__name__)

    def run(columns=3, **options):
        discover(frame_of(random_dag(0, columns, 2), 0, rows=100), "calibrated", samples=4, **options)
        lines = [record.getMessage() for record in caplog.records if record.name == progress.__name__]
        return list(dict.fromkeys(line.removesuffix(": 100%") for line in lines if line.endswith(": 100%")))

    return run


def test_a_table_shows_each_phase_to_its_end(list_phases):
    assert list_phases(prior=[random_dag(0, 3, 2).arrows[0]])[:7] == [
        "Graphs of the ranks, sampling",
        "Graphs of the values, sampling",
        "Checking each column's model",
        "Preparing the tests of pairs",
        "Graphs of the ranks and prior, sampling",
        "Graphs of the values and prior, sampling",
        "Testing pairs",
    ]


def test_a_series_shows_each_phase_to_its_end(list_phases):
    assert list_phases(time="rows")[:6] == [
        "Graphs of the ranks, sampling",
        "Lags of the ranks",
        "Graphs of the values, sampling",
        "Lags of the values",
        "Preparing the tests of pairs",
        "Testing pairs",
    ]


def test_a_search_among_many_columns_shows_its_passes(list_phases):
    phases = list_phases(columns=17, robust=False, score="linear")
    assert phases[0] == "Graphs, search 1 of 6, pass 1"
    assert "Graphs, search 6 of 6, pass 1" in phases


def test_restarts_are_counted_in_place_of_their_phases(list_phases):
    phases = list_phases(restarts=2, score="linear")
    assert phases[0] == "Restarts"
    assert not any(phase.startswith("Graphs") for phase in phases)

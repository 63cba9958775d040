"""Long work shows its progress on standard error, and short work and workers show none."""

import io
import logging
import pickle
from types import SimpleNamespace

import pytest

from causal_tasks import Graph, Method, Result, discover, effect
from causal_tasks.runtime import progress
from causal_tasks.runtime.progress import display_progress, hide_progress, pause_progress, track
from tests.examples import frame_of, random_dag
from tests.processes import wait_until

FRAME = frame_of(random_dag(1, 5, 7), rows=150)


@pytest.fixture
def read_lines(monkeypatch, capsys):
    """Have every report written at once, and return a function that reads the lines."""
    for name in ("_QUIET_SECONDS", "_SECONDS_BETWEEN_LOG_LINES", "_LOG_INTERVAL_SHARE"):
        monkeypatch.setattr(progress, name, 0)
    monkeypatch.setattr(progress, "_TICK_SECONDS", 1000)

    def read():
        out, err = capsys.readouterr()
        assert not out
        return err.splitlines()

    return read


def test_only_the_outermost_loop_of_several_items_is_shown(read_lines):
    with display_progress() as report:
        for _ in track("Once", [1]):
            for _ in track("Outer", range(2)):
                assert list(track("Inner", range(3))) == [0, 1, 2]
                report("Within", 0.1)
        report("After", 0.25)
    assert read_lines() == ["Outer: 50%", "Outer: 100%", "After: 25%"]


def test_nothing_is_shown_without_a_display_or_by_a_worker_or_if_it_is_turned_off(read_lines, caplog):
    assert list(track("Alone", range(2))) == [0, 1]
    with hide_progress(), pause_progress():
        discover(FRAME, "pc", bootstrap=2)
    with display_progress() as report:
        pickle.loads(pickle.dumps(report))("Sent to a worker", 0.5)
        with pause_progress():
            report("During a question", 0.5)
    with caplog.at_level(logging.WARNING, progress.__name__):
        discover(FRAME, "pc", bootstrap=2)
    assert read_lines() == []


def test_a_log_gets_no_line_for_short_work_and_few_for_an_hour(monkeypatch, capsys):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 2)
    for seconds, counts in ((4, [0]), (3600, range(20, 35))):
        with display_progress():
            for _ in track("Working", range(seconds)):
                clock.now += 1
        assert len(capsys.readouterr().err.splitlines()) in counts


def test_a_method_that_reports_nothing_is_shown_to_be_running(read_lines, monkeypatch):
    monkeypatch.setattr(progress, "_TICK_SECONDS", 0.01)
    monkeypatch.setattr("sys.stderr", log := io.StringIO())

    def silent(dataset, prior, parameters, context):
        wait_until(log.getvalue)
        return Result(Graph(dataset.names))

    discover(FRAME, Method(silent))
    assert log.getvalue().startswith("Running silent: 0:00:")


def test_a_bar_shows_names_as_text_and_goes_on_after_a_stage_is_complete(read_lines, monkeypatch):
    monkeypatch.setattr("sys.stderr", screen := io.StringIO())
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    with display_progress() as report:
        report("First", 1)
        report("Fetching [/bold]", 0.3)
    assert "Fetching [/bold]" in screen.getvalue()
    assert "30%" in screen.getvalue()


def test_pc_and_effect_report_their_stages(read_lines):
    discover(FRAME, "pc", test="rcot")
    assert {"Testing pairs", "Testing given 1 of the other columns"} <= {line.split(":")[0] for line in read_lines()}
    effect(FRAME, *FRAME.columns[:2], method="pc", resamples=20, estimator="linear")
    assert "Discovering in resamples: 50%" in read_lines()

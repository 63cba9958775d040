"""`method: command` on one table, with real programs."""

import io
import os
import sys
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from causal_tasks import Graph, InputError, discover
from causal_tasks.graphs.files import format_graph_file
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.methods.command.process import run_process
from causal_tasks.names import compute_canonical_order
from tests.programs import is_alive, shell, write_search

NO_EDGES = 'echo cause,effect > "$2"'


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(0).normal(size=(60, 4))
    return pd.DataFrame(noise.cumsum(axis=1), columns=list("abcd"))


def printed(frame, script, *arguments, **settings):
    result = discover(frame, "command", run=shell(f"{script}; {NO_EDGES}", *arguments), **settings)
    return result.files["stdout.txt"].decode()


@pytest.mark.parametrize("threshold", [0.6, 0.8])
def test_a_perl_program_finds_what_pandas_does(frame, tmp_path, threshold):
    result = discover(frame, **write_search(tmp_path, threshold=threshold))
    edges = [(a, b, "---") for a, b in combinations(frame, 2) if abs(frame[a].corr(frame[b])) > threshold]
    assert 0 < len(edges) < 6
    assert result.graph == Graph(frame.columns, edges)
    assert result.files["stderr.txt"].startswith(b"first row")
    assert not result.evidence


def test_the_command_line_runs_it(frame, tmp_path, cli):
    entry = write_search(tmp_path)
    frame.to_csv("t.csv", index=False)
    settings = ["--set", f"run={entry['run']}", "--set", "files=lib", "--set", "threshold=0.8"]
    status, out, err = cli("discover", "t.csv", "--method", "command", *settings)
    assert (status, "c,d,---" in out, "a,d" in out) == (0, True, False), err


def test_the_table_has_every_digit_and_the_canonical_order(frame):
    frame.columns = ["β <b>", "=effect, y", "1", "no"]
    text = printed(frame, 'cat "$1"')
    assert text == printed(frame.iloc[:, ::-1], 'cat "$1"')
    seen = pd.read_csv(io.StringIO(text), float_precision="round_trip")
    pd.testing.assert_frame_equal(seen, frame.iloc[:, compute_canonical_order(list(frame))], check_exact=True)


def test_values_arrive_as_single_arguments_and_no_shell_reads_them(frame):
    text = "two words; $(touch made) {table} '"
    arguments = ["{text}", "--n={n}", "{x}", "{flag}", "{seed}", "{{x}}"]
    lines = printed(frame, 'shift 2; printf "%s\\n" "$@"; set -- "" "$PWD/../output/graph.csv"; ls', *arguments,
                    text=text, n=3.0, x=1e-3, flag=True, seed=7)  # fmt: skip
    assert lines.splitlines() == [text, "--n=3", "0.001", "true", "7", "{x}"]


def test_it_sees_only_its_inputs(frame, monkeypatch, tmp_path):
    Path("truth.csv").write_text("cause,effect\na,b\n")
    monkeypatch.setenv("CAUSAL_SWEEPS_WORKSPACE", "/somewhere")
    text = printed(frame, 'find "$3" -type f; echo "$CAUSAL_SWEEPS_WORKSPACE$OLDPWD"', "{folder}")
    assert text.split() == ["table.csv"]


def test_a_prior_and_tiers_arrive_as_a_file(frame):
    text = printed(frame[["a", "b", "c"]], 'cat "$3"', "{prior}", prior=[("b", "c", 0.75)], tiers=[["a"], ["*"]])
    rows = pd.read_csv(io.StringIO(text)).set_index(["cause", "effect"])
    assert rows.probability["b", "c"] == 0.75
    assert set(rows.query("constraint == 'forbidden'").index) == {("b", "a"), ("c", "a")}
    assert printed(frame, 'cat "$3"', "{prior}") == "cause,effect,probability,constraint\n"
    with pytest.raises(InputError, match=r"Add \{prior\}"):
        printed(frame, "true", tiers=[["a"], ["*"]])


def test_categories_and_designs_are_refused_unless_the_program_takes_them(frame):
    frame = frame.assign(kind=["low", "high"] * 30)
    with pytest.raises(InputError, match="add 'categories' to `handles`"):
        printed(frame, "true")
    with pytest.raises(InputError, match="add 'time' to `handles`"):
        printed(frame, "true", handles="categories", time="rows")
    text = printed(frame, 'cat "$3" "$1"', "{columns}", handles=["categories", "time"], time="rows")
    assert {"kind,categorical", "a,continuous", "time,time"} < set(text.splitlines())
    assert text.count("low") == 30


def test_groups_are_centred_unless_the_program_takes_them(frame):
    frame = frame.assign(site=["x", "y"] * 30, a=frame.a + [0, 100] * 30)
    centred = pd.read_csv(io.StringIO(printed(frame, 'cat "$1"', group="site")))
    given = pd.read_csv(io.StringIO(printed(frame, 'cat "$1"', group="site", handles="group")))
    assert (centred.a.std() < 2, given.a.std() > 40, given.group.nunique()) == (True, True, 2)


@pytest.mark.parametrize("form", ["csv", "matrix", "json", "graphml", "dot", "tetrad", "gml", "dagitty"])
def test_each_format_is_recognised_and_absent_nodes_are_added(frame, form):
    edges = [("b", "a"), ("b", "c", "---")]
    Path("answer").write_text(format_graph_file(ReferenceGraph(Graph("abc", edges)), form))
    assert discover(frame, "command", run=shell('cp "$3" "$2"', "answer")).graph == Graph("abcd", edges)


def test_the_graph_can_have_an_ending_and_a_script_can_start_itself(frame):
    Path("own.sh").write_text('#!/bin/sh\ncase "$2" in *.dot) echo "digraph { A -> b }" > "$2";; esac')
    assert discover(frame, "command", run="./own.sh {table} {graph.dot}").graph.arrows == [("a", "b")]


@pytest.mark.parametrize("written", ["package", "code/package"])
def test_a_package_is_run_by_its_name(frame, written):
    Path(written).mkdir(parents=True)
    Path(written, "__main__.py").write_text("import sys; open(sys.argv[2], 'w').write('cause,effect\\na,b')")
    run = [sys.executable, "-m", written, "{table}", "{graph}"]
    assert discover(frame, "command", run=run, files=written).graph.arrows == [("a", "b")]


def test_an_environments_interpreter_runs_where_it_is(frame):
    code = "import sys; print(sys.prefix); open(sys.argv[2], 'w').write('cause,effect')"
    result = discover(frame, "command", run=[sys.executable, "-c", code, "{table}", "{graph}"])
    assert result.files["stdout.txt"].decode().strip() == sys.prefix


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"run": "no-such-program {table} {graph}"}, "'no-such-program' was not found. Install it"),
        ({"run": "./absent {table} {graph}"}, "'./absent' is not a file"),
        ({"run": "plain.txt {table} {graph}"}, "Put its interpreter before it"),
        ({"run": shell("echo the reason >&2; exit 3")}, "exit status 3. It printed: the reason"),
        ({"run": shell("kill -SEGV $$")}, "signal: Segmentation"),
        ({"run": shell("true")}, "without writing its graph"),
        ({"run": shell('touch "$2.json"')}, "wrote 'graph.csv.json' there instead"),
        ({"run": shell('touch "$2"')}, "is empty"),
        ({"run": shell('echo a,b > "$2"')}, "cannot be read: graph.csv needs a header row"),
        ({"run": shell('printf "from,to\\na,V2" > "$2"')}, "names 'V2', which the table lacks"),
        ({"run": "cat {table} > {graph}"}, "no shell runs the command"),
        ({"run": "cat {table}"}, r"needs \{table\}, the file to read, and \{graph\}"),
        ({"run": "cat '{table} {graph}"}, "quote"),
        ({"run": ["a {table} {graph}", "b {table} {graph}"]}, "is no axis"),
        ({"run": shell("true", "{alpha}")}, r"\{alpha\} has no value"),
        ({"run": shell("true", "{alpha}"), "alhpa": 1}, "never get that key. Did you mean 'alpha'"),
        ({"run": shell("true", "{alpha}"), "alpha": [1]}, "one argument"),
        ({"run": shell("true"), "files": "absent.R"}, "there is nothing at"),
        ({"run": shell("true"), "files": "."}, "may hold data and results"),
        ({"run": shell("true"), "files": ["plain.txt", sys.executable]}, "under one folder"),
    ],
)
def test_faults_are_explained(frame, settings, message):
    Path("plain.txt").write_text("No program.")
    with pytest.raises(InputError, match=message):
        discover(frame, "command", **settings)


def test_output_is_bounded_and_holds_no_part_of_a_key(frame, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "QQ" * 20)
    flood = "perl -e 'print STDERR qq(first ), qq($ENV{SOME_API_KEY}. ) x 50000, qq(last)'".replace("{S", "{ S")
    kept = discover(frame, "command", run=shell(f"{flood}; {NO_EDGES}")).files["stderr.txt"].decode()
    assert (kept[:5], kept[-4:], len(kept) < 70_000, "bytes cut" in kept) == ("first", "last", True, True)
    assert "Q" not in kept
    with pytest.raises(InputError, match="REMOVED_CREDENTIAL") as failure:
        discover(frame, "command", run=shell('echo "$SOME_API_KEY" >&2; echo "$SOME_API_KEY,x" > "$2"'))
    assert "Q" not in f"{failure.value}{failure.value.__notes__}"


def test_each_resample_runs_the_program(frame, tmp_path):
    result = discover(frame, **write_search(tmp_path, threshold=0.7), bootstrap=6)
    assert any(0 < share < 0.5 for share in result.probabilities.values())


ESCAPING = "perl -MPOSIX -e 'setsid; $| = 1; print qq($$\\n); exit if fork; print qq($$\\n); sleep 600'; sleep 0.1"


@pytest.mark.parametrize(("ending", "exceeded"), [("true", None), ("sleep 600", "time")])
def test_no_process_outlives_the_run(tmp_path, ending, exceeded):
    script = f"sleep 600 & echo $!; {ESCAPING}; {ending}"
    finished = run_process(["sh", "-c", script], tmp_path, os.environ, time.time() + 2 if exceeded else None, None)
    pids = finished.stdout.split()
    assert (finished.exceeded, len(pids), any(map(is_alive, pids))) == (exceeded, 3, False)


def test_the_memory_of_all_processes_counts_together_and_the_callers_does_not(tmp_path):
    def run(copies, max_bytes):
        hold = "perl -e 'vec($x, 40 * 2**20, 8) = 1; $| = 1; print qq($$\\n); select undef, undef, undef, shift'"
        seconds = 60 if copies > 1 else 0.6
        script = f"{hold} {seconds} & " * copies + "wait"
        return run_process(["sh", "-c", script], tmp_path, os.environ, None, max_bytes)

    one = run(1, 100 * 2**20)
    assert (one.exceeded, one.peak_bytes / 2**20) == (None, pytest.approx(45, abs=10))
    assert one.cpu_seconds < 0.5 < one.seconds
    three = run(3, 100 * 2**20)
    assert (three.exceeded, any(map(is_alive, three.stdout.split()))) == ("memory", False)

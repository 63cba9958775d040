"""The benchmarks load, each has a section on the page of results, and the runner rewrites only that section."""

import inspect
import re
import subprocess
from types import ModuleType

import pandas as pd
import pytest

from benchmarks import ROOT
from benchmarks.page import PAGE, find_section
from benchmarks.registry import MODULE_PATHS, Benchmark, load_benchmark
from benchmarks.runner import main, run_benchmark
from benchmarks.tables import Table

TEXT = PAGE.read_text(encoding="utf-8")


def git(folder, *arguments):
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *settings, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def page(tmp_path):
    """Give a committed copy of the page, in a repository of its own."""
    page = tmp_path / "docs" / "results.md"
    page.parent.mkdir()
    page.write_text(TEXT, encoding="utf-8")
    (tmp_path / "code.py").write_text("")
    git(tmp_path, "init")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "Start")
    return page


@pytest.fixture
def toy():
    """Give an instant benchmark that owns the section of `anm_speed`."""

    def add_options(parser):
        parser.add_argument("--seeds", type=int, default=3)
        parser.add_argument("--data")

    def run(seeds, data):
        yield Table(["seeds"], rows=[[seeds]])

    module = ModuleType("toy", "The toy counts its seeds.")
    vars(module).update(TITLE="A toy", PEERS=("pandas",), add_options=add_options, run=run)
    return Benchmark("anm_speed", module)


@pytest.mark.parametrize("name", MODULE_PATHS)
def test_each_benchmark_loads_and_has_a_stamped_section(name):
    # Peers are imported only by a run, so this needs none of them.
    benchmark = load_benchmark(name)
    assert benchmark.description
    inspect.signature(benchmark.module.run).bind(**benchmark.parse_options([]))
    start, end = find_section(TEXT, name)
    assert TEXT[start:end].strip().startswith(f"### {benchmark.title}\n")
    assert re.search(r"(?m)^> (Measured by|Recorded at commit|No figures)", TEXT[start:end])


def test_the_registry_and_the_page_have_every_benchmark():
    titled = [path.stem for path in (ROOT / "benchmarks").rglob("*.py") if "\nTITLE = " in path.read_text("utf-8")]
    assert sorted(titled) == sorted(MODULE_PATHS)
    assert re.findall(r"<!-- begin (\w+) -->", TEXT) == list(MODULE_PATHS)


def test_the_page_has_the_sections_that_the_manual_links_to_and_links_to_no_other_page():
    sections = ["Speed", "Baselines", "Scale", "Accuracy", "Effects", "Deep SCMs and agents", "On a GPU"]
    sections += ["Tuning", "The papers"]
    assert re.findall(r"(?m)^## (.*)", TEXT) == sections
    assert not re.search(r"\]\((?!#)", TEXT)


def test_a_full_run_rewrites_exactly_its_section_with_a_stamp(page, toy):
    assert run_benchmark(toy, [], page) == 0
    text = page.read_text(encoding="utf-8")
    start, end = find_section(text, toy.name)
    old_start, old_end = find_section(TEXT, toy.name)
    assert text[:start] == TEXT[:old_start]
    assert text[end:] == TEXT[old_end:]
    title, description, stamp, table = text[start:end].strip().split("\n\n")
    assert (title, description, table) == ("### A toy", "The toy counts its seeds.", "| seeds |\n|---|\n| 3 |")
    commit = git(page.parent, "rev-parse", "--short", "HEAD").strip()
    assert re.match(rf"> Measured by `python -m benchmarks anm_speed` at commit `{commit}` on [\d-]+, in \d+ s", stamp)
    assert re.search(rf"Hardware: .* cores.* pandas {re.escape(pd.__version__)}", stamp)


def test_the_stamp_marks_changes_beyond_the_page(page, toy):
    for _ in range(2):
        run_benchmark(toy, [], page)
    assert page.read_text(encoding="utf-8").count("uncommitted changes") <= TEXT.count("uncommitted changes")
    (page.parent.parent / "code.py").write_text("changed = True")
    run_benchmark(toy, [], page)
    text = page.read_text(encoding="utf-8")
    start, end = find_section(text, toy.name)
    assert "with uncommitted changes" in text[start:end]


def test_a_partial_run_prints_but_does_not_write(page, toy, capsys):
    assert run_benchmark(toy, ["--seeds", "1"], page) == 0
    assert "| 1 |" in capsys.readouterr().out
    assert page.read_text(encoding="utf-8") == TEXT


def test_naming_the_inputs_is_a_full_run_and_keeps_their_path_off_the_page(page, toy):
    run_benchmark(toy, ["--data", "/some/folder"], page)
    assert "`python -m benchmarks anm_speed --data DIR`" in page.read_text(encoding="utf-8")


def test_a_missing_peer_or_section_stops_the_run_before_it_starts(page, toy, capsys):
    assert run_benchmark(Benchmark("unlisted", toy.module), [], page) == 2
    assert "no section for unlisted" in capsys.readouterr().err
    toy.module.PEERS = ("an-absent-peer",)
    assert run_benchmark(toy, [], page) == 2
    assert "pip install an-absent-peer" in capsys.readouterr().err
    assert page.read_text(encoding="utf-8") == TEXT


def test_the_list_names_every_benchmark(capsys):
    assert main(["--list"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(MODULE_PATHS)


@pytest.mark.parametrize("arguments", [[], ["no_such_benchmark"], ["all", "--seeds", "1"]])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)


def test_a_frame_keeps_its_labels_counts_and_gaps():
    frame = pd.DataFrame({"prior": ["a"], "data": ["b"], "f1": [0.126], "count": [7], "gap": [float("nan")]})
    assert Table.from_frame(frame.set_index(["prior", "data"])).rows == [["a", "b", "0.13", "7", ""]]

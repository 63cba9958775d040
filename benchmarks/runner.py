"""The runner runs benchmarks, prints their results, and writes those of full runs to docs/results.md."""

import argparse
import shlex
import subprocess
import sys
import time
from itertools import takewhile
from pathlib import Path

from benchmarks import ROOT
from benchmarks.page import PAGE, describe_commit, find_section, format_stamp, replace_section
from benchmarks.registry import MODULE_PATHS, Benchmark, load_benchmark

_PROGRAM = "python -m benchmarks"
# These options only say where input files are, so a run that sets them is still a full run.
_INPUT_OPTIONS = ("data", "tcdf")


def main(arguments: list[str]) -> int:
    """Run the command line, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog=_PROGRAM,
        usage="%(prog)s (NAME... | all | NAME [OPTION...] | --list)",
        description="Run benchmarks, and replace their sections of docs/results.md.",
        epilog="`NAME --help` shows a benchmark's options. A run that changes the work is printed, but not written.",
    )
    parser.add_argument("--list", action="store_true", help="show the name and the title of each benchmark")
    names = list(takewhile(lambda argument: not argument.startswith("-"), arguments))
    options = arguments[len(names) :]
    if not names:
        if not parser.parse_args(options).list:
            parser.error("Name a benchmark, or `all`.")
        for name in MODULE_PATHS:
            print(f"{name:<24}{load_benchmark(name).title}")
        return 0

    if names == ["all"]:
        names = [name for name in MODULE_PATHS if not load_benchmark(name).lacks_gpu()]
    if unknown := [name for name in names if name not in MODULE_PATHS]:
        parser.error(f"There is no benchmark named {unknown[0]}. `--list` shows the names.")
    if len(names) == 1:
        return run_benchmark(load_benchmark(names[0]), options)
    if options:
        parser.error("Options belong to one benchmark, so name only one.")
    return _run_in_own_processes(names)


def run_benchmark(benchmark: Benchmark, arguments: list[str], page: Path = PAGE) -> int:
    """Run one benchmark and print its section. Write the section to the page too, unless the run was partial.

    Returns:
        The exit status, which is 2 if the benchmark could not start.
    """
    options = benchmark.parse_options(arguments)
    if missing := benchmark.find_missing_peers():
        print(f"{benchmark.name} needs its peers. Run `pip install {' '.join(missing)}`.", file=sys.stderr)
        return 2
    if benchmark.lacks_gpu():
        print(f"{benchmark.name} needs a GPU, and torch sees none.", file=sys.stderr)
        return 2
    try:
        find_section(page.read_text(encoding="utf-8"), benchmark.name)
    except LookupError as error:
        print(error, file=sys.stderr)
        return 2

    defaults = benchmark.parse_options([])
    changed = [name for name in options if options[name] != defaults[name]]
    is_full_run = all(name in _INPUT_OPTIONS for name in changed)
    if is_full_run:
        # The page should not name the folders of one machine.
        arguments = [word for name in changed for word in (f"--{name}", "DIR")]
    command = f"{_PROGRAM} {shlex.join([benchmark.name, *arguments])}"

    commit = describe_commit(page)
    start = time.perf_counter()
    tables = benchmark.run(options)
    stamp = format_stamp(command, commit, time.perf_counter() - start, benchmark.peers)
    paragraphs = [f"### {benchmark.title}", benchmark.description, stamp, *(table.to_markdown() for table in tables)]
    section = "\n\n".join(paragraphs)
    print(section)
    if is_full_run:
        replace_section(page, benchmark.name, section)
        print(f"Wrote the section of {benchmark.name} in {page}.", file=sys.stderr)
    else:
        print(f"Options changed the work, so {page.name} was left as it is.", file=sys.stderr)
    return 0


def _run_in_own_processes(names: list[str]) -> int:
    """Run each benchmark in a new process, because some peers change logging and torch for the whole process."""
    failed = []
    for name in names:
        if subprocess.run([sys.executable, "-m", "benchmarks", name], cwd=ROOT).returncode:
            failed.append(name)
    if failed:
        print(
            f"These benchmarks did not finish, so their sections are unchanged: {', '.join(failed)}.", file=sys.stderr
        )
        return 1
    return 0

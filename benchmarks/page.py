"""Each benchmark owns a section of the page of results, and stamps it with where its figures came from."""

import os
import platform
import re
import subprocess
from collections.abc import Iterable
from datetime import date
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks import ROOT

PAGE = ROOT / "docs" / "results.md"
# The times of nearly all benchmarks depend on these libraries.
_NUMERICAL_LIBRARIES = ("numpy", "scipy")
# A run that is shorter than this is stamped in seconds, and a longer one in minutes.
_MAX_DURATION_IN_SECONDS = 120


def describe_commit(page: Path) -> str:
    """Name the commit of the page's repository, and say so if anything but the page differs from that commit."""

    def run_git(*arguments: str) -> str:
        process = subprocess.run(["git", *arguments], cwd=page.parent, check=True, capture_output=True, text=True)
        return process.stdout.strip()

    try:
        commit = run_git("rev-parse", "--short", "HEAD")
        changes = run_git("status", "--porcelain", "--", ":/", f":(exclude){page.name}")
    except (OSError, subprocess.CalledProcessError):
        return "an unknown commit"
    if changes:
        return f"commit `{commit}` **with uncommitted changes**"
    return f"commit `{commit}`"


def describe_hardware() -> str:
    """Name the processor, the number of cores that this process may use, and the memory."""
    processor = platform.processor() or platform.machine()
    cpu_info = Path("/proc/cpuinfo")
    if cpu_info.exists() and (model := re.search(r"model name\s*: (.*)", cpu_info.read_text())):
        processor = model[1]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{processor}, {cores} cores, {psutil.virtual_memory().total / 2**30:.0f} GB"


def format_stamp(command: str, commit: str, seconds: float, peers: Iterable[str]) -> str:
    """Return the paragraph that says how, when and where a section's figures were measured."""
    duration = f"{seconds:.0f} s" if seconds < _MAX_DURATION_IN_SECONDS else f"{seconds / 60:.0f} min"
    versions = ", ".join(f"{name} {version(name)}" for name in (*peers, *_NUMERICAL_LIBRARIES))
    return (
        f"> Measured by `{command}` at {commit} on {date.today()}, in {duration}.\n"
        f"> Hardware: {describe_hardware()}. Versions: Python {platform.python_version()}, {versions}."
    )


def find_section(text: str, name: str) -> tuple[int, int]:
    """Return the start and the end of what lies between a benchmark's markers in the text of the page.

    Raises:
        LookupError: The page does not have exactly one pair of markers for the benchmark.
    """
    opening = f"<!-- begin {name} -->"
    closing = f"<!-- end {name} -->"
    if text.count(opening) != 1 or text.count(closing) != 1 or text.index(closing) < text.index(opening):
        raise LookupError(f"The page has no section for {name}. It needs `{opening}` and then `{closing}`, once each.")
    return text.index(opening) + len(opening), text.index(closing)


def replace_section(page: Path, name: str, section: str) -> None:
    """Replace one benchmark's section, and leave the rest of the page as it is."""
    text = page.read_text(encoding="utf-8")
    start, end = find_section(text, name)
    page.write_text(f"{text[:start]}\n\n{section}\n\n{text[end:]}", encoding="utf-8")

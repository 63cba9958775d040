"""The same sweep runs twice, with a run in MLflow for each trial and without. Its trials do next to nothing, which is
the hardest case for tracking. The workers, the driver and the copying share the cores. A run lasts until MLflow has
everything.

The pages are then opened in Chromium, on `causal-sweeps ui`, by a browser that has loaded MLflow's scripts before. A
page is open once its table shows runs.
"""

import argparse
import re
import shutil
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.scale.whole_runs import Project, open_project
from benchmarks.tables import Table
from benchmarks.tracking.servers import start_ui
from dashboards.mlflow.store import RANKING_VIEW, Tracking, format_runs_url

TITLE = "A large sweep in MLflow"
PEERS = ("mlflow", "playwright")

_EDGE_COUNTS = list(range(1, 11))
_RUN_LINKS = '.ag-row a[href*="/runs/"]'
_BYTES_PER_GB = 2**30
_TIMEOUT_MILLISECONDS = 120_000


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--trials", type=int, default=100_000)


def run(trials: int) -> Iterator[Table]:
    """Time the sweep at each level of tracking, and then its pages."""
    sweeps = Table(["tracking", "whole run (s)", "ratio", "`mlflow.db` (GB)"], f"The sweep has {trials:,} trials.")
    pages = Table(["page", "opens in (s)"])
    seconds = {}
    for tracking in ("summaries", "trials"):
        with open_project(_make_spec(trials, tracking)) as project:
            seconds[tracking] = project.time_command("run", "spec.yaml")
            expected_runs = len(_EDGE_COUNTS) + (trials if tracking == "trials" else 0)
            if project.count_rows("mlflow.db", "SELECT count(*) FROM runs WHERE status = 'FINISHED'") != expected_runs:
                raise RuntimeError("MLflow does not have every run.")
            size = (project.workspace / "mlflow.db").stat().st_size / _BYTES_PER_GB
            ratio = seconds[tracking] / seconds["summaries"]
            sweeps.add_row(f"`{tracking}`", f"{seconds[tracking]:.0f}", f"{ratio:.2f}", f"{size:.2f}")
            if tracking == "trials":
                for page, page_seconds in _time_pages(project):
                    pages.add_row(page, f"{page_seconds:.1f}")
    yield sweeps
    yield pages


def _make_spec(trials: int, tracking: str) -> dict[str, object]:
    return {
        "name": "many",
        "seeds": trials // len(_EDGE_COUNTS),
        "datasets": [{"graph": "cancer", "simulate": {"rows": 50}}],
        "methods": [{"method": "random", "edges": _EDGE_COUNTS}],
        "tracking": tracking,
    }


def _time_pages(project: Project) -> list[tuple[str, float]]:
    """Return the seconds that each page takes to show its runs."""
    from playwright.sync_api import sync_playwright

    ids = Tracking(project.workspace, None).read_experiment_ids()
    with start_ui(project.workspace) as address, sync_playwright() as playwright:
        # The browser can reach nothing but the server. Playwright's own routing would turn its cache off.
        only_loopback = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        context = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=only_loopback).new_context()
        context.set_default_timeout(_TIMEOUT_MILLISECONDS)
        ranking_url = format_runs_url(address, ids["many/summary"], viewStateShareKey=RANKING_VIEW)
        page, _ = _open_page(context, ranking_url)
        page.locator(_RUN_LINKS).first.click()
        link = page.get_by_role("link", name=re.compile("Open its trials")).evaluate("link => link.href")
        page.close()
        urls = {
            "the ranking": ranking_url,
            "a configuration's trials": link,
            "all trials, ranked": format_runs_url(address, ids["many"], viewStateShareKey=RANKING_VIEW),
        }
        timings = []
        for name, url in urls.items():
            page, seconds = _open_page(context, url)
            page.close()
            timings.append((name, seconds))
        return timings


def _open_page(context: Any, url: str) -> tuple[Any, float]:
    page = context.new_page()
    start = time.perf_counter()
    page.goto(url)
    page.locator(_RUN_LINKS).first.wait_for()
    return page, time.perf_counter() - start

"""The ways through MLflow and the report, in Chromium, on a workspace with the demo and a few tiny sweeps."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir

import pytest
from playwright.sync_api import expect, sync_playwright

from causal_tasks.graphs.builtin_graphs import load_graph
from dashboards.mlflow.store import RANKING_VIEW, Tracking, format_runs_url
from dashboards.mlflow.writers.rows import DRAWING_PREFIX
from dashboards.report.leaderboards import build_leaderboards
from sweeps import load_results, run_sweep, tune
from sweeps.execution.tracking import copier
from sweeps.storage.reporting import read_sweep
from sweeps.storage.workspace import Workspace
from tests.llm_server import PRICE, LlmServer
from tests.processes import PROGRAM, Started, free_port, wait_until
from tests.scripted_llm import knowing
from tests.specs import SCRIPTED, hill_spec, mlflow_runs, spec

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="no Chromium is on the PATH")]
RUN_LINKS = '.ag-row a[href*="/runs/"]'
# In milliseconds. On a busy machine, MLflow's page takes half a minute to load.
TIMEOUT = 60_000
BAR_LABELS = ".bar-labels text"
FAILURE = "ZeroDivisionError: scripted <b>failure</b>"
AGENT = "cma bundled · covid_respiratory linear"


def run_tiny_sweeps(folder):
    """One has failed trials and draws its files on demand, one asks an LLM, and one is a search."""
    broken = {"method": SCRIPTED, "act": "raise", "label": "broken"}
    flaky = broken | {"on_seed": 1, "label": "flaky"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(copier, "MAX_TRIALS_DRAWN_AT_ONCE", 0)
        run_sweep(spec(flaky, broken, name="failing", seeds=2), folder, progress=False)
    answer = knowing(load_graph("cancer").graph)
    with LlmServer(lambda seen: answer(seen.prompt)) as server:
        priors = {"asked": {"source": "llm", "llm": "main", "strategy": ["pairwise", "bfs"]}}
        llms = {"main": server.llm(price=PRICE)}
        asking = spec({"method": "prior_only", "prior": "asked"}, name="asking", seeds=1, llms=llms, priors=priors)
        run_sweep(asking, folder, progress=False)
    with chdir(folder):
        tune(hill_spec(trials=4) | {"name": "search"}, folder, progress=False)


@pytest.fixture(scope="module")
def workspace(ray_cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    run_tiny_sweeps(folder)
    for command in ("run", "report"):
        subprocess.run([*PROGRAM, command, "demo", "--workspace", folder], check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def addresses(workspace):
    """By experiment, in the order that `ui` prints them."""
    with Started(*PROGRAM, "ui", "--workspace", workspace, "--port", free_port(), cwd=workspace) as ui:
        wait_until(lambda: "Ctrl-C" in ui.stderr)
        yield dict(re.findall(r"(\S+) +(http://\S+)", ui.stdout))


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=TIMEOUT)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def blank(browser, addresses):
    """A browser that has never seen MLflow. It can reach nothing but that server."""
    server = addresses["demo"].partition("#")[0]
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(TIMEOUT)
        context.route(re.compile(rf"^(?!{re.escape(server)})http"), lambda route: route.abort())
        yield context.new_page()


@pytest.fixture
def page(blank, addresses):
    """That browser, at the first address."""
    visit(blank, next(iter(addresses.values())))
    expect(blank.locator('.ag-header-cell[col-id="tags.`interval`"]')).to_be_visible()
    return blank


def visit(page, address):
    page.goto(address)
    expect(page.locator(".ag-row").first).to_be_visible()
    return page


def follow(page, name):
    """A link in a description, which opens a tab."""
    with page.context.expect_page() as opened:
        page.get_by_role("link", name=name).click()
    return opened.value


def search(page, text, count):
    page.get_by_test_id("search-box").fill(text)
    page.get_by_test_id("search-box").press("Enter")
    expect(page.locator(RUN_LINKS)).to_have_count(count)


def open_charts(page):
    expect(page.locator(".ag-row").first).to_be_visible()
    page.locator('label:has(input[value="CHART"])').click()


def read_bar_names(page, count):
    """From the top down."""
    expect(page.locator(BAR_LABELS)).to_have_count(count)
    labels = page.locator(BAR_LABELS).evaluate_all("all => all.map(each => [each.getBBox().y, each.textContent])")
    return [text.rpartition(": ")[0] for _, text in sorted(labels)]


def cell(page, column, row=0):
    return page.locator(f'.ag-row[row-index="{row}"] [col-id="{column}"]')


def test_the_first_address_has_the_answer_in_view(page, workspace):
    settings = ["dataset", "simulate.mechanism", "method", "method.test", "prior"]
    means = load_results("demo", workspace).groupby(settings, dropna=False).f1.mean()
    for row, mean in enumerate(sorted(means.dropna(), reverse=True)[:8]):
        expect(cell(page, "metrics.`Mean F1`", row)).to_have_text(f"{round(mean, 3):g}")
    for column in ("tags.`interval`", "tags.`chart`"):
        expect(cell(page, column)).to_be_in_viewport(ratio=0.9)
    expect(cell(page, "tags.`method_variant`")).to_be_in_viewport(ratio=0.5)
    expect(page.get_by_text("has the highest mean F1")).to_be_in_viewport()
    expect(page.get_by_text(f"{len(means)} matching runs")).to_be_visible()


def test_the_description_shows_its_doubts_and_links_and_can_be_closed(page):
    for part in (page.get_by_text("Read these results with care"), page.get_by_role("link", name="All trials")):
        expect(part).to_be_in_viewport(ratio=1)
    expect(cell(page, "metrics.`Mean F1`", 7)).to_be_in_viewport()
    page.locator('[data-component-id$="collapse_button"]').click()
    expect(page.get_by_role("link", name="All trials")).not_to_be_in_viewport()


def test_data_without_a_true_graph_are_ranked_and_charted_by_their_own_metric(page, workspace):
    results = load_results("demo", workspace).query("dataset == 'diabetes'")
    means = results.groupby(["method", "method.test", "prior"], dropna=False).held_out_likelihood.mean()
    best_first = [f"{round(mean, 3):g}" for mean in sorted(means, reverse=True)]
    search(page, "diabetes", len(means))
    ranking = follow(page, "Ranking by held-out likelihood")
    for table in (page, ranking):
        for row, mean in enumerate(best_first):
            expect(cell(table, "metrics.`Mean held-out likelihood`", row)).to_have_text(mean)
    expect(ranking.locator(RUN_LINKS)).to_have_count(len(means))
    ranking.locator(RUN_LINKS).first.click()
    trials = follow(ranking, "Open its trials")
    expect(cell(trials, "metrics.`held_out_likelihood`")).to_have_text(re.compile(r"\d\.\d"))
    open_charts(trials)
    expect(trials.locator(BAR_LABELS)).to_have_text([re.compile("diabetes seed")] * 5)


def test_the_means_by_method_are_those_of_the_report(page, workspace):
    scores = build_leaderboards(read_sweep("demo", Workspace.from_folder(workspace)))[0].scores
    means = follow(page, "Mean F1 by method")
    for row, (name, estimate) in enumerate(scores.items()):
        group = means.locator(f'.ag-pinned-left-cols-container .ag-row[row-index="{row}"]')
        expect(group).to_contain_text(f"Group: {name}6")
        shown = cell(means, "metrics.`Mean F1`", row).inner_text().removesuffix(" (average)")
        assert float(shown) == pytest.approx(estimate.mean, abs=1e-3)
    open_charts(means)
    assert read_bar_names(means, len(scores)) == list(scores)


def test_summaries_are_grouped_by_variant_and_not_by_method(page):
    page.get_by_role("button", name="Group by").or_(page.get_by_role("combobox", name="Group by")).click()
    for name, count in {"method_variant": 1, "prior": 1, "method": 0}.items():
        expect(page.get_by_role("menuitemcheckbox", name=name, exact=True)).to_have_count(count)


def test_the_charts_show_named_bars_and_graphs_side_by_side(page):
    names = [page.locator(f'.ag-row[row-index="{row}"] a[href*="/runs/"]').inner_text() for row in range(20)]
    page = follow(page, "Charts and graphs")
    assert read_bar_names(page, len(names)) == names
    page.mouse.move(900, 600)
    page.mouse.wheel(0, 600)
    first, second = (page.locator('img[src^="blob:"]').nth(at) for at in (0, 1))
    expect(second).to_be_visible()
    assert first.bounding_box()["x"] < second.bounding_box()["x"]


def test_a_summary_opens_on_its_graph_whose_widths_are_explained(page):
    search(page, "linear alzheimers bundled calibrated", 1)
    page.locator(RUN_LINKS).click()
    picture = page.locator('img[src^="get-artifact"]')
    expect(picture).to_be_in_viewport(ratio=0.99)
    assert picture.evaluate("image => image.decode().then(() => image.width / image.naturalWidth)") > 0.7
    svg = picture.evaluate("image => fetch(image.src).then(response => response.text())")
    assert "Width shows probability" in svg
    assert re.search(r"<title>[^<]+: right, probability [01]\.\d\d</title>", svg)


def test_from_a_summary_to_its_trials_and_on_to_a_picture_and_the_iterations(page, workspace):
    search(page, AGENT, 1)
    page.locator(RUN_LINKS).click()
    trials = follow(page, "Open its trials")
    expect(trials.locator(RUN_LINKS)).to_have_text([re.compile(f"{AGENT} seed")] * 5)
    expect(cell(trials, "metrics.`f1`")).to_be_in_viewport()
    trials.locator(RUN_LINKS).first.click()
    expect(trials.get_by_role("tab", name="Artifacts")).to_be_visible()
    run_id = re.search(r"/runs/(\w+)", trials.url)[1]
    history = Tracking.from_folder(workspace).open_client().get_metric_history(run_id, "f1")
    first_f1 = next(point.value for point in history if point.step == 0)
    expect(follow(trials, "the graph beside the truth").get_by_alt_text("graph.svg").first).to_be_visible()
    frame = follow(trials, "step through its iterations").frame_locator("iframe")
    frame.get_by_label("0", exact=True).check()
    expect(frame.locator("img:visible")).to_have_attribute("alt", "Iteration 0")
    expect(frame.locator("th:visible").first).to_have_text("F1")
    expect(frame.locator("td:visible").first).to_have_text(f"{round(first_f1, 3):g}")


def test_a_summarys_name_finds_its_trials_and_filters_still_work(blank, addresses):
    page = visit(blank, addresses["demo"])
    expect(page.locator(RUN_LINKS).first).to_contain_text("seed")
    search(page, AGENT, 5)
    search(page, "linear ALZHEIMERS cma", 5)
    search(page, "params.method = 'cma' and params.seed = '0'", 7)
    search(page, 'nobody\'s "run"', 0)
    expect(page.get_by_text("Request error")).to_have_count(0)


def test_every_way_back_from_a_run_keeps_the_ranking_and_the_search(page):
    search(page, "calibrated alzheimers", 4)
    crumbs = page.locator("[class*=breadcrumb]").get_by_role("link")
    for go_back in (crumbs.last.click, crumbs.first.click, page.go_back):
        page.locator(RUN_LINKS).first.click()
        expect(page.get_by_role("tab", name="Artifacts")).to_be_visible()
        go_back()
        assert_shows_search(page, "calibrated alzheimers", 4)
    page.reload()
    assert_shows_search(page, "calibrated alzheimers", 4)

    # A browser that has not seen the table gets the ranking.
    page.locator(RUN_LINKS).first.click()
    expect(page.get_by_role("tab", name="Artifacts")).to_be_visible()
    page.evaluate("sessionStorage.clear()")
    crumbs.last.click()
    expect(page.get_by_role("button", name="Ranking")).to_be_visible()
    expect(page.get_by_text("56 matching runs")).to_be_visible()
    expect(cell(page, "metrics.`Mean F1`")).to_have_text("1")


def assert_shows_search(page, text, count):
    expect(page.get_by_test_id("search-box")).to_have_value(text)
    expect(page.locator(RUN_LINKS)).to_have_count(count)
    expect(cell(page, "tags.`interval`")).to_be_visible()


def test_the_ranking_says_that_trials_failed_and_leads_to_the_cause(blank, addresses):
    page = visit(blank, addresses["failing/summary"])
    expect(cell(page, "tags.`outcomes`", 0)).to_have_text(f"1 ok, 1 failed: {FAILURE}")
    expect(cell(page, "tags.`outcomes`", 1)).to_have_text(f"2 failed: {FAILURE}")
    expect(page.get_by_text(f"The commonest cause is: {FAILURE}")).to_be_in_viewport()
    failed = follow(page, "3 trials")
    expect(failed.locator('.ag-row [col-id="tags.`error`"]')).to_have_text([FAILURE] * 3)
    failed.locator(RUN_LINKS).first.click()
    expect(failed.get_by_text(f"This trial did not succeed. {FAILURE}")).to_be_in_viewport()
    expect(follow(failed, "the whole error").get_by_text("Traceback")).to_be_visible()


def test_a_trial_leads_to_the_traces_of_its_prior(blank, addresses):
    page = visit(blank, addresses["asking"])
    search(page, "prior_only pairwise", 1)
    page.locator(RUN_LINKS).click()
    priors = follow(page, "The run of its prior")
    expect(priors.locator(RUN_LINKS)).to_have_text([re.compile("pairwise")])
    expect(cell(priors, "metrics.`llm_calls`")).to_have_text("20")
    priors.locator(RUN_LINKS).click()
    traces = follow(priors, "as traces")
    traces.get_by_text("exchanges 1 to 20").first.click()
    traces.get_by_text("3. Pollution and Cancer").first.click()
    expect(traces.get_by_text("Assistant", exact=True).first).to_be_visible()


def test_a_search_opens_ranked_and_leads_to_its_tuned_spec(blank, addresses, workspace):
    runs = {run.info.run_name: run.data.metrics for run in mlflow_runs(workspace, "search/tuning")}
    best_first = sorted((name for name in runs if "height" in runs[name]), key=lambda name: -runs[name]["height"])
    page = visit(blank, addresses["search/tuning"])
    expect(page.get_by_text(f"'{best_first[0]}' has the highest mean height")).to_be_in_viewport()
    for row, name in enumerate(best_first):
        expect(page.locator(f'.ag-row[row-index="{row}"] a[href*="/runs/"]')).to_have_text(name)
    expect(cell(page, "params.`method.x`")).to_be_in_viewport()
    studies = follow(page, "Each study's own run")
    expect(studies.locator(RUN_LINKS)).to_have_count(1)
    studies.locator(RUN_LINKS).click()
    expect(follow(studies, "tuned.yaml").get_by_text("datasets")).to_be_visible()


def test_a_graph_that_is_drawn_on_demand_opens(blank, addresses, workspace):
    assert all(run.info.artifact_uri.startswith(DRAWING_PREFIX) for run in mlflow_runs(workspace, "failing"))
    page = visit(blank, addresses["failing"])
    search(page, "flaky seed 0", 1)
    page.locator(RUN_LINKS).click()
    picture = follow(page, "the graph beside the truth").get_by_alt_text("graph.svg").first
    expect(picture).to_be_visible()
    assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 100


def test_the_ranking_follows_a_running_sweep(blank, addresses, workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(copier, "_MIN_REFRESH_PAUSE_SECONDS", 0.1)
    method = {"method": SCRIPTED, "act": "wait", "on_seed": 1, "seconds": 0.6, "log": str(tmp_path / "log")}
    tracking = Tracking.from_folder(workspace)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_sweep, spec(method, name="live", seeds=2), workspace, progress=False)
        try:
            wait_until(lambda: tracking.read_experiment_ids().get("live") in tracking.find_ranked_experiments(), 60)
            summary_id = tracking.read_experiment_ids()["live/summary"]
            server = addresses["demo"].partition("#")[0]
            page = visit(blank, format_runs_url(server, summary_id, viewStateShareKey=RANKING_VIEW))
            expect(page.get_by_text("1 of 2 trials have ended")).to_be_in_viewport()
            expect(cell(page, "tags.`outcomes`")).to_have_text("1 ok, 1 pending")
        finally:
            (tmp_path / "log.go").touch()
        running.result()
    # MLflow asks for the runs again every half minute, which a change of the search need not wait for.
    search(page, "cancer", 1)
    expect(cell(page, "tags.`outcomes`")).to_have_text("2 ok")
    page.reload()
    expect(page.get_by_text("The sweep has 2 trials")).to_be_visible()
    expect(page.get_by_text("not finished")).to_have_count(0)


def test_compare_has_the_headline_metric_first(page):
    for at in (1, 2):
        page.locator(".ag-row .ag-checkbox-input").nth(at).check()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("link", name="Mean F1")).to_be_visible()
    assert "Metrics\nShow diff only\nMean F1\n" in page.inner_text("body")


def test_the_report_works_inside_mlflow(page, addresses):
    page.goto(addresses["demo/report"])
    expect(page.locator(RUN_LINKS)).to_have_count(1)
    page.locator(RUN_LINKS).click()
    frame = follow(page, "Open the report").frame_locator("iframe")
    tables = frame.locator("[id^=table-scores] .scrolls")
    expect(tables.first).to_be_visible()
    assert not any(tables.evaluate_all("all => all.map(each => each.scrollWidth > each.clientWidth)"))
    frame.locator("nav").get_by_text("Graphs", exact=True).click()
    expect(frame.get_by_role("heading", name="Graphs", exact=True)).to_be_in_viewport()

"""The ways through MLflow and the report, in Chromium, on the demo's workspace."""

import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from sweeps import load_results
from tests.processes import PROGRAM, Started, free_port, wait_until

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="no Chromium is on the PATH")]
RUN_LINKS = '.ag-row a[href*="/runs/"]'
AGENT = "cma bundled · covid_respiratory linear"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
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
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, addresses):
    """A browser that has never seen MLflow, at the first address. It can reach nothing but that server."""
    first = next(iter(addresses.values()))
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.route(re.compile(rf"^(?!{re.escape(first.partition('#')[0])})http"), lambda route: route.abort())
        opened = context.new_page()
        opened.goto(first)
        expect(opened.locator('.ag-header-cell[col-id="tags.`interval`"]')).to_be_visible()
        yield opened


def follow(page, name):
    """A link in a description, which opens a tab."""
    with page.context.expect_page() as opened:
        page.get_by_role("link", name=name).click()
    return opened.value


def search(page, text, count):
    page.get_by_test_id("search-box").fill(text)
    page.get_by_test_id("search-box").press("Enter")
    expect(page.locator(RUN_LINKS)).to_have_count(count)


def cell(page, column, row=0):
    return page.locator(f'.ag-row[row-index="{row}"] [col-id="{column}"]')


def test_the_first_address_has_the_answer_in_view(page, workspace):
    settings = ["dataset", "simulate.mechanism", "method", "method.test", "prior"]
    means = load_results("demo", workspace).groupby(settings, dropna=False).f1.mean()
    for row, mean in enumerate(sorted(means.dropna(), reverse=True)[:8]):
        expect(cell(page, "metrics.`Mean F1`", row)).to_have_text(f"{round(mean, 3):g}")
    for column in ("tags.`interval`", "tags.`chart`", "params.`method`", "params.`dataset`", "params.`prior`"):
        expect(cell(page, column)).to_be_in_viewport(ratio=0.9)
    expect(page.get_by_text("has the highest mean F1")).to_be_in_viewport()
    expect(page.get_by_text(f"{len(means)} matching runs")).to_be_visible()


def test_grouped_by_method_every_method_is_there_with_its_true_mean(page, workspace):
    page.get_by_role("button", name="Group by").or_(page.get_by_role("combobox", name="Group by")).click()
    page.get_by_role("menuitemcheckbox", name="method", exact=True).click()
    page.keyboard.press("Escape")
    for method, mean in load_results("demo", workspace).groupby("method").f1.mean().items():
        row = page.locator(".ag-pinned-left-cols-container .ag-row").filter(has_text=re.compile(rf": {method}\d"))
        shown = cell(page, "metrics.`Mean F1`", row.get_attribute("row-index")).inner_text()
        assert float(re.match(r"[\d.]+", shown)[0]) == pytest.approx(mean, abs=1e-3)


def test_the_charts_show_the_ranking_and_graphs_side_by_side(page):
    page.goto(page.get_by_role("link", name="charts and graphs").evaluate("link => link.href"))
    expect(page.locator(".plotly .point").first).to_be_visible()
    page.mouse.move(900, 600)
    page.mouse.wheel(0, 600)
    first, second = (page.locator('img[src^="blob:"]').nth(at) for at in (0, 1))
    expect(second).to_be_visible()
    assert first.bounding_box()["x"] < second.bounding_box()["x"]


def test_from_a_summary_to_its_trials_and_on_to_a_picture_and_the_iterations(page):
    search(page, AGENT, 1)
    page.locator(RUN_LINKS).click()
    trials = follow(page, "Open its trials")
    expect(trials.locator(RUN_LINKS)).to_have_text([re.compile(f"{AGENT} seed")] * 5)
    expect(cell(trials, "metrics.`f1`")).to_be_in_viewport()
    trials.locator(RUN_LINKS).first.click()
    expect(follow(trials, "the graph beside the truth").get_by_alt_text("graph.svg").first).to_be_visible()
    frame = follow(trials, "step through its iterations").frame_locator("iframe")
    frame.get_by_label("0", exact=True).check()
    expect(frame.locator("img:visible")).to_have_attribute("alt", "Iteration 0")


def test_a_summarys_name_finds_its_trials_and_filters_still_work(page, addresses):
    page.goto(addresses["demo"])
    expect(page.locator(RUN_LINKS).first).to_contain_text("seed")
    search(page, AGENT, 5)
    search(page, "params.method = 'cma' and params.seed = '0'", 7)
    search(page, 'nobody\'s "run"', 0)
    expect(page.get_by_text("Request error")).to_have_count(0)


def test_the_breadcrumb_leads_back_to_the_runs(page):
    page.locator(RUN_LINKS).first.click()
    expect(page.get_by_role("tab", name="Artifacts")).to_be_visible()
    page.locator("[class*=breadcrumb]").get_by_role("link", name="demo/summary").click()
    expect(page.locator(RUN_LINKS).first).to_be_visible()


def test_compare_has_the_headline_metric_first(page):
    for at in (1, 2):
        page.locator(".ag-row .ag-checkbox-input").nth(at).check()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("link", name="Mean F1")).to_be_visible()
    assert "Metrics\nShow diff only\nMean F1\n" in page.inner_text("body")


def assert_no_score_is_cut(frame):
    tables = frame.locator("[id^=table-scores] .scrolls")
    expect(tables.first).to_be_visible()
    assert not any(tables.evaluate_all("all => all.map(each => each.scrollWidth > each.clientWidth)"))


def test_the_report_opens_on_the_answer_and_fits_a_narrow_window(page, workspace):
    page.goto((workspace / "reports/demo/report.html").as_uri())
    for part in (page.get_by_text("without the prior, and").first, page.locator(".warning").first):
        expect(part).to_be_in_viewport(ratio=1)
    expect(page.locator("#figure-headline img")).to_be_in_viewport(ratio=0.99)
    page.set_viewport_size({"width": 800, "height": 800})
    assert_no_score_is_cut(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 800
    page.locator("nav").get_by_text("Graphs").click()
    expect(page.get_by_role("heading", name="Graphs")).to_be_in_viewport()


def test_the_report_works_inside_mlflow(page, addresses):
    page.goto(addresses["demo/report"])
    expect(page.locator(RUN_LINKS)).to_have_count(1)
    page.locator(RUN_LINKS).click()
    frame = follow(page, "Open the report").frame_locator("iframe")
    assert_no_score_is_cut(frame)
    frame.locator("nav").get_by_text("Graphs").click()
    expect(frame.get_by_role("heading", name="Graphs")).to_be_in_viewport()

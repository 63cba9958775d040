"""The report in Chromium: alone, and in a frame like MLflow's. The sweep is made up, with the demo's traits."""

import base64
import re
import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from causal_tasks import Graph
from dashboards.report.assembly import build_sweep_report
from dashboards.report.formats.page import format_page
from dashboards.statistics.sweep_view import Sweep
from tests.reports import trials

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="no Chromium is on the PATH")]
NODES = ["age", "ventricular volume", "log triglycerides", "blood pressure", "progression"]
TRUTH = Graph(NODES, pairwise(NODES))
LONG_NAME = "my_own_methods:A_METHOD_WITH_A_LONG_NAME"
METHODS = [(name, "") for name in ("pc", "ges", "boss", "calibrated", LONG_NAME)]
METHODS += [(name, "bundled") for name in ("prior_only", "pc_prior", "calibrated", "cma")]
SIMULATED = ["covid_respiratory linear", "sweden_transport_with_a_long_name mlp"]
# Playwright answers for this address itself, so no server is needed.
HOST = "http://127.0.0.1/"
FRAME_LIKE_MLFLOWS = """text => {
    const frame = Object.assign(document.createElement("iframe"), {sandbox: "allow-scripts", width: 760, height: 600});
    frame.src = URL.createObjectURL(new Blob([text], {type: "text/html"}));
    document.body.append(frame);
}"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    rng = np.random.default_rng(0)
    records = []
    for rank, (method, prior) in enumerate(METHODS):
        scores = np.minimum(0.2 + rank / 10 + rng.uniform(0, 0.1, size=(3, 3)), 1)
        for data, f1s in zip(SIMULATED, scores, strict=False):
            records += trials(method, f1s, prior, data, TRUTH, prior_f1=[0.5] * 3)
        if method in ("pc", "calibrated"):
            real = {"simulate.rows": None, "table.held_out": 0.25}
            for record in trials(method, scores[2], prior, "diabetes", TRUTH, settings=real):
                likelihood = record.outcome.metrics["f1"]
                record.outcome.metrics.clear()
                record.outcome.metrics["held_out_likelihood"] = likelihood
                records.append(record)
    sweep = Sweep("made-up", records, truth=lambda key: None if "diabetes" in key else TRUTH)
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_text(format_page(build_sweep_report(sweep, pd.DataFrame())), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, report):
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        opened = context.new_page()
        opened.goto(report.as_uri())
        yield opened


@pytest.fixture
def narrow_page(page):
    page.set_viewport_size({"width": 800, "height": 800})
    page.locator("details").evaluate_all("all => all.forEach(fold => fold.open = true)")
    return page


def test_the_report_opens_on_the_answer(page):
    for part in (page.get_by_text("without the prior, and").first, page.locator(".warning").first):
        expect(part).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("link", name="See the best graph")).to_be_in_viewport(ratio=1)
    expect(page.locator("#figure-headline img")).to_be_in_viewport()


def test_the_opening_leads_to_the_real_tables_best_graph(page):
    page.get_by_text("See the best graph for the real data set 'diabetes'.").click()
    figure = page.locator("#figure-best-graph-1")
    expect(figure.locator("img")).to_be_in_viewport(ratio=0.99)
    expect(figure).to_contain_text("the best graph, from the method 'calibrated bundled' on the data set 'diabetes'")
    expect(page.locator("#section-graphs details[open] summary")).to_have_text("On the data set 'diabetes'")


def test_a_contents_link_changes_the_address_and_back_returns(page):
    link = page.locator("nav").get_by_text("Graphs", exact=True)
    heading = page.get_by_role("heading", name="Graphs", exact=True)
    link.scroll_into_view_if_needed()
    page.evaluate("addEventListener('scrollend', () => document.body.dataset.restsAt = location.hash)")
    link.click()
    expect(page.locator("body")).to_have_attribute("data-rests-at", "#section-graphs")
    expect(heading).to_be_in_viewport()
    address = page.url
    assert address.endswith("#section-graphs")
    page.go_back()
    expect(link).to_be_in_viewport()
    page.goto("about:blank")
    page.goto(address)
    expect(heading).to_be_in_viewport()


def test_links_work_in_a_sandboxed_frame_from_a_blob(page, report):
    page.route(f"{HOST}**", lambda route: route.fulfill(body="<body>", content_type="text/html"))
    page.goto(HOST)
    page.evaluate(FRAME_LIKE_MLFLOWS, report.read_text(encoding="utf-8"))
    frame = page.frame_locator("iframe")
    frame.get_by_text("See the best graph").click()
    expect(frame.locator("#figure-best-graph-1 img")).to_be_in_viewport()
    frame.locator("nav").get_by_text("Graphs", exact=True).click()
    expect(frame.get_by_role("heading", name="Graphs", exact=True)).to_be_in_viewport()


def test_a_narrow_window_cuts_nothing_and_omits_no_method(narrow_page):
    is_cut = "box => box.scrollWidth > box.clientWidth"
    cut = f"all => all.filter({is_cut}).map(box => box.closest('figure').id)"
    assert narrow_page.locator(".scrolls").evaluate_all(cut) == []
    assert narrow_page.evaluate("document.documentElement.scrollWidth") <= 800
    titles = set(narrow_page.locator("#table-ranking-1 th").all_inner_texts())
    assert titles == {"data set", *(f"{method} {prior}".strip() for method, prior in METHODS)}


def test_a_narrow_window_keeps_the_text_of_figures_readable(narrow_page):
    describe = "all => all.map(image => [image.closest('figure').id, image.src, image.width])"
    smallest = {}
    for name, source, width in narrow_page.locator("img").evaluate_all(describe):
        svg = base64.b64decode(source.partition(",")[2]).decode()
        scale = width / float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1])
        smallest[name] = scale * min(map(float, re.findall(r"font-size: ([\d.]+)px", svg)))
    matrices = [size for name, size in smallest.items() if "frequencies" in name]
    assert min(matrices) > 10
    assert min(smallest.values()) > 8.9

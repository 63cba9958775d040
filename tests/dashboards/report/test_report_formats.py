"""Awkward names stay text in every format."""

import csv
import html
import io
import re
import shutil
import subprocess
from itertools import pairwise

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from pypdf import PdfReader

from causal_tasks import Graph, InputError
from dashboards.report.assembly import build_sweep_report
from dashboards.report.formats.folder import render_report_files, write_folder
from dashboards.report.formats.latex import escape_latex
from tests.reports import AWKWARD, sweep_of, trials, words_in


def made():
    graph = Graph(AWKWARD, pairwise(AWKWARD))
    groups = [trials("pc_prior", [0.5, 0.6, None], name, "=data", graph, prior_f1=[0.1, 0.3, 0]) for name in AWKWARD]
    sweep = sweep_of(*groups, truth=graph, name=AWKWARD[0], spec_text="```\n</pre>\\end{document}")
    return render_report_files(build_sweep_report(sweep, pd.DataFrame()))


@pytest.fixture(scope="module")
def files():
    return made()


def cells_of(page):
    return {html.unescape(text) for text in re.findall(r"<td[^>]*>([^<]*)</td>", page)}


def test_the_page_has_names_as_text_and_asks_for_nothing(files):
    page = files["report.html"].decode()
    assert {"<i>broke</i>", *(f"pc_prior {name}" for name in AWKWARD)} <= cells_of(page)
    assert not re.search("<(b|i|script)>", page)
    assert {address[:5] for address in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:", "#sect"}


def test_markdown_renders_to_the_same_text(files):
    page = MarkdownIt("commonmark").enable("table").render(files["report.md"].decode())
    assert {"<i>broke</i>", *(f"pc_prior {name}" for name in AWKWARD)} <= cells_of(page)
    assert not re.search("<(b|i|a)[ >]", page)
    assert set(re.findall(r'src="([^"]*)', page)) == {name for name in files if name.endswith(".svg")}


def test_no_cell_of_a_csv_is_a_formula(files):
    texts = [content.decode() for name, content in files.items() if name.endswith(".csv")]
    cells = {cell for text in texts for row in csv.reader(io.StringIO(text)) for cell in row}
    assert {"'=1+1", "'=data", "β-amyloid"} <= cells
    assert not [cell for cell in cells if cell.startswith("=")]


def test_figures_have_names_as_text_and_no_bitmap(files):
    assert set(AWKWARD) <= set(words_in(files["figures/data-1-frequencies-1.svg"]))
    assert not any(b"<image" in content for name, content in files.items() if name.endswith(".svg"))


def test_latex_escapes():
    assert escape_latex("a_b & 5% <β>") == r"a\_b \& 5\% \textless{}\ensuremath{\beta}\textgreater{}"
    assert escape_latex("\\input{x}") == r"\textbackslash{}input\{x\}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles(files, tmp_path):
    write_folder(files, tmp_path)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "report.tex"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert finished.returncode == 0, finished.stdout[-1000:]
    text = PdfReader(tmp_path / "report.pdf").pages[0].extract_text().replace(" ", "")
    assert all(f"pc_prior{name}".replace(" ", "") in text for name in AWKWARD)


def test_the_same_results_give_the_same_bytes(files):
    assert made() == files


def test_only_an_earlier_reports_files_are_replaced_or_removed(tmp_path):
    write_folder({"report.html": b"1", "figures/old.svg": b"1"}, tmp_path)
    (tmp_path / "spec.yaml").write_text("mine")
    with pytest.raises(InputError, match="not from an earlier report"):
        write_folder({"report.html": b"2", "spec.yaml": b"2"}, tmp_path)
    assert (tmp_path / "report.html").read_text() == "1"
    write_folder({"report.html": b"3"}, tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.rglob("[a-z]*.*")} == {
        "report.html": "3",
        "spec.yaml": "mine",
    }

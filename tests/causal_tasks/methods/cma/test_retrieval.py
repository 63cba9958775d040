import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from causal_tasks import InputError, discover
from causal_tasks.io.documents import read_passages
from tests.scripted_llm import agent_script

FINDING = "Sex raises tau, through an enzyme on the X chromosome."


def write_pdf(path, text):
    figure = Figure()
    figure.text(0.1, 0.5, text)
    figure.savefig(path)


@pytest.fixture
def library(tmp_path):
    (folder := tmp_path / "library" / "deep").mkdir(parents=True)
    write_pdf(folder / "study.PDF", FINDING.replace("chromo", "chromo-\n"))
    (folder.parent / "age.md").write_bytes("# Notes\r\n\r\nAmyloid builds up with age, naïvely put.".encode("utf-16"))
    (folder.parent / "wine.txt").write_text("Grapes ripen late.")
    (folder.parent / "copy.txt").write_text("Grapes  ripen\nlate.")
    (folder.parent / ".hidden.txt").write_text("Secret.")
    (folder.parent / "table.csv").write_text("a,b")
    return folder.parent


def test_text_markdown_and_pdf_become_passages(library):
    assert read_passages(library) == (
        ("age.md", "part 1", "# Notes Amyloid builds up with age, naïvely put."),
        ("copy.txt", "part 1", "Grapes ripen late."),
        ("deep/study.PDF", "page 1", FINDING),
    )


def test_long_texts_are_cut_between_sentences_and_lose_nothing(tmp_path):
    text = " ".join(f"Sentence number {number} ends here." for number in range(300))
    (tmp_path / "long.txt").write_text(f"{text}\n\n{'字' * 900}", "utf-8")
    passages = [passage.text for passage in read_passages(tmp_path)]
    assert max(map(len, passages)) <= 800
    assert all(passage.endswith("here.") for passage in passages[:-2])
    assert "".join(passages).replace(" ", "") == text.replace(" ", "") + "字" * 900


def test_a_library_that_cannot_be_read_is_named(tmp_path):
    for prepare, message in (
        (lambda: None, "has no text in files"),
        (lambda: write_pdf(tmp_path / "x.pdf", ""), "x.pdf has no text; it may be a scan"),
        (lambda: (tmp_path / "x.pdf").write_text("not a PDF"), "Cannot read the PDF"),
    ):
        prepare()
        with pytest.raises(InputError, match=message):
            read_passages(tmp_path)


@pytest.fixture
def run(server, library, tmp_path):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=["sex", "tau", "age", "amyloid"])

    def shares(a, b, prompt):
        return [90 * ("X chromosome" in prompt and pair == ("sex", "tau")) for pair in ((a, b), (b, a))]

    server.answer = lambda seen: agent_script(shares=shares)(seen.prompt)
    settings = {"llm": server.llm(), "workspace": tmp_path, "global_phase": False, "fit": "none", "decide": "threshold"}

    def with_embedder(embedder):
        retrieval = embedder and {"folder": library, "embedder": embedder, "passages": 1}
        return discover(data, "cma", retrieval=retrieval, **settings)

    return with_embedder


def test_the_nearest_passage_reaches_its_pairs_prompts_and_is_embedded_once(run, server, library):
    assert not run(None).graph.edges
    result = run(server.llm())
    assert result.graph.arrows == [("sex", "tau")]
    for pair, source in ((("sex", "tau"), "deep/study.PDF, page 1"), (("age", "amyloid"), "age.md, part 1")):
        prompts = [e["prompt"] for e in result.transcript if all(f'- "{name}"' in e["prompt"] for name in pair)]
        assert [source in prompt for prompt in prompts] == [True] * 4
    assert result.metrics["embedding_tokens"] == 7 * len(server.embedded) == 28
    (library / "new.txt").write_text("Something else.")
    run(server.llm())
    assert [seen.body["input"] for seen in server.embedded[4:]] == [["Something else."]]


def test_a_local_embedder_without_its_extra_says_how_to_install_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r"pip install '.\[embeddings\]'"):
        run("local/some-model")


def test_a_real_local_embedder(run):
    pytest.importorskip("sentence_transformers", reason="the extra `embeddings` is not installed")
    assert run("local/sentence-transformers/all-MiniLM-L6-v2").graph.arrows == [("sex", "tau")]

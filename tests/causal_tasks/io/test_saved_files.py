"""Files as other programs save them: indexed, compressed, in a code page, or in a tool's own dialect."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import causal_tasks
from causal_tasks import InputError, read_graph, read_table
from causal_tasks.graphs import files
from causal_tasks.priors.conversion import convert_to_prior
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.examples import graph
from tests.specs import spec

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)).round(3), columns=["a", "b"])


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_parquet_files_named_index_is_a_column(cli):
    dated = FRAME.set_axis(pd.date_range("2020-01-01", periods=60, name="date"))
    dated.to_parquet("dated.parquet")
    dated.assign(site="x").set_index("site", append=True).to_parquet("panel.parquet")
    dated.reset_index().set_index("date", drop=False).to_parquet("both.parquet")
    FRAME.iloc[::2].to_parquet("plain.parquet")
    found = [list(read_table(f"{name}.parquet")) for name in ("dated", "panel", "both", "plain")]
    assert found == [["date", "a", "b"], ["date", "site", "a", "b"], ["date", "a", "b"], ["a", "b"]]
    assert cli("discover", "dated.parquet", "--time", "date", "--method", "granger")[0] == 0
    assert causal_tasks.discover(dated, "granger", time="date").graph.nodes == ("a", "b")


def test_compressed_files_read_as_plain_ones():
    graph("a-->b").save("net.bif")
    FRAME.to_csv("t.csv.gz", index=False)
    Path("net.bif.gz").write_bytes(gzip.compress(Path("net.bif").read_bytes()))
    assert files.read_graph_file(Path("net.bif.gz")) == files.read_graph_file(Path("net.bif"))
    assert convert_to_prior("net.bif.gz") == convert_to_prior("net.bif")
    pd.testing.assert_frame_equal(read_table("t.csv.gz"), FRAME)
    Path("net.bif.gz").write_bytes(Path("net.bif.gz").read_bytes()[:-20])
    with pytest.raises(InputError, match="Cannot unpack"):
        read_graph("net.bif.gz")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("windows-1250", ["věk", "příjem"]), ("mac-roman", ["Größe", "âge"]), ("shift_jis", ["年齢", "体重"])],
)
def test_an_encoding_applies_to_a_table_and_its_files_but_not_to_unicode(cli, encoding, names):
    FRAME.set_axis(names, axis=1).to_csv("t.csv", index=False, encoding=encoding)
    Path("g.csv").write_text(f"cause,effect\n{','.join(names)}\n", encoding=encoding)
    Path("unicode.csv").write_text(Path("g.csv").read_text(encoding), encoding="utf-8")
    assert list(read_table("t.csv", encoding=encoding)) == names
    assert read_graph("g.csv", encoding=encoding) == read_graph("unicode.csv", encoding=encoding)
    status, out, _ = cli("discover", "t.csv", "--method", "prior_only", "--prior", "g.csv", "--encoding", encoding)
    assert (status, ",".join(names) in out) == (0, True)
    entry = {"table": "t.csv", "graph": "g.csv"}
    assert cli("init", "t.csv", "--graph", "g.csv", "--prior", "g.csv", "--encoding", encoding)[0] == 0
    for document in (spec(datasets=[entry | {"encoding": encoding}]), "t.yaml"):
        assert make_plan(load_spec(document)).trials[0].data.graph.arrows == [tuple(names)]


def test_a_code_page_that_was_not_named_is_told_and_an_unknown_one_refused(cli):
    FRAME.set_axis(["věk", "b"], axis=1).to_csv("t.csv", index=False, encoding="cp1250")
    assert "read as Windows-1252, as in 'vìk" in cli("discover", "t.csv")[2]
    for name in ("nonsense", "base64"):
        assert f"Unknown `encoding` {name!r}" in cli("discover", "t.csv", "--encoding", name)[2]


def test_tetrads_comma_form_keeps_names_with_spaces_whole():
    Path("k.txt").write_text(
        '/knowledge comma\naddtemporal\n\n0*  blood pressure, age\n1  heart rate, "dose, daily"\n\n'
        "tierstructure by visit\n\n0  heart rate\n1  other\n\n"
        "forbiddirect\nother, age\n\nrequiredirect\nblood pressure, heart rate\n"
    )
    found = {(belief.cause, belief.effect): belief.constraint for belief in convert_to_prior("k.txt").beliefs}
    late, early = ("heart rate", "dose, daily"), ("blood pressure", "age")
    forbidden = [*((a, b) for a in late for b in early), early, early[::-1], ("other", "age"), ("other", "heart rate")]
    assert found == dict.fromkeys(forbidden, "forbidden") | {("blood pressure", "heart rate"): "required"}


@pytest.mark.parametrize(
    ("text", "edges", "latent"),
    [
        ('dag { a [label="mmol/l"] b [label="u, latent ]"] a -> b }', "a-->b", ()),
        ('dag { a -> b [pos="1,2",label=l] u [unobserved; pos="-1,2"] u -> a }', "a-->b u-->a", ("u",)),
        ('strict dag "my model" { bb="0,0,1,1" a -> b }', "a-->b", ()),
        ("dag G { a -> { b -> { c d } } }", "a-->b a-->c a-->d b-->c b-->d", ()),
        ("pdag{a--b;{c<-a}}", "a---b a-->c", ()),
    ],
)
@pytest.mark.parametrize("name", ["g.dagitty", "g.txt"])
def test_dagittys_labels_names_and_nested_groups(name, text, edges, latent):
    Path(name).write_text(text)
    found = files.read_graph_file(Path(name))
    assert (found.graph, found.latent) == (graph(edges), latent)

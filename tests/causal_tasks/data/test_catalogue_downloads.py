"""Downloading, checking and caching, on a small file that stands in for a published one."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from causal_tasks import InputError, load_table, read_graph, simulate
from causal_tasks.data.catalogue.cache import fetch, is_cached
from causal_tasks.data.catalogue.entries import list_entries
from tests.file_server import FileServer

PATH = "someone/cars/0123/some tables/cars.csv"
CONTENT = b"Displacement,Mpg,Horsepower,Weight,Acceleration\n" + b"".join(
    f"{row % 7}.5,{row % 5},{row % 11},{row % 3},{row % 13}\n".encode() for row in range(40)
)


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """The catalogue's `auto_mpg` is a file of ours, on a server of ours, and the cache is empty."""
    entry = list_entries()["auto_mpg"].model_copy(update={"files": {PATH: hashlib.sha256(CONTENT).hexdigest()}})
    monkeypatch.setitem(list_entries(), "auto_mpg", entry)
    published = tmp_path / "site" / PATH
    published.parent.mkdir(parents=True)
    published.write_bytes(CONTENT)
    with FileServer(tmp_path / "site") as server:
        server.offline_url = os.environ["CAUSAL_SWEEPS_MIRROR"]
        monkeypatch.setenv("CAUSAL_SWEEPS_MIRROR", server.url)
        monkeypatch.setenv("CAUSAL_SWEEPS_CACHE", str(tmp_path / "cache"))
        yield server


def test_the_first_use_downloads_and_gives_credit_and_the_second_does_neither(publisher, capsys):
    assert not is_cached("auto_mpg")
    assert load_table("auto_mpg").frame.Mpg.tolist() == [row % 5 for row in range(40)]
    out, err = capsys.readouterr()
    assert out == ""
    assert "Quinlan" in err
    assert "Licence: not stated" in err
    assert load_table("auto_mpg").dataset.rows == 40
    assert capsys.readouterr() == ("", "")
    assert publisher.requests == ["/someone/cars/0123/some%20tables/cars.csv"]


@pytest.mark.parametrize(
    ("fault", "message"), [("cut", "request for cars.csv failed"), ("changed", "wrong checksum"), ("gone", "404")]
)
def test_a_bad_download_leaves_nothing_behind_and_the_next_one_succeeds(publisher, tmp_path, fault, message):
    published = tmp_path / "site" / PATH
    publisher.cuts = fault == "cut"
    if fault == "changed":
        published.write_bytes(CONTENT.replace(b"4", b"5"))
    if fault == "gone":
        published.unlink()
    with pytest.raises(InputError, match=message):
        fetch("auto_mpg")
    assert not [path for path in (tmp_path / "cache" / "published").rglob("*") if path.is_file()]
    assert not is_cached("auto_mpg")
    publisher.cuts = False
    published.write_bytes(CONTENT)
    assert len(load_table("auto_mpg").frame) == 40


def test_damaged_files_in_the_cache_are_made_again(publisher, tmp_path):
    converted = fetch("auto_mpg") / "data.csv"
    converted.write_bytes(CONTENT[:200])
    assert len(load_table("auto_mpg").frame) == 40
    assert len(publisher.requests) == 1
    converted.unlink()
    (tmp_path / "cache" / "published" / PATH).write_bytes(CONTENT[:200])
    assert len(load_table("auto_mpg").frame) == 40
    assert len(publisher.requests) == 2


def test_fetches_at_the_same_time_download_once(publisher):
    with ThreadPoolExecutor(6) as pool:
        contents = set(pool.map(lambda _: (fetch("auto_mpg") / "data.csv").read_bytes(), range(6)))
    assert contents == {CONTENT}
    assert len(publisher.requests) == 1


def test_the_advice_for_a_machine_without_a_network_works(publisher, tmp_path, monkeypatch, cli):
    monkeypatch.setenv("CAUSAL_SWEEPS_MIRROR", publisher.offline_url)
    status, out, err = cli("fetch", "auto_mpg")
    assert (status, out) == (2, "")
    assert "causal-sweeps fetch auto_mpg" in err
    assert "https://raw.githubusercontent.com/someone/cars/0123/some%20tables/cars.csv" in err
    target = tmp_path / "cache" / "published" / PATH
    assert f"to {target}" in err
    target.write_bytes(CONTENT)
    assert cli("fetch", "auto_mpg")[0] == 0


def test_a_copied_cache_serves_without_a_network(publisher, tmp_path, monkeypatch, cli):
    assert cli("fetch", "auto_mpg")[0] == 0
    monkeypatch.setenv("CAUSAL_SWEEPS_MIRROR", publisher.offline_url)
    monkeypatch.setenv("CAUSAL_SWEEPS_CACHE", str((tmp_path / "cache").rename(tmp_path / "copy")))
    assert len(load_table("auto_mpg").frame) == 40
    cached = {line.split()[0] for line in cli("list", "datasets")[1].splitlines() if " yes " in line}
    assert cached == {"auto_mpg", "diabetes"}


def test_a_cache_that_cannot_be_written_names_the_variable(publisher, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(InputError, match=r"Cannot write to the cache.*CAUSAL_SWEEPS_CACHE"):
        fetch("auto_mpg")


def test_graphs_and_wrong_names_ask_for_nothing(publisher, cli):
    assert len(read_graph("child_pneumonia").edges) == 171
    assert simulate("alarm", rows=50).shape == (50, 37)
    assert "Did you mean 'sachs'" in cli("fetch", "auto_mpg", "sacks")[2]
    assert "mechanism=network" in cli("discover", "alarm")[2]
    assert "tuebingen_pairs/p005" in cli("discover", "tuebingen_pairs")[2]
    assert "no published probability tables" in cli("simulate", "alzheimers", "--set", "mechanism=network")[2]
    assert publisher.requests == []

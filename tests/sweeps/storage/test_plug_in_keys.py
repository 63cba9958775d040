"""A plug-in's key follows its syntax, and trials that were stored under the hash of its bytes are still found."""

import hashlib
import sqlite3
from contextlib import closing

import pytest

from causal_tasks.plug_ins import loading
from causal_tasks.plug_ins.hashing import hash_modules
from causal_tasks.records import Outcome, TrialRecord
from sweeps.spec.document import load_spec
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import make_plan
from tests.specs import SMALL_DATA, spec, write_spec

CODE = '''
import causal_tasks
import keyed_helper

def find(dataset, prior, settings, context):
    """Ask kindly."""
    return f"{dataset!r:>{keyed_helper.WIDTH}} é", [1, 2.0, None], lambda *, key=True: key

def draw(graph, rows, rng):
    return {node: rng.normal(size=rows) for node in graph.nodes}

def count(result, truth, frame):
    return 1

METHOD = causal_tasks.Method(find, version=3)
'''
REFORMATTED = "# A note.\n\n" + CODE.replace("[1, 2.0, None]", "[\n 0x1,  # one\n 2.,\n (None),\n ]").replace(
    "\n", "\r\n"
)
OWN_DATA = {"graph": "cancer", "simulate": {"mechanism": "keyed:draw", "rows": 50}}
METHODS = [{"method": "keyed:METHOD"}, {"method": "keyed:METHOD", "label": "again"}, {"method": "pc", "test": "rcot"}]


def plan(folder, code=CODE, helper="WIDTH = 1"):
    (folder / "keyed.py").write_text(code, encoding="utf-8")
    (folder / "keyed_helper.py").write_text(helper)
    document = spec(*METHODS, datasets=[SMALL_DATA, OWN_DATA], metrics=["keyed:count"], fits=[{"graph": "truth"}])
    return make_plan(load_spec(write_spec(folder, document)))


def identify(planned):
    return [(trial.key, trial.requested_metrics) for trial in planned.trials]


def test_comments_and_formatting_change_no_key(tmp_path):
    first = identify(plan(tmp_path))
    assert identify(plan(tmp_path, REFORMATTED, "# The width.\nWIDTH=(1)\n")) == first
    assert identify(plan(tmp_path, helper="WIDTH = 2")) != first


def test_whatever_code_can_notice_changes_the_hash():
    edits = [
        ("kindly", "firmly"),
        ("2.0", "2"),
        ("[1,", "[True,"),
        ("None]", "0]"),
        ("!r", "!s"),
        ("*, ", ""),
        (" é", ""),
    ]
    texts = [
        CODE,
        *(CODE.replace(*edit) for edit in edits),
        "if a:\n b\n c",
        "if a:\n b\nc",
        "x[a:]",
        "x[:a]",
        "(",
        "((",
    ]
    assert len({hash_modules(text.encode(), {}) for text in texts}) == len(texts)


def test_the_hash_is_the_same_under_each_python():
    assert hash_modules(CODE.encode(), {})[:16] == "ad6ea7654780de7a"


def hash_bytes(main, imported):
    """Return the hash that ledgers up to format 10 have."""
    others = b"".join(f"\0{name}\0".encode() + source.content for name, source in sorted(imported.items()))
    return hashlib.sha256(main + others).hexdigest()


@pytest.mark.parametrize("is_edited", [False, True])
def test_stored_trials_are_found_if_the_plug_in_is_unchanged(tmp_path, monkeypatch, is_edited):
    workspace = Workspace.from_folder(tmp_path / "ws")
    with monkeypatch.context() as patch:
        patch.setattr(loading, "hash_modules", hash_bytes)
        earlier = plan(tmp_path).trials
    with workspace.lock_for_writing(), Ledger(workspace, write=True) as ledger:
        ledger.register("test", "", {}, earlier)
        ledger.commit(TrialRecord(trial.key, trial.labels, Outcome("failed", error=trial.key)) for trial in earlier)
    with closing(sqlite3.connect(workspace.folder / "ledger.db")) as database:
        database.execute("PRAGMA user_version = 10")

    trials = plan(tmp_path, helper="WIDTH = 2" if is_edited else "WIDTH = 1").trials
    kept_keys = {trial.key for trial in trials} & {trial.key for trial in earlier}
    assert (len(trials), len(kept_keys)) == (8, 2)
    with workspace.lock_for_writing(), Ledger(workspace, write=True) as ledger:
        if is_edited:
            assert ledger.read_statuses(trials).keys() == kept_keys
        else:
            assert [ledger.read_record(trial.key).outcome.error for trial in trials] == [old.key for old in earlier]
            assert [ledger.read_trial(trial.key).data.key for trial in trials] == [trial.data.key for trial in trials]

"""An author's study for tests of archives, and ways to look into an archive and to tamper with it."""

import hashlib
import json
import re
import shlex
import shutil
import subprocess
import zipfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

METHOD = """
from itertools import combinations
from pathlib import Path

from causal_tasks import Graph, Method, MethodParameters, Result
from study_tools.strength import measure


class Settings(MethodParameters):
    threshold: float = 0.3
    token: str = ""


def correlated(dataset, prior, settings, context):
    frame = dataset.to_frame()
    if settings.threshold > 1:
        raise ValueError(f"no use for {frame.head(3).to_csv()}")
    strength = measure(frame)
    edges = [(a, b, "---") for a, b in combinations(dataset.names, 2) if strength.loc[a, b] > settings.threshold]
    rows = frame.to_csv()
    return Result(Graph(dataset.names, edges), files={"rows.csv": rows.encode()}, notes=[rows[:200]])


def count_edges(result, truth, frame):
    return len(result.graph.edges)


CORRELATED = Method(correlated, Settings)
"""
HELPER = """
import json
from pathlib import Path


def measure(frame):
    return frame.corr().abs() * json.loads(Path(__file__).with_name("scale.json").read_text())
"""
SIMULATOR = """
def chain(graph, rows, rng):
    noise = rng.normal(size=(len(graph.nodes), rows))
    return dict(zip(graph.nodes, noise.cumsum(axis=0)))
"""
SPEC = """
# The author's own comment.
seeds: 2
datasets:
  - {{graph: chain.csv, simulate: {{rows: 60, mechanism: "study_simulator:chain"}}}}
  - {{table: data.csv, graph: {outside}/truth.csv}}
priors:
  known: {{source: file, path: ../outside/prior.csv, only: {{value: [chain, study]}}}}
methods:
  - {{method: "study_methods:CORRELATED", threshold: [0.3, 2]}}
  - {{method: pc_prior, prior: known}}
metrics: ["study_methods:count_edges"]
"""
# Only the private table has this value, in its first row.
PRIVATE_VALUE = "0.731946"


def make_table():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)).cumsum(axis=1).round(6), columns=list("abc"))
    frame.loc[0, "a"] = float(PRIVATE_VALUE)
    return frame


def write_study(author):
    """Write a study that has every kind of input, and return its folder."""
    study = author / "study"
    edges = "source,target\na,b\nb,c\n"
    files = {
        "study/sweep.yaml": SPEC.format(outside=author / "outside"),
        "study/study_methods.py": METHOD,
        "study/study_simulator.py": SIMULATOR,
        "study/study_tools/__init__.py": "",
        "study/study_tools/strength.py": HELPER,
        "study/study_tools/scale.json": "1.0",
        "study/study_tools/unused.csv": make_table().to_csv(),
        "study/chain.csv": edges,
        "study/data.csv": make_table().to_csv(index=False),
        "outside/truth.csv": edges,
        "outside/prior.csv": "cause,effect\na,b\n",
    }
    for name, text in files.items():
        (author / name).parent.mkdir(parents=True, exist_ok=True)
        (author / name).write_text(text)
    return study


def git(folder, *arguments):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


@contextmanager
def without_mlflow():
    """Copying to MLflow would take most of these tests' time."""

    class Tracker:
        note = ""

        def __getattr__(self, name):
            return lambda *_: None

        def __init__(self, name, tracking, workspace, ledger, *_):
            self.experiment_ids = {}
            self.add_tuning_run = partial(ledger.save_tuning_run, name)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sweeps.execution.runner.Tracker", Tracker)
        patch.setattr("sweeps.tuning.study.Tracker", Tracker)
        patch.setattr("sweeps.storage.reporting._copy_to_mlflow", lambda *_: None)
        yield


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def find_members(path, text):
    return [name for name, content in read_members(path).items() if str(text).encode() in content]


def tamper(path, target, name, change, covers_tracks=True):
    """Copy an archive with one member changed. A forger who covers their tracks corrects its hash too."""
    members = read_members(path)
    changed = change(members.get(name, b"").decode()).encode()
    assert changed != members.get(name)
    members[name] = changed
    if covers_tracks:
        manifest = json.loads(members["archive.json"])
        manifest["sha256"][name] = hashlib.sha256(changed).hexdigest()
        members["archive.json"] = json.dumps(manifest).encode()
    with zipfile.ZipFile(target, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return target


def follow_report(cli, report, elsewhere, monkeypatch, data=None):
    """Copy a report's folder, and run there the commands that it gives."""
    monkeypatch.chdir(shutil.copytree(report, elsewhere))
    section = Path("report.md").read_text().partition("How to repeat this sweep")[2]
    commands = re.findall(r"(?m)^\s*causal-sweeps (.*)$", section)
    assert commands
    for command in commands:
        words = [data if word == "DIR" else word for word in shlex.split(command)]
        status, _, err = cli(*words, *(["--cpus", 1] if words[0] == "run" else []))
        assert status in (0, 1), err
    return elsewhere / ".causal-sweeps"

"""This module reads and writes the published results of the preset `leaderboard`."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from causal_tasks.errors import InputError
from sweeps.spec.document import PRESETS_FOLDER
from sweeps.storage.leaderboard.rows import DataFacts, ScoreRows

PUBLISHED_FOLDER = PRESETS_FOLDER / "leaderboard-results"
_SCORES_FILE = "scores.csv"
_FACTS_FILE = "facts.json"
_FORMAT = 1


@dataclass(frozen=True)
class Published:
    """`Published` holds the scores that come with the project, and the versions that they were measured with.

    Attributes:
        rows: The scores.
        suites: The suite of each data set, by its key. Methods are ranked within each suite.
        methods: The built-in method behind each name in the column `method`.
        fingerprints: The fingerprint that each of those built-in methods had.
        scoring: The versions of the metrics.
        software: The versions of Python and of the libraries.
    """

    rows: ScoreRows
    suites: Mapping[str, str]
    methods: Mapping[str, str]
    fingerprints: Mapping[str, str]
    scoring: str
    software: Mapping[str, str]


def read_published(folder: Path | None = None) -> Published:
    """Return the published results in a folder, which by default holds those that come with the project.

    Raises:
        InputError: If they have another format.
    """
    folder = folder or PUBLISHED_FOLDER
    facts = json.loads((folder / _FACTS_FILE).read_text(encoding="utf-8"))
    if facts.pop("format") != _FORMAT:
        raise InputError(f"The leaderboard's results in {folder} are from another release. Install this one again.")
    frame = pd.read_csv(folder / _SCORES_FILE, dtype={"data": str, "seed": "Int64"}, encoding="utf-8")
    datasets = {key: DataFacts(**fields) for key, fields in facts.pop("datasets").items()}
    return Published(ScoreRows(frame.fillna({"prior": ""}), datasets, facts.pop("seeds")), **facts)


def write_published(published: Published, folder: Path | None = None) -> None:
    """Write published results to a folder, by default in place of those that come with the project."""
    folder = folder or PUBLISHED_FOLDER
    folder.mkdir(exist_ok=True)
    rows = published.rows
    facts = {name: value for name, value in vars(published).items() if name != "rows"}
    datasets = {key: asdict(data_facts) for key, data_facts in rows.datasets.items()}
    text = json.dumps({"format": _FORMAT, "seeds": rows.seeds, **facts, "datasets": datasets}, indent=1)
    (folder / _FACTS_FILE).write_text(f"{text}\n", encoding="utf-8")
    rows.frame.to_csv(folder / _SCORES_FILE, index=False, float_format="%g", lineterminator="\n", encoding="utf-8")

"""This module tells which of an MLflow store's experiments and runs belong to this workspace. It touches no others."""

import json
import secrets
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from dashboards.mlflow import internals
from dashboards.mlflow.store import ARTIFACTS_FOLDER, SERVED_FILES_SCHEME, Tracking
from dashboards.mlflow.writers.rows import CONTENT_TAG, MARK_TAG

_SWEEP_TAG = "mlflow.causal_sweeps.sweep"
_MARKS_FILE = "mlflow_marks.jsonl"
_MARKS_FORMAT = 1
# Every sweep has an experiment whose name ends in at least one of these.
_USUAL_SUFFIXES = ("", "/summary", "/tuning")
# This is the value of MLflow's `ViewType.ALL`, which includes deleted runs.
_ALL_RUNS = 3


class Owner:
    """An `Owner` stands for a workspace as a writer to MLflow.

    Each writer draws a new random mark, adds it to the workspace's list, and tags all that it makes with it. So a
    workspace that was moved still knows its runs, and two copies of one share only the runs from before the copy.

    Args:
        tracking: The workspace's store.
        predates_marks: Whether the sweep was already run by a release that set no marks.
    """

    def __init__(self, tracking: Tracking, predates_marks: bool) -> None:
        self._tracking = tracking
        self._predates_marks = predates_marks
        self._marks_path = tracking.folder / _MARKS_FILE
        self._workspace_marks: set[str] = set()
        self._writer_mark = ""

    def issue_mark(self) -> str:
        """Return this writer's mark, which is on disk before anything carries it."""
        if not self._writer_mark:
            mark = secrets.token_hex(8)
            # The line starts with its break, in case the previous line was cut short.
            with self._marks_path.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps({"format": _MARKS_FORMAT, "mark": mark}))
            self._writer_mark = mark
            self._workspace_marks.add(mark)
        return self._writer_mark

    def is_own_mark(self, mark: str) -> bool:
        """Return whether a run or an experiment with that mark, which is "" for none, is certainly this workspace's."""
        if not mark:
            # No other workspace writes to the embedded store without marks.
            return self._tracking.named_uri is None
        if mark not in self._workspace_marks:
            self._read_marks()
        return mark in self._workspace_marks

    def has_experiment(self, client: Any, name: str) -> bool:
        """Return whether this workspace's experiment `SWEEP` or `SWEEP/PART` exists, and is not deleted."""
        _, experiment = self._locate_experiment(client, name)
        return experiment is not None and experiment.lifecycle_stage != "deleted"

    def open_experiment(self, client: Any, name: str) -> str:
        """Return the id of this workspace's experiment `SWEEP` or `SWEEP/PART`, which is made if it is missing.

        Where another workspace has that sweep's name, this one's experiments go by `SWEEP (2)`, and so on.
        """
        sweep = name.partition("/")[0]
        numbered_name, experiment = self._locate_experiment(client, name)
        if experiment is None:
            return self._create_experiment(client, numbered_name, sweep)
        return self._adopt_experiment(client, experiment, sweep)

    def _locate_experiment(self, client: Any, name: str) -> tuple[str, Any]:
        """Return the name that one of this workspace's experiments goes by, and the experiment if it exists."""
        sweep, slash, part = name.partition("/")
        for number in count(1):
            prefix = sweep if number == 1 else f"{sweep} ({number})"
            numbered_name = prefix + slash + part
            experiment = self._find_experiment(client, numbered_name)
            if experiment is None:
                if self._is_prefix_available(client, prefix, sweep):
                    return numbered_name, None
            elif self._is_usable(client, experiment, sweep):
                return numbered_name, experiment
        raise AssertionError("The numbers never end.")

    def _read_marks(self) -> None:
        if not self._marks_path.exists():
            return
        for line in self._marks_path.read_text(encoding="utf-8", errors="replace").splitlines():
            with suppress(ValueError, KeyError, TypeError):
                self._workspace_marks.add(json.loads(line)["mark"])

    def _find_experiment(self, client: Any, name: str) -> Any:
        return client.get_experiment_by_name(self._tracking.name_experiment(name))

    def _is_prefix_available(self, client: Any, prefix: str, sweep: str) -> bool:
        """Return whether no other workspace has a sweep whose experiments go by `prefix`."""
        for suffix in _USUAL_SUFFIXES:
            sibling = self._find_experiment(client, prefix + suffix)
            if sibling is not None and not self._is_usable(client, sibling, sweep):
                return False
        return True

    def _create_experiment(self, client: Any, name: str, sweep: str) -> str:
        tags = {"mlflow.experimentKind": "custom_model_development", MARK_TAG: self.issue_mark(), _SWEEP_TAG: sweep}
        stored_name = self._tracking.name_experiment(name)
        return str(client.create_experiment(stored_name, self._tracking.artifact_location, tags))

    def _adopt_experiment(self, client: Any, experiment: Any, sweep: str) -> str:
        """Restore an existing experiment, mark it and point it to this workspace's files, and return its id."""
        experiment_id = experiment.experiment_id
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment_id)
        if MARK_TAG not in experiment.tags:
            client.set_experiment_tag(experiment_id, _SWEEP_TAG, sweep)
            client.set_experiment_tag(experiment_id, MARK_TAG, self.issue_mark())
        if new_location := self._find_new_location(experiment):
            internals.relocate_experiment_artifacts(
                self._tracking.uri, experiment_id, experiment.artifact_location, new_location
            )
        return str(experiment_id)

    def _find_new_location(self, experiment: Any) -> str | None:
        """Return where an experiment's files are now, if the store has an address that does not lead there."""
        if self._find_other_workspace(experiment):
            return self._tracking.artifact_location
        # This workspace made the experiment through its own `ui`, which served the files from the workspace's folder.
        if self._tracking.named_uri is None and experiment.artifact_location.startswith(SERVED_FILES_SCHEME):
            return f"{self._tracking.artifact_location}{experiment.artifact_location.removeprefix(SERVED_FILES_SCHEME)}"
        return None

    def _is_usable(self, client: Any, experiment: Any, sweep: str) -> bool:
        """Return whether this workspace may write a sweep's runs to an existing experiment."""
        if experiment.tags.get(_SWEEP_TAG, sweep) != sweep:
            return False
        # A database keeps an experiment's files in the workspace that made it. If that is gone, it was moved here.
        other_workspace = self._find_other_workspace(experiment)
        if other_workspace and (other_workspace / "ledger.db").exists():
            return False
        if MARK_TAG in experiment.tags or self._tracking.named_uri is None:
            return self.is_own_mark(experiment.tags.get(MARK_TAG, ""))
        if self._predates_marks:
            return True
        # An experiment that holds no sweep may have been made for this one, for example by an administrator.
        condition = f"tags.`{CONTENT_TAG}` LIKE '%/%'"
        sweep_runs = client.search_runs([experiment.experiment_id], condition, _ALL_RUNS, max_results=1)
        return not sweep_runs and experiment.lifecycle_stage != "deleted"

    def _find_other_workspace(self, experiment: Any) -> Path | None:
        """Return the folder of the workspace that has the experiment's files, unless it is this one."""
        if self._tracking.is_server or experiment.artifact_location == self._tracking.artifact_location:
            return None
        folder = find_local_folder(experiment.artifact_location)
        return folder.parent if folder and folder.name == ARTIFACTS_FOLDER else None


def find_local_folder(uri: str) -> Path | None:
    """Return the folder that a `file:` URI names, or None for any other URI."""
    parts = urlsplit(uri)
    return Path(url2pathname(parts.path)) if parts.scheme == "file" else None

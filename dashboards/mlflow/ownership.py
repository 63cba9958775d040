"""Which of an MLflow store's experiments and runs are this workspace's own. It touches no others."""

import json
import secrets
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from dashboards.mlflow.store import ARTIFACTS, Tracking

# MLflow chooses run ids itself, so a run is recognised by this tag: "identity/revision".
CONTENT_TAG = "causal_sweeps.content"
# The UI hides tags that start with "mlflow.".
MARK_TAG = "mlflow.causal_sweeps.mark"
_SWEEP_TAG = "mlflow.causal_sweeps.sweep"
_MARKS_FILE = "mlflow_marks.jsonl"
_MARKS_FORMAT = 1
# Every sweep has at least one of these experiments.
_USUAL_PARTS = ("", "/summary", "/tuning")
_ALL_RUNS = 3


class Owner:
    """A workspace, as a writer to MLflow.

    Each writer draws a new mark, adds it to the workspace's list, and puts it on all that it makes. So a workspace
    that was moved still knows its runs, and two copies of one share only those from before the copy.

    Args:
        tracking: The workspace's store.
        predates_marks: Whether the sweep was already run by a release that set no marks.
    """

    def __init__(self, tracking: Tracking, predates_marks: bool) -> None:
        self._tracking = tracking
        self._predates_marks = predates_marks
        self._path = tracking.folder / _MARKS_FILE
        self._marks: set[str] = set()
        self._mark = ""

    def issue_mark(self) -> str:
        """Return this writer's mark. It is on disk before anything carries it."""
        if not self._mark:
            mark = secrets.token_hex(8)
            # The line starts with its break, in case the last was cut short.
            with self._path.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps({"format": _MARKS_FORMAT, "mark": mark}))
            self._mark = mark
            self._marks.add(mark)
        return self._mark

    def owns(self, tags: Mapping[str, str]) -> bool:
        """Return whether the run or experiment with those tags is certainly this workspace's."""
        if MARK_TAG not in tags:
            return self._tracking.named_uri is None
        if tags[MARK_TAG] not in self._marks and self._path.exists():
            for line in self._path.read_text(encoding="utf-8", errors="replace").splitlines():
                with suppress(ValueError, KeyError, TypeError):
                    self._marks.add(json.loads(line)["mark"])
        return tags[MARK_TAG] in self._marks

    def open_experiment(self, client: Any, name: str) -> str:
        """Return the id of this workspace's experiment `SWEEP` or `SWEEP/PART`, which is made if it is missing.

        Where another workspace has that sweep's name, this one's experiments go by `SWEEP (2)`, and so on.
        """
        sweep, slash, part = name.partition("/")
        for number in count(1):
            prefix = sweep if number == 1 else f"{sweep} ({number})"
            found = self._find(client, prefix + slash + part)
            if found is None:
                others = filter(None, (self._find(client, prefix + usual) for usual in _USUAL_PARTS))
                if all(self._may_use(client, other, sweep) for other in others):
                    return self._create(client, prefix + slash + part, sweep)
            elif self._may_use(client, found, sweep):
                return self._take_up(client, found, sweep)
        raise AssertionError("The numbers never end.")

    def _find(self, client: Any, name: str) -> Any:
        return client.get_experiment_by_name(self._tracking.name_experiment(name))

    def _create(self, client: Any, name: str, sweep: str) -> str:
        tags = {"mlflow.experimentKind": "custom_model_development", MARK_TAG: self.issue_mark(), _SWEEP_TAG: sweep}
        location = self._tracking.artifact_location()
        return str(client.create_experiment(self._tracking.name_experiment(name), location, tags))

    def _take_up(self, client: Any, experiment: Any, sweep: str) -> str:
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        if MARK_TAG not in experiment.tags:
            client.set_experiment_tag(experiment.experiment_id, _SWEEP_TAG, sweep)
            client.set_experiment_tag(experiment.experiment_id, MARK_TAG, self.issue_mark())
        if self._find_other_workspace(experiment):
            self._tracking.move_artifacts(experiment.artifact_location, experiment.experiment_id)
        return str(experiment.experiment_id)

    def _may_use(self, client: Any, experiment: Any, sweep: str) -> bool:
        # A database keeps an experiment's files in the workspace that made it. If that is gone, it was moved here.
        other = self._find_other_workspace(experiment)
        if experiment.tags.get(_SWEEP_TAG, sweep) != sweep or (other and (other / "ledger.db").exists()):
            return False
        if MARK_TAG in experiment.tags or self._tracking.named_uri is None:
            return self.owns(experiment.tags)
        if self._predates_marks:
            return True
        # One that holds no sweep may have been made for this one, as by an administrator.
        condition = f"tags.`{CONTENT_TAG}` LIKE '%/%'"
        runs = client.search_runs([experiment.experiment_id], condition, _ALL_RUNS, max_results=1)
        return not runs and experiment.lifecycle_stage != "deleted"

    def _find_other_workspace(self, experiment: Any) -> Path | None:
        """Return the folder of the workspace that has the experiment's files, unless it is this one."""
        if self._tracking.is_server or experiment.artifact_location == self._tracking.artifact_location():
            return None
        folder = find_local_folder(experiment.artifact_location)
        return folder.parent if folder and folder.name == ARTIFACTS else None


def find_local_folder(uri: str) -> Path | None:
    """Return the folder that a `file:` URI names, or None for any other."""
    parts = urlsplit(uri)
    return Path(url2pathname(parts.path)) if parts.scheme == "file" else None

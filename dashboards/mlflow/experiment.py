"""Writing runs to one MLflow experiment, each exactly once, wherever an earlier attempt stopped."""

import hashlib
import re
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

from causal_tasks.io.text import write_bytes
from dashboards.mlflow.ownership import CONTENT_TAG, MARK_TAG, Owner, find_local_folder
from dashboards.mlflow.runs import RUNNING, Run
from dashboards.mlflow.traces import write_traces
from dashboards.mlflow.ui.artifacts import list_page_tags, render_page_files
from dashboards.mlflow.ui.pages import CONFIGURATION, DESCRIPTION, Page, Place

# The hash of the description that we wrote. Any other description is the user's note.
_DESCRIBED_TAG = "mlflow.causal_sweeps.described"
_REFUSED_IN_NAMES = re.compile(r"[^\w.\- ]")
_LONGEST_VALUE = 5000


class _Present(NamedTuple):
    """A run that MLflow has. One that is not `is_own` has no mark, and may be any workspace's."""

    revision: str
    info: Any
    is_own: bool
    is_linked: bool
    note: str


class Experiment:
    """One of a workspace's experiments.

    Args:
        client: An `MlflowClient`.
        name: `SWEEP` or `SWEEP/PART`.
        owner: The workspace.
        has_local_files: Whether runs' files are on this machine, and not with a server.
        sibling: Gives the id of another part of its sweep, for links.
        check_place: Raises if the workspace has left its folder.
    """

    def __init__(
        self,
        client: Any,
        name: str,
        owner: Owner,
        has_local_files: bool,
        sibling: Callable[[str], str],
        check_place: Callable[[], None],
    ) -> None:
        self._client = client
        self._owner = owner
        self._has_local_files = has_local_files
        self._sibling = sibling
        self._check_place = check_place
        self.id = owner.open_experiment(client, name)
        self._present: dict[str, list[_Present]] = {}
        self._open: dict[str, Any] = {}
        # By identity, the user's notes on outdated runs, until their successors have them.
        self._notes: dict[str, str] = {}
        self._read("")

    def read_again(self, identity: str) -> None:
        """After a write that failed, and may have been carried out in part. Raises if MLflow does not answer."""
        if self._client.get_experiment(self.id).lifecycle_stage == "deleted":
            self._client.restore_experiment(self.id)
        self._present.pop(identity, None)
        self._read(f"tags.`{CONTENT_TAG}` LIKE '{identity}/%'")

    def _read(self, condition: str) -> None:
        page = None
        while page is None or page.token:
            page = self._client.search_runs([self.id], condition, max_results=1000, page_token=page and page.token)
            for run in page:
                tags = run.data.tags
                is_own = self._owner.owns(tags)
                if is_own or MARK_TAG not in tags:
                    identity, _, revision = tags.get(CONTENT_TAG, "").partition("/")
                    present = _Present(revision, run.info, is_own, CONFIGURATION in tags, _find_note(tags))
                    self._present.setdefault(identity, []).append(present)

    def describe(self, tags: Callable[[Place], Mapping[str, str]]) -> None:
        """Set the experiment's own tags. A description that we did not write is the user's, and stays."""
        present, new = self._client.get_experiment(self.id).tags, dict(tags(Place(self._sibling, self.id)))
        if DESCRIPTION in present and _hash(present[DESCRIPTION]) != present.get(_DESCRIBED_TAG):
            del new[DESCRIPTION]
        else:
            new[_DESCRIBED_TAG] = _hash(new[DESCRIPTION])
        for name, value in new.items() - present.items():
            self._client.set_experiment_tag(self.id, name, value)

    def write(self, run: Run) -> None:
        """Parameters cannot be changed, so an outdated run is deleted. One that was cut short is completed."""
        kept = self._open.pop(run.identity, None)
        content = f"{run.identity}/{run.revision}"
        if kept is not None and (kept.start_time != _milliseconds(run.started) or not run.continues):
            # Its steps are from an attempt that was given up, or go on past its result.
            self._client.delete_run(kept.run_id)
            kept = None
        elif kept is not None:
            self._client.set_tag(kept.run_id, CONTENT_TAG, content)
        for present in self._present.pop(run.identity, []):
            if present.note:
                self._notes[run.identity] = present.note
            if present.revision == run.revision and kept is None and run.status != RUNNING:
                kept = present.info
                self._take_up(present, run)
            elif present.is_own:
                self._client.delete_run(present.info.run_id)
        if kept is None:
            tags = {CONTENT_TAG: content, MARK_TAG: self._owner.issue_mark()}
            kept = self._client.create_run(self.id, _milliseconds(run.started), tags, run.name[:250]).info
        if kept.status == RUNNING:
            self._fill(kept, run)

    def _take_up(self, present: _Present, run: Run) -> None:
        """Give a run that is up to date whatever it lacks."""
        info = present.info
        # A revision holds the run's times, so no other workspace has the same one.
        if not present.is_own:
            self._client.set_tag(info.run_id, MARK_TAG, self._owner.issue_mark())
        if info.status == RUNNING:
            return
        if not present.is_linked and CONFIGURATION in run.tags:
            self._client.set_tag(info.run_id, CONFIGURATION, run.tags[CONFIGURATION])
        folder = find_local_folder(info.artifact_uri) if self._has_local_files else None
        if folder and not folder.exists():
            self._upload(info, run, run.page(Place(self._sibling, self.id, info.run_id)))

    def _upload(self, info: Any, run: Run, page: Page) -> None:
        files = {**run.files(), **render_page_files(page, info.run_id, info.start_time)}
        if not files:
            return
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                write_bytes(
                    Path(folder, name), content.encode(errors="replace") if isinstance(content, str) else content
                )
            self._check_place()
            self._client.log_artifacts(info.run_id, folder)
        self._check_place()

    def _fill(self, info: Any, run: Run) -> None:
        page = run.page(Place(self._sibling, self.id, info.run_id))
        tags = {**run.tags, **list_page_tags(page), DESCRIPTION: self._notes.get(run.identity, page.description)}
        tags[_DESCRIBED_TAG] = _hash(_value(page.description))
        self._upload(info, run, page)
        # After the files, since MLflow reads the whole run to learn where those go.
        self._client.log_batch(
            info.run_id,
            metrics=[Metric(_name(name), value, info.start_time, step) for name, value, step in run.metrics],
            params=[Param(_name(name), _value(value)) for name, value in run.parameters.items() if value is not None],
            tags=[RunTag(_name(name), _value(value)) for name, value in tags.items() if value],
        )
        if page.dataset:
            source = Dataset(_value(page.dataset[0])[:400], page.dataset[1], "code", "{}")
            self._client.log_inputs(info.run_id, [DatasetInput(source, [InputTag("mlflow.data.context", "discovery")])])
        if transcript := run.transcript():
            write_traces(self._client.tracking_uri, info, _value(run.name)[:250], transcript)
        if run.status == RUNNING:
            self._open[run.identity] = info
        else:
            # Last, because any status but RUNNING says that the run is whole.
            self._client.set_terminated(info.run_id, run.status, _milliseconds(run.finished))


def _find_note(tags: Mapping[str, str]) -> str:
    """Return a run's description if the user wrote it."""
    description = tags.get(DESCRIPTION, "")
    return description if tags.get(_DESCRIBED_TAG) not in (None, _hash(description)) else ""


def _name(name: str) -> str:
    """One refused character would lose the whole batch."""
    return _REFUSED_IN_NAMES.sub("_", name).strip(".")[:250] or "_"


def _value(value: object) -> str:
    text = str(value).replace("\0", " ").encode(errors="replace").decode()
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 6]} [cut]"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)

"""This module writes runs to one MLflow experiment, each exactly once, wherever an earlier attempt stopped."""

import hashlib
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

from causal_tasks.io.text import write_bytes
from dashboards.mlflow.ownership import CONTENT_TAG, MARK_TAG, Owner, find_local_folder
from dashboards.mlflow.runs import RUNNING, Run
from dashboards.mlflow.traces import write_traces
from dashboards.mlflow.ui.artifacts import list_page_tags, render_page_files
from dashboards.mlflow.ui.pages import CONFIGURATION_TAG, DESCRIPTION_TAG, Page, PageLocation

# This tag holds the hash of the description that we wrote. Any other description is the user's note.
_DESCRIPTION_HASH_TAG = "mlflow.causal_sweeps.described"
_REFUSED_IN_NAMES = re.compile(r"[^\w.\- ]")
# These lengths keep within MLflow's limits.
_MAX_NAME_LENGTH = 250
_MAX_DATASET_NAME_LENGTH = 400
_MAX_VALUE_LENGTH = 5000
_CUT_NOTICE = " [cut]"
_RUNS_PER_SEARCH = 1000


class _StoredRun(NamedTuple):
    """A `_StoredRun` describes a run that MLflow already has.

    Attributes:
        revision: The revision of the `Run` that it was written from.
        info: MLflow's `RunInfo`.
        is_own: Whether it is certainly this workspace's. Otherwise it has no mark, and may be any workspace's.
        has_configuration_tag: Whether it has the tag by which its summary links to it.
        user_note: Its description, if the user wrote that.
    """

    revision: str
    info: Any
    is_own: bool
    has_configuration_tag: bool
    user_note: str


class Experiment:
    """An `Experiment` writes to one of a workspace's MLflow experiments.

    Args:
        client: An `MlflowClient`.
        name: The experiment's name, as `SWEEP` or `SWEEP/PART`.
        owner: The workspace.
        has_local_files: Whether runs' files are on this machine, and not with a server.
        find_experiment_id: A function that returns the id of another part of the sweep, for links.
        check_workspace: A function that raises if the workspace has left its folder.
    """

    def __init__(
        self,
        client: Any,
        name: str,
        owner: Owner,
        has_local_files: bool,
        find_experiment_id: Callable[[str], str],
        check_workspace: Callable[[], None],
    ) -> None:
        self._client = client
        self._owner = owner
        self._has_local_files = has_local_files
        self._find_experiment_id = find_experiment_id
        self._check_workspace = check_workspace
        self.id = owner.open_experiment(client, name)
        # The next three are keyed by a run's identity.
        self._stored_runs: dict[str, list[_StoredRun]] = {}
        # These are the `RunInfo`s of trials whose steps are being written while they run.
        self._open_runs: dict[str, Any] = {}
        # The user's notes on outdated runs are kept here for the runs that replace them.
        self._user_notes: dict[str, str] = {}
        self._load_runs(condition="")

    def reload_run(self, identity: str) -> None:
        """Read a run again after a write that failed, which may have been carried out in part.

        Any error from MLflow is passed on, and means that it does not answer.
        """
        if self._client.get_experiment(self.id).lifecycle_stage == "deleted":
            self._client.restore_experiment(self.id)
        self._stored_runs.pop(identity, None)
        self._load_runs(condition=f"tags.`{CONTENT_TAG}` LIKE '{identity}/%'")

    def write_tags(self, build_tags: Callable[[PageLocation], Mapping[str, str]]) -> None:
        """Set the experiment's own tags. A description that we did not write is the user's, and stays."""
        old_tags = self._client.get_experiment(self.id).tags
        new_tags = dict(build_tags(PageLocation(self._find_experiment_id, self.id)))
        if DESCRIPTION_TAG in old_tags and _hash(old_tags[DESCRIPTION_TAG]) != old_tags.get(_DESCRIPTION_HASH_TAG):
            del new_tags[DESCRIPTION_TAG]
        else:
            new_tags[_DESCRIPTION_HASH_TAG] = _hash(new_tags[DESCRIPTION_TAG])
        for name, value in new_tags.items() - old_tags.items():
            self._client.set_experiment_tag(self.id, name, value)

    def write_run(self, run: Run) -> None:
        """Make MLflow hold this revision of a run, once.

        MLflow's parameters cannot be changed, so an outdated run is deleted. A run that was cut short is completed.
        """
        content = f"{run.identity}/{run.revision}"
        info = self._continue_open_run(run, content)
        for stored in self._stored_runs.pop(run.identity, []):
            if stored.user_note:
                self._user_notes[run.identity] = stored.user_note
            if stored.revision == run.revision and info is None and run.status != RUNNING:
                info = stored.info
                self._adopt_run(stored, run)
            elif stored.is_own:
                self._client.delete_run(stored.info.run_id)
        if info is None:
            tags = {CONTENT_TAG: content, MARK_TAG: self._owner.issue_mark()}
            started = _convert_to_milliseconds(run.started)
            info = self._client.create_run(self.id, started, tags, run.name[:_MAX_NAME_LENGTH]).info
        if info.status == RUNNING:
            self._write_content(info, run)

    def _search_runs(self, condition: str) -> Iterator[Any]:
        token = None
        while True:
            results = self._client.search_runs([self.id], condition, max_results=_RUNS_PER_SEARCH, page_token=token)
            yield from results
            token = results.token
            if not token:
                return

    def _load_runs(self, condition: str) -> None:
        """Remember the runs that meet a search condition, except those that another workspace has marked."""
        for mlflow_run in self._search_runs(condition):
            tags = mlflow_run.data.tags
            is_own = self._owner.is_owner(tags)
            if is_own or MARK_TAG not in tags:
                identity, _, revision = tags.get(CONTENT_TAG, "").partition("/")
                stored = _StoredRun(
                    revision,
                    mlflow_run.info,
                    is_own=is_own,
                    has_configuration_tag=CONFIGURATION_TAG in tags,
                    user_note=_find_user_note(tags),
                )
                self._stored_runs.setdefault(identity, []).append(stored)

    def _continue_open_run(self, run: Run, content: str) -> Any:
        """Return the `RunInfo` that holds the run's earlier steps, or None if there is none that it can continue."""
        info = self._open_runs.pop(run.identity, None)
        if info is None:
            return None
        if info.start_time != _convert_to_milliseconds(run.started) or not run.continues:
            # The steps are from an attempt that was given up, or they go on past the trial's result.
            self._client.delete_run(info.run_id)
            return None
        self._client.set_tag(info.run_id, CONTENT_TAG, content)
        return info

    def _adopt_run(self, stored: _StoredRun, run: Run) -> None:
        """Give a run that is up to date whatever it lacks: a mark, its configuration's tag, or its files."""
        info = stored.info
        # A revision holds the run's times, so no other workspace has the same one.
        if not stored.is_own:
            self._client.set_tag(info.run_id, MARK_TAG, self._owner.issue_mark())
        if info.status == RUNNING:
            return
        if not stored.has_configuration_tag and CONFIGURATION_TAG in run.tags:
            self._client.set_tag(info.run_id, CONFIGURATION_TAG, run.tags[CONFIGURATION_TAG])
        folder = find_local_folder(info.artifact_uri) if self._has_local_files else None
        if folder and not folder.exists():
            self._upload_files(info, run, self._build_page(info, run))

    def _build_page(self, info: Any, run: Run) -> Page:
        return run.page(PageLocation(self._find_experiment_id, self.id, info.run_id))

    def _upload_files(self, info: Any, run: Run, page: Page) -> None:
        files = {**run.files(), **render_page_files(page, info.run_id, info.start_time)}
        if not files:
            return
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                encoded = content.encode(errors="replace") if isinstance(content, str) else content
                write_bytes(Path(folder, name), encoded)
            self._check_workspace()
            self._client.log_artifacts(info.run_id, folder)
        self._check_workspace()

    def _write_content(self, info: Any, run: Run) -> None:
        """Write a run's files, values and traces, and close it unless its trial is still running."""
        page = self._build_page(info, run)
        # The files go first, since MLflow reads the whole run to learn where they belong.
        self._upload_files(info, run, page)
        self._log_values(info, run, page)
        if page.dataset:
            name, digest = page.dataset
            dataset = Dataset(_clean_value(name)[:_MAX_DATASET_NAME_LENGTH], digest, "code", "{}")
            dataset_input = DatasetInput(dataset, [InputTag("mlflow.data.context", "discovery")])
            self._client.log_inputs(info.run_id, [dataset_input])
        if transcript := run.transcript():
            write_traces(self._client.tracking_uri, info, _clean_value(run.name)[:_MAX_NAME_LENGTH], transcript)
        if run.status == RUNNING:
            self._open_runs[run.identity] = info
        else:
            # This comes last, because any status but RUNNING says that the run is whole.
            self._client.set_terminated(info.run_id, run.status, _convert_to_milliseconds(run.finished))

    def _log_values(self, info: Any, run: Run, page: Page) -> None:
        """Log a run's metrics, parameters and tags in one batch."""
        tags = {
            **run.tags,
            **list_page_tags(page),
            DESCRIPTION_TAG: self._user_notes.get(run.identity, page.description),
            _DESCRIPTION_HASH_TAG: _hash(_clean_value(page.description)),
        }
        parameters = {name: value for name, value in run.parameters.items() if value is not None}
        self._client.log_batch(
            info.run_id,
            metrics=[Metric(_clean_name(name), value, info.start_time, step) for name, value, step in run.metrics],
            params=[Param(_clean_name(name), _clean_value(value)) for name, value in parameters.items()],
            tags=[RunTag(_clean_name(name), _clean_value(value)) for name, value in tags.items() if value],
        )


def _find_user_note(tags: Mapping[str, str]) -> str:
    """Return a run's description if the user wrote it, and "" otherwise."""
    description = tags.get(DESCRIPTION_TAG, "")
    is_edited = _DESCRIPTION_HASH_TAG in tags and tags[_DESCRIPTION_HASH_TAG] != _hash(description)
    return description if is_edited else ""


def _clean_name(name: str) -> str:
    """Return a name that MLflow accepts. One refused character would lose the whole batch."""
    return _REFUSED_IN_NAMES.sub("_", name).strip(".")[:_MAX_NAME_LENGTH] or "_"


def _clean_value(value: object) -> str:
    """Return a value as text that MLflow accepts, with a notice if it had to be cut."""
    text = str(value).replace("\0", " ").encode(errors="replace").decode()
    if len(text) <= _MAX_VALUE_LENGTH:
        return text
    return text[: _MAX_VALUE_LENGTH - len(_CUT_NOTICE)] + _CUT_NOTICE


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _convert_to_milliseconds(seconds: float) -> int:
    return round(seconds * 1000)

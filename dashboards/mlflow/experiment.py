"""This module writes runs to one MLflow experiment, each exactly once, wherever an earlier attempt stopped."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dashboards.mlflow.files import plug_in
from dashboards.mlflow.ownership import Owner, find_local_folder
from dashboards.mlflow.runs import RUNNING, Run
from dashboards.mlflow.store import SERVED_FILES_SCHEME
from dashboards.mlflow.ui.artifacts import list_page_tags, render_page_files
from dashboards.mlflow.ui.pages import Page, PageLocation
from dashboards.mlflow.writers import rows
from dashboards.mlflow.writers.client import ClientWriter
from dashboards.mlflow.writers.rows import (
    CONFIGURATION_TAG,
    CONTENT_TAG,
    DESCRIPTION_HASH_TAG,
    DESCRIPTION_TAG,
    MARK_TAG,
    NAME_TAG,
    BulkWriter,
    Changes,
    RunRows,
    StoredRun,
    clean_name,
    clean_value,
    hash_text,
)

_RUNS_PER_TRANSACTION = 500


@dataclass(frozen=True)
class Destination:
    """A `Destination` holds what all the experiments of a sweep share.

    Attributes:
        client: An `MlflowClient`.
        bulk_writer: The store's writer of many runs at once, if it has one.
        owner: The workspace.
        has_local_files: Whether runs' files are on this machine, and not with a server.
        find_experiment_id: A function that returns the id of a part of the sweep, for links.
        check_workspace: A function that raises if the workspace has left its folder.
    """

    client: Any
    bulk_writer: BulkWriter | None
    owner: Owner
    has_local_files: bool
    find_experiment_id: Callable[[str], str]
    check_workspace: Callable[[], None]


class Experiment:
    """An `Experiment` writes to one of a workspace's MLflow experiments.

    A run that has ended is never changed: an outdated one is deleted, and its successor gets the user's note. A run
    that is `RUNNING` was cut short, or follows something that is still going on, and is written in place.

    Args:
        destination: The store and the workspace.
        experiment_id: The id of the experiment.

    Attributes:
        id: The id of the experiment.
        batch_limit: The most runs that `write_runs` should be given at once.
    """

    def __init__(self, destination: Destination, experiment_id: str) -> None:
        self.id = experiment_id
        self.batch_limit = _RUNS_PER_TRANSACTION if destination.bulk_writer else 1
        self._destination = destination
        self._client = destination.client
        self._owner = destination.owner
        self._client_writer = ClientWriter(destination.client)
        self._writer = destination.bulk_writer or self._client_writer
        self._files_location = self._client.get_experiment(experiment_id).artifact_location
        self._has_plug_in = plug_in.is_installed()
        # The next three are keyed by a run's identity.
        self._stored_runs: dict[str, list[StoredRun]] = defaultdict(list)
        # The user's notes on outdated runs are kept here for the runs that replace them.
        self._user_notes: dict[str, str] = {}
        # These are the trials whose steps are being written while they run.
        self._identities_with_steps: set[str] = set()
        self._remember(self._writer.read_runs(experiment_id))

    def check_connection(self) -> None:
        """Raise if MLflow does not answer, and restore the experiment if the user has deleted it."""
        if self._client.get_experiment(self.id).lifecycle_stage == "deleted":
            self._client.restore_experiment(self.id)

    def reload_run(self, identity: str) -> None:
        """Read a run again after a write that failed, which may have been carried out in part.

        Any error from MLflow is passed on, and means that it does not answer.
        """
        self.check_connection()
        self._stored_runs.pop(identity, None)
        self._remember(self._client_writer.find_runs(self.id, identity))

    def write_tags(self, build_tags: Callable[[PageLocation], Mapping[str, str]]) -> None:
        """Set the experiment's own tags. A description that we did not write is the user's, and stays."""
        old_tags = self._client.get_experiment(self.id).tags
        new_tags = dict(build_tags(PageLocation(self._destination.find_experiment_id, self.id)))
        if DESCRIPTION_TAG in old_tags and hash_text(old_tags[DESCRIPTION_TAG]) != old_tags.get(DESCRIPTION_HASH_TAG):
            del new_tags[DESCRIPTION_TAG]
        else:
            new_tags[DESCRIPTION_HASH_TAG] = hash_text(new_tags[DESCRIPTION_TAG])
        # The description and its hash come next to each other, since an interruption between them would make the
        # description look like the user's.
        for name in sorted(new_tags, key=lambda name: name not in (DESCRIPTION_TAG, DESCRIPTION_HASH_TAG)):
            if new_tags[name] != old_tags.get(name):
                self._client.set_experiment_tag(self.id, name, new_tags[name])

    def delete_other_runs(self, identities: Collection[str]) -> None:
        """Delete this workspace's runs whose identities are not among these."""
        others = [identity for identity in self._stored_runs if identity not in identities]
        for start in range(0, len(others), self.batch_limit):
            batch = others[start : start + self.batch_limit]
            self._refresh(batch)
            stored_runs = [stored for identity in batch for stored in self._stored_runs[identity]]
            if deleted := [stored.run_id for stored in stored_runs if self._owner.is_own_mark(stored.mark)]:
                self._writer.apply(self.id, Changes(deleted=deleted))
            for identity in batch:
                del self._stored_runs[identity]

    def write_runs(self, runs: Sequence[Run], deadline: float) -> int:
        """Make MLflow hold the first runs, in one transaction, and return how many they are.

        There is at least one. If this raises, the same runs can be written again, whether or not it took effect.

        Args:
            runs: The runs. The transaction ends before one that needs the client, or whose identity came before.
            deadline: The value of `time.monotonic()` after which no further run is taken.
        """
        bulk_writer = self._destination.bulk_writer
        if bulk_writer is None or self.needs_client(runs[0]):
            self.write_run(runs[0])
            return 1
        self._refresh([run.identity for run in runs if self._will_change_stored_run(run)])
        changes = Changes()
        stored_before: dict[str, list[StoredRun]] = {}
        try:
            for run in runs:
                is_late = bool(stored_before) and time.monotonic() > deadline
                if is_late or run.identity in stored_before or self.needs_client(run):
                    break
                stored_before[run.identity] = self._stored_runs.get(run.identity, [])
                kept = self._choose_stored_run(run, changes, in_bulk=True)
                if kept is None or self._must_write(kept, run):
                    changes.runs.append(self._prepare_for_bulk(run, kept))
            if changes:
                bulk_writer.apply(self.id, changes)
        except Exception:
            self._stored_runs.update(stored_before)
            raise
        return len(stored_before)

    def write_run(self, run: Run) -> None:
        """Make MLflow hold this revision of a run, through the client."""
        if self._will_change_stored_run(run):
            self._refresh([run.identity])
        changes = Changes()
        stored = self._choose_stored_run(run, changes, in_bulk=False)
        self._client_writer.apply(self.id, changes)
        if stored is not None and not self._must_write(stored, run):
            return
        if stored is None:
            # A provisional run has no status that says that it is whole, so it gets its revision with its values.
            content = f"{run.identity}/" if run.is_provisional else run.content
            tags = {CONTENT_TAG: content, MARK_TAG: self._owner.issue_mark()}
            stored = self._client_writer.create_run(self.id, _clean_run_name(run), _to_milliseconds(run.started), tags)
        page = self._build_page(run, stored.run_id)
        self._upload_files(run, page, stored.run_id, stored.start_time, stored.artifact_uri)
        run_rows = self._build_rows(run, page, stored.run_id, stored.start_time)
        self._client_writer.fill_run(self.id, run_rows, run.transcript(), overwrites=run.is_provisional)
        self._remember_written(run, run_rows, stored.artifact_uri)

    def needs_client(self, run: Run) -> bool:
        """Return whether a run must go through the client. The bulk writers take neither steps nor traces."""
        if self._destination.bulk_writer is None or run.is_step or run.identity in self._identities_with_steps:
            return True
        return bool(run.transcript())

    def _remember(self, stored_runs: Iterable[StoredRun]) -> None:
        """Remember the active runs and the user's notes, except those of runs that another workspace has marked."""
        # The deleted runs come first, so that an active run has the last word on its note.
        for stored in sorted(stored_runs, key=lambda stored: (not stored.is_deleted, stored.start_time)):
            if stored.mark and not self._owner.is_own_mark(stored.mark):
                continue
            if stored.user_note:
                self._user_notes[stored.identity] = stored.user_note
            elif not stored.is_deleted and stored.status != RUNNING:
                self._user_notes.pop(stored.identity, None)
            if not stored.is_deleted:
                self._stored_runs[stored.identity].append(stored)

    def _remember_written(self, run: Run, run_rows: RunRows, artifact_uri: str) -> None:
        stored = StoredRun.from_tags(
            run_rows.tags,
            run_id=run_rows.run_id,
            name=run_rows.name,
            status=run_rows.status,
            start_time=run_rows.start_time,
            artifact_uri=artifact_uri,
            is_deleted=False,
        )
        self._stored_runs[run.identity] = [stored]
        if run.is_step:
            self._identities_with_steps.add(run.identity)
        else:
            self._identities_with_steps.discard(run.identity)

    def _will_change_stored_run(self, run: Run) -> bool:
        stored_runs = self._stored_runs.get(run.identity, ())
        return any(stored.status == RUNNING or not _is_up_to_date(stored, run) for stored in stored_runs)

    def _refresh(self, identities: Sequence[str]) -> None:
        """Read runs again before they are changed, since the user may have written a note on one or deleted it."""
        run_ids = [stored.run_id for identity in identities for stored in self._stored_runs[identity]]
        if run_ids:
            stored_runs = self._writer.read_runs(self.id, run_ids)
            self._stored_runs.update({identity: [] for identity in identities})
            self._remember(stored_runs)

    def _choose_stored_run(self, run: Run, changes: Changes, in_bulk: bool) -> StoredRun | None:
        """Return the stored run that will stand for `run`, if one can. Add the deletion of the others to `changes`."""
        kept = None
        for stored in self._stored_runs.pop(run.identity, []):
            if kept is None and (_is_up_to_date(stored, run) or self._can_continue(stored, run, in_bulk)):
                kept = self._amend(stored, run, changes)
                self._stored_runs[run.identity] = [kept]
            elif self._owner.is_own_mark(stored.mark):
                changes.deleted.append(stored.run_id)
        return kept

    def _can_continue(self, stored: StoredRun, run: Run, in_bulk: bool) -> bool:
        """Return whether a run that follows a trial or a configuration can take this newer revision."""
        if stored.status != RUNNING or not self._owner.is_own_mark(stored.mark):
            return False
        if run.identity in self._identities_with_steps:
            # Otherwise the steps are from an attempt that was given up, or they go on past the trial's result.
            return stored.start_time == _to_milliseconds(run.started) and run.continues
        # The client cannot take provisional values back, so there they must not stay in the history of a final run.
        return run.is_provisional or (run.is_summary and in_bulk)

    def _must_write(self, stored: StoredRun, run: Run) -> bool:
        is_same_provisional_run = run.is_provisional and stored.revision == run.revision
        return stored.status == RUNNING and not is_same_provisional_run

    def _amend(self, stored: StoredRun, run: Run, changes: Changes) -> StoredRun:
        """Give a run that is kept whatever it lacks: a mark, its present name, its configuration's tag or its files."""
        tags = {}
        if not self._owner.is_own_mark(stored.mark):
            # A revision holds the run's times, so no other workspace has the same one.
            tags[MARK_TAG] = self._owner.issue_mark()
        if stored.name != _clean_run_name(run):
            tags[NAME_TAG] = _clean_run_name(run)
        if not stored.has_configuration_tag and CONFIGURATION_TAG in run.tags:
            tags[CONFIGURATION_TAG] = run.tags[CONFIGURATION_TAG]
        if stored.status != RUNNING and not run.is_provisional and self._destination.has_local_files:
            folder = find_local_folder(stored.artifact_uri)
            if folder and not folder.exists():
                page = self._build_page(run, stored.run_id)
                self._upload_files(run, page, stored.run_id, stored.start_time, stored.artifact_uri)
        if not tags:
            return stored
        changes.tags[stored.run_id] = tags
        return stored._replace(name=_clean_run_name(run), mark=tags.get(MARK_TAG, stored.mark))

    def _prepare_for_bulk(self, run: Run, stored: StoredRun | None) -> RunRows:
        """Return a run's rows, having stored its files first unless they will be drawn on demand."""
        run_id = stored.run_id if stored else self._make_run_id(run)
        start_time = _to_milliseconds(run.started)
        artifact_uri = rows.locate_run_files(self._files_location, run_id)
        page = self._build_page(run, run_id)
        run_rows = self._build_rows(run, page, run_id, start_time)
        packed_tags = run.pack() if self._draws_on_demand(run) else {}
        if packed_tags:
            run_rows.tags |= packed_tags
            artifact_uri = rows.DRAWING_PREFIX + artifact_uri
        else:
            self._upload_files(run, page, run_id, start_time, artifact_uri)
        self._remember_written(run, run_rows, artifact_uri)
        return run_rows

    def _draws_on_demand(self, run: Run) -> bool:
        """Return whether a run's files should be left to the artifact plug-in.

        A server draws for any client. Local files need the plug-in wherever they are read, so they are left to it only
        in a large sweep.
        """
        if self._files_location.startswith(SERVED_FILES_SCHEME):
            return bool(self._destination.bulk_writer and self._destination.bulk_writer.draws_served_files)
        return self._files_location.startswith("file:") and self._has_plug_in and run.is_one_of_many

    def _make_run_id(self, run: Run) -> str:
        """Return the id of a new run.

        Ids grow with time, so that the store's indexes are written only at their ends. A write that is tried again
        gets the same id, so it cannot double a run whose first request arrives late.
        """
        digest = hashlib.sha256(f"{self._owner.issue_mark()} {self.id} {run.content}".encode()).hexdigest()
        return f"{_to_milliseconds(run.finished):012x}{digest[:20]}"

    def _build_page(self, run: Run, run_id: str) -> Page:
        return run.page(PageLocation(self._destination.find_experiment_id, self.id, run_id))

    def _upload_files(self, run: Run, page: Page, run_id: str, start_time: int, artifact_uri: str) -> None:
        if files := {**run.files(), **render_page_files(page, run_id, start_time)}:
            self._destination.check_workspace()
            self._client_writer.upload_files(artifact_uri, files)
            self._destination.check_workspace()

    def _build_rows(self, run: Run, page: Page, run_id: str, start_time: int) -> RunRows:
        """Return a run with names and values that MLflow accepts."""
        description = clean_value(page.description)
        tags = {clean_name(name): clean_value(value) for name, value in run.tags.items() if value}
        tags |= list_page_tags(page)
        tags |= {CONTENT_TAG: run.content, MARK_TAG: self._owner.issue_mark()}
        tags[DESCRIPTION_HASH_TAG] = hash_text(description)
        if shown_description := self._user_notes.get(run.identity, description):
            tags[DESCRIPTION_TAG] = shown_description
        dataset = None
        if page.dataset:
            name, digest = page.dataset
            dataset = (clean_value(name)[: rows.MAX_DATASET_NAME_LENGTH], digest)
        parameters = {
            clean_name(name): clean_value(value) for name, value in run.parameters.items() if value is not None
        }
        return RunRows(
            run_id=run_id,
            name=_clean_run_name(run),
            status=run.status,
            start_time=start_time,
            end_time=None if run.status == RUNNING else _to_milliseconds(run.finished),
            parameters=parameters,
            metrics=[(clean_name(name), float(value), step) for name, value, step in run.metrics],
            tags=tags,
            dataset=dataset,
        )


def _is_up_to_date(stored: StoredRun, run: Run) -> bool:
    """Return whether a stored run was written, in whole or in part, from all that `run` holds."""
    if run.is_provisional:
        # A final summary's revision starts with that of the provisional one that has the same values.
        return stored.revision.startswith(run.revision)
    return not run.is_step and stored.revision == run.revision


def _clean_run_name(run: Run) -> str:
    return clean_value(run.name)[: rows.MAX_NAME_LENGTH]


def _to_milliseconds(seconds: float) -> int:
    return round(seconds * 1000)

"""This module checks an archive: it runs the trials again, and compares their outcomes with the archived ones."""

import json
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from causal_tasks.data.dataset import Dataset
from causal_tasks.errors import InputError, quote_names
from causal_tasks.llm.settings import Llm
from causal_tasks.plug_ins.loading import collect_sources
from causal_tasks.records import Labels, Outcome, TrialRecord
from causal_tasks.runtime.progress import display_progress, hide_progress
from cluster.software import read_versions
from sweeps.archive.contents import ArchivedSweep
from sweeps.archive.rerunning import Rerun, import_replies, isolate, rerun_trials
from sweeps.archive.sampling import sample_records
from sweeps.archive.stored_trials import TrialRestorer
from sweeps.archive.tables import copy_supplied_tables, read_tables
from sweeps.spec.document import Spec, Trainers, load_spec
from sweeps.storage.differences import list_differences
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan, make_plan
from sweeps.tasks.trial import Trial

# Ray takes about this long to start, so less work is done sooner on one CPU.
_MAX_SECONDS_WITHOUT_RAY = 10
_REASONS_BY_STATUS = {"timeout": "they ran past their time limit when the author ran them"}
_NO_RESULT = "they have no result, since the sweep was not finished"
_NOT_PLANNED = "The spec gives no trial with this key. The spec, a module, a file or a method's version differs."
_SOURCE_HASH = "causal-sweeps source"


@dataclass
class Verification:
    """A `Verification` holds what `verify_archive` found.

    Attributes:
        total: The number of trials in the archive.
        checked: The number of trials that were run again and compared.
        file_differences: A sentence for each file or table that is not as it was.
        trial_differences: A sentence for each way in which a trial differs, by its key. The archive's value is first.
        unchecked: The number of trials that could not be checked, by the reason. Those outside a sample are not here.
        notes: Sentences on what else was not checked.
    """

    total: int
    checked: int = 0
    file_differences: list[str] = field(default_factory=list)
    trial_differences: dict[str, list[str]] = field(default_factory=dict)
    unchecked: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    @property
    def has_differences(self) -> bool:
        """This is true if any file or trial differs."""
        return bool(self.file_differences or self.trial_differences)


def list_version_differences(sweep: ArchivedSweep) -> list[tuple[str, str, str]]:
    """Return the name, the author's version and this machine's, for each piece of software that differs."""
    archived = {name: {version} for name, version in sweep.archive.manifest.software.items()}
    environments = {id(record.outcome.software): record.outcome.software for record in sweep.records.values()}
    for environment in environments.values():
        for name, version in environment.items():
            archived.setdefault(name, set()).add(version)
    here = read_versions(archived.keys() - {"python", _SOURCE_HASH, ""})
    return [
        (name, ", ".join(sorted(versions)), here[name])
        for name, versions in archived.items()
        if name in here and versions != {here[name]}
    ]


def verify_archive(
    sweep: ArchivedSweep,
    *,
    sample: int | None = None,
    seed: int = 0,
    data_folder: Path | None = None,
    cpus: int | None = None,
    shows_progress: bool = True,
) -> Verification:
    """Run an archive's trials again in a temporary workspace, and compare the results. This runs the author's code.

    Args:
        sweep: The open archive.
        sample: The number of trials to run. The default is all that can be checked.
        seed: The seed that picks the sample.
        data_folder: A folder with the tables that the archive lacks, as an absolute path.
        cpus: The most CPUs to use.
        shows_progress: Whether to show a progress line.

    Raises:
        InputError: If the archive's spec cannot be read, or the trials cannot be started.
    """
    workspace = Workspace(sweep.archive.folder.with_name("rerun"))
    with isolate(sweep.folder, workspace):
        verifier = _Verifier(sweep, workspace)
        with display_progress("Planning the archive's trials") if shows_progress else hide_progress():
            verifier.load_replies()
            verifier.load_tables(data_folder)
            verifier.plan_spec()
            trials = verifier.prepare_trials()
            verifier.compare_with_plan([sweep.records[key] for key in trials])
        records = sample_records([sweep.records[key] for key in trials], sample or len(trials), seed)
        if records:
            seconds = sum(record.outcome.metrics.get("seconds", 0) for record in records)
            if cpus is None and seconds < _MAX_SECONDS_WITHOUT_RAY:
                cpus = 1
            plan = verifier.make_plan([trials[record.key] for record in records])
            verifier.compare(records, rerun_trials(plan, workspace, cpus, shows_progress))
    return verifier.verification


class _Verifier:
    """A `_Verifier` takes one archive through the steps of a verification, and notes what each finds."""

    def __init__(self, sweep: ArchivedSweep, workspace: Workspace) -> None:
        self.verification = Verification(len(sweep.records), file_differences=list(sweep.archive.changes))
        self._sweep = sweep
        self._workspace = workspace
        # The author's place for checkpoints is not the reader's to write to.
        self._spec: Spec = load_spec(sweep.folder / sweep.inputs.spec_name).with_settings(trainers=Trainers())
        self._restorer = TrialRestorer(self._spec, sweep.inputs)
        self._tables: dict[str, Dataset] = {}
        self._missing_table_reason = ""
        self._planned: dict[str, Trial] | None = None
        self._planned_llms: dict[str, Llm] = {}

    def load_replies(self) -> None:
        """Put the archive's LLM replies into the new workspace."""
        if self._sweep.replies_path.is_file():
            try:
                import_replies(self._sweep.replies_path, self._workspace)
            except InputError as error:
                message = str(error).replace(f"{self._sweep.archive.folder}/", "")
                self.verification.file_differences.append(message)

    def load_tables(self, data_folder: Path | None) -> None:
        """Read the tables that the trials need. Each counts only if its rows have the hash that the trials name."""
        sweep = self._sweep
        absent = [table for table in sweep.inputs.list_tables() if not (sweep.folder / table.name).exists()]
        other_names = copy_supplied_tables(absent, data_folder, sweep.folder) if data_folder else []
        needed = {trial.data.table for trial in sweep.trials.values() if trial.data.table}
        if not needed:
            return
        found = read_tables(self._spec, sweep.inputs, data_folder)
        self._tables = {table_hash: table for table_hash, table in found.by_hash.items() if table_hash in needed}
        for table_hash in needed - self._tables.keys():
            with suppress(InputError, OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
                table = sweep.workspace.read_table(table_hash)
                if table.content_hash() == table_hash:
                    self._tables[table_hash] = table
        if needed <= self._tables.keys():
            return

        missing_names = [table.name for table in absent if not (sweep.folder / table.name).exists()]
        missing_names += [name for name in sweep.inputs.objects if name.startswith("<table")]
        causes = list(found.catalogue_errors[:1])
        if other_names and (found.by_hash.keys() - needed or not missing_names):
            causes.append(f"The hash of {quote_names(other_names)} is not that of the author's table.")
            self.verification.file_differences.append(f"In {data_folder}: {causes[-1]}")
        if missing_names and data_folder:
            causes.append(f"{data_folder} has no file with the rows of {quote_names(missing_names)}.")
        elif missing_names:
            causes.append(f"Name a folder that has {quote_names(missing_names)} with --data.")
        details = " ".join(causes) or "The tables that the spec names give other rows here."
        self._missing_table_reason = f"their table is missing. {details.removesuffix('.')}"

    def plan_spec(self) -> None:
        """Plan the archive's spec if that is possible, so that the trials are known to follow from it."""
        sweep = self._sweep
        if sweep.is_search:
            obstacle = "The search itself was not repeated"
        elif sweep.inputs.objects:
            obstacle = "The spec held Python objects, and cannot be planned"
        elif not all((sweep.folder / table.name).exists() for table in sweep.inputs.list_tables()):
            obstacle = "The spec cannot be planned without the files of all its tables"
        else:
            try:
                plan = make_plan(self._spec)
            except InputError as error:
                cause = str(error).replace(f"{sweep.folder}/", "").rstrip(".")
                obstacle = f"The spec cannot be planned here ({cause})"
            else:
                self._planned = {trial.key: trial for trial in plan.trials}
                self._planned_llms = dict(plan.llms)
                return
        self.verification.notes.append(f"{obstacle}. Trials were run with the settings that the archive gives each.")

    def prepare_trials(self) -> dict[str, Trial]:
        """Return the trials that can be checked, ready to run and by key, and count the others."""
        trials = {}
        for key, stored in self._sweep.trials.items():
            reason = self._explain_unchecked(stored)
            has_failed = self._sweep.records[key].outcome.status == "failed"
            if reason is None:
                try:
                    trials[key] = (self._planned or {}).get(key) or self._restorer.restore(stored, has_failed)
                except InputError as error:
                    reason = f"they cannot run here. {str(error).rstrip('.')}"
            if reason is not None:
                self.verification.unchecked[reason] += 1
        return trials

    def make_plan(self, trials: Sequence[Trial]) -> Plan:
        """Return a plan of just these trials."""
        names = {label.partition(" ")[0] for trial in trials for label in trial.requested_metrics}
        spec = replace(self._spec, settings=self._spec.settings.model_copy(update={"metrics": tuple(sorted(names))}))
        llms = self._planned_llms | self._restorer.llms
        return Plan(spec.settings.name, spec, trials, self._tables, llms, collect_sources())

    def compare_with_plan(self, records: Sequence[TrialRecord]) -> None:
        """Note each of these trials that does not follow from the spec. This runs none, so it needs no sample."""
        if self._planned is None:
            return
        differences = self.verification.trial_differences
        for record in records:
            if record.key not in self._planned:
                differences[record.key] = [_NOT_PLANNED]
            elif columns := _list_relabelled_columns(record.labels, self._planned[record.key].labels):
                differences[record.key] = [f"The spec gives this trial another {quote_names(columns)}."]

    def compare(self, records: Sequence[TrialRecord], rerun: Rerun) -> None:
        """Note how each of these archived trials differs from its new outcome."""
        for record in records:
            outcome = rerun.outcomes[record.key]
            if outcome.status == "timeout":
                self.verification.unchecked["they ran past their time limit here"] += 1
                continue
            self.verification.checked += 1
            differences = list(self._compare_prior(record, rerun))
            differences += list_differences(record.outcome, outcome)
            differences += _explain_failure(record.outcome, outcome)
            if differences:
                self.verification.trial_differences.setdefault(record.key, []).extend(differences)

    def _explain_unchecked(self, trial: Trial) -> str | None:
        status = self._sweep.records[trial.key].outcome.status
        if status not in ("ok", "failed"):
            return _REASONS_BY_STATUS.get(status, _NO_RESULT)
        if trial.data.table and trial.data.table not in self._tables:
            return self._missing_table_reason
        if status == "failed" and any(self._sweep.priors[task.key] is None for task in trial.prior_tasks):
            return "they failed before the LLM had given their prior"
        return self._sweep.archive.manifest.unverifiable.get(trial.key)

    def _compare_prior(self, record: TrialRecord, rerun: Rerun) -> Iterator[str]:
        for task in self._sweep.trials[record.key].prior_tasks:
            archived = self._sweep.priors[task.key]
            repeated = rerun.priors.get(task.key)
            if archived and repeated and archived.prior != repeated.prior:
                yield "The LLM's replies give another prior than the archived one."


def _explain_failure(archived: Outcome, repeated: Outcome) -> Iterator[str]:
    """Yield the cause of a failure here, unless the author's trial failed in the same way."""
    if repeated.status == "blocked":
        yield f"Here it was blocked: {repeated.error.partition(' Import a cache')[0]}"
    is_same_failure = archived.status == "failed" and _name_exception(archived.error) == _name_exception(repeated.error)
    if repeated.status == "failed" and not is_same_failure:
        yield f"Here it failed: {repeated.error}"


def _name_exception(error: str) -> str:
    """Return the exception that an error names. The rest may have paths and addresses, or may have been left out."""
    name, separator, _ = error.partition(": ")
    return name if separator and name.isidentifier() else ""


def _list_relabelled_columns(archived: Labels, planned: Labels) -> list[str]:
    """Return the columns in which the results describe a trial otherwise than its spec does. Paths do not count."""
    archived_columns = archived.get_columns()
    columns = []
    for name, value in planned.get_columns().items():
        archived_value = archived_columns.get(name)
        is_path = name in ("dataset", "fit.graph") or "/" in f"{value}{archived_value}"
        if not is_path and json.dumps(value, sort_keys=True) != json.dumps(archived_value, sort_keys=True):
            columns.append(name)
    return columns

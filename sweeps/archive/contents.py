"""This module reads the sweep in an archive, without running any of its code."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.io.text import write_bytes
from causal_tasks.io.yaml_files import parse_yaml
from causal_tasks.plug_ins.command_line import RUN_KEY, join_command, split_command
from causal_tasks.plug_ins.folders import list_files
from causal_tasks.priors.elicitation.recipe import ElicitedPrior
from causal_tasks.records import TrialRecord
from causal_tasks.runtime.progress import display_progress
from dashboards.report.formats.folder import PAGE_FILE, write_folder
from sweeps.archive.container import INPUTS_FOLDER, UnpackedArchive, describe_damage, unpack_archive
from sweeps.archive.ledger_copy import report_damage, restore_ledger
from sweeps.storage.inputs.record import SweepInputs, check_relative_name, get_copy_path, read_inputs
from sweeps.storage.inputs.replies import REPLIES_FILE
from sweeps.storage.ledger import Ledger
from sweeps.storage.reporting import render_report
from sweeps.storage.workspace import Workspace
from sweeps.tasks.trial import Trial, collect_prior_keys

_PLUG_IN_KEYS = ("method", "mechanism", "metrics")
_CODE_SUFFIXES = (".py", ".pyc", ".so", ".r", ".jl", ".sh")


@dataclass(frozen=True)
class ArchivedSweep:
    """An `ArchivedSweep` is the content of an archive.

    Attributes:
        archive: The unpacked archive.
        workspace: A temporary workspace with the archive's results.
        inputs: The sweep's modules, files and tables.
        folder: The folder of the portable spec.
        is_search: Whether the sweep is a search, whose trials its spec does not list.
        trials: The distinct trials, by key. Those of a search are followed by those of its final test.
        records: The record of each of those trials, by key.
        priors: The priors that LLMs gave, by key.
    """

    archive: UnpackedArchive
    workspace: Workspace
    inputs: SweepInputs
    folder: Path
    is_search: bool
    trials: Mapping[str, Trial]
    records: Mapping[str, TrialRecord]
    priors: Mapping[str, ElicitedPrior | None]

    @property
    def replies_path(self) -> Path:
        """The LLM replies are in this file, if there are any."""
        return self.archive.folder / REPLIES_FILE

    def check_unchanged(self) -> None:
        """Raise `InputError` if the archive was changed after its export."""
        if changes := self.archive.changes:
            raise InputError(
                f"{self.archive.path} is not as it was exported: {changes[0]!r} `verify` lists what differs."
            )

    def list_code_files(self) -> list[str]:
        """Return the files of code that the archive holds, whether or not its own list of modules has them."""
        files = (file for file in self.folder.rglob("*") if file.suffix.lower() in _CODE_SUFFIXES)
        names = {file.relative_to(self.folder).as_posix() for file in files}
        if self.list_commands():
            # A program may be in any language, and may run any file.
            names.update(file.relative_to(self.folder).as_posix() for file in list_files(self.folder))
            names.update(file.name for file in self.inputs.files if file.kind == "module")
            names.discard(self.inputs.spec_name)
        return sorted(names)

    def list_commands(self) -> list[str]:
        """Return each command line that the spec or a trial has, with the values of its placeholders left out."""
        entries = [{**trial.parameters, "method": trial.method} for trial in self.trials.values()]
        return sorted(set(_find_commands([self._read_spec(), entries])))

    def list_plug_ins(self) -> list[str]:
        """Return each `module:name` that the spec or a trial names. It may also stand for installed code."""
        names = {name for trial in self.trials.values() for name in list_trial_plug_ins(trial)}
        names.update(_find_plug_ins(self._read_spec()))
        return sorted(names)

    def _read_spec(self) -> Any:
        spec_path = self.folder / self.inputs.spec_name
        return parse_yaml(spec_path.read_text(errors="replace"), self.inputs.spec_name)


def list_trial_plug_ins(trial: Trial) -> list[str]:
    """Return the user's own method, mechanism and metrics that a trial calls."""
    mechanism = trial.data.simulation.mechanism if trial.data.simulation else ""
    metrics = [label.partition(" ")[0] for label in trial.requested_metrics]
    return [name for name in (trial.method, mechanism, *metrics) if ":" in name]


def _find_commands(value: Any) -> Iterator[str]:
    """Yield whatever stands under `run` in an entry that may name a built-in method, however it is written."""
    if isinstance(value, Mapping):
        if RUN_KEY in value and "method" in value and not _is_one_plug_in(value["method"]):
            try:
                yield join_command(split_command(value[RUN_KEY]))
            except ValueError:
                yield str(value[RUN_KEY])
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _find_commands(item)


def _is_one_plug_in(method: Any) -> bool:
    return isinstance(method, str) and ":" in method


def _find_plug_ins(value: Any, is_plug_in: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _find_plug_ins(item, is_plug_in or key in _PLUG_IN_KEYS)
    elif isinstance(value, list):
        for item in value:
            yield from _find_plug_ins(item, is_plug_in)
    elif is_plug_in and ":" in str(value):
        yield str(value)


@contextmanager
def open_archive(path: Path) -> Iterator[ArchivedSweep]:
    """Read an archive into a temporary folder, which is removed when the block ends.

    Raises:
        InputError: If the file is no archive, is damaged, or is from a later release.
    """
    with unpack_archive(path) as archive:
        workspace = restore_ledger(archive)
        trials: dict[str, Trial] = {}
        records: dict[str, TrialRecord] = {}
        with report_damage(path), Ledger(workspace) as ledger:
            for name in ledger.list_sweep_names():
                for trial, record in zip(ledger.read_trials(name), ledger.read_records(name), strict=True):
                    trials.setdefault(trial.key, trial)
                    records.setdefault(record.key, record)
            prior_keys = collect_prior_keys(trials.values())
            priors = {key: ledger.read_elicited_prior(key) for key in prior_keys}
            _, details = ledger.read_spec(archive.manifest.name)
            inputs = _read_inputs_without_paths(details, path)
        folder = _place_inputs(archive, inputs)
        yield ArchivedSweep(archive, workspace, inputs, folder, "objectives" in details, trials, records, priors)


def _read_inputs_without_paths(details: Mapping[str, Any], path: Path) -> SweepInputs:
    """Return an archive's inputs. A path among them would have a reader's own file taken for the author's."""
    inputs = read_inputs(details)
    if inputs is None or any(file.path for file in inputs.files):
        raise describe_damage(path, "its list of files is not that of an archive")
    return inputs


def _place_inputs(archive: UnpackedArchive, inputs: SweepInputs) -> Path:
    """Move the portable spec and its files to a folder that has the name they need, and return it."""
    if not (archive.folder / INPUTS_FOLDER / inputs.spec_name).is_file():
        raise describe_damage(archive.path, "it lacks its spec")
    folder = archive.folder.with_name("spec") / (inputs.folder_name or INPUTS_FOLDER)
    folder.parent.mkdir(parents=True)
    return (archive.folder / INPUTS_FOLDER).rename(folder)


@display_progress("Writing the report")
def rebuild_report(path: Path, folder: Path, metric: str | None, with_inputs: bool) -> Path:
    """Write the report of an archive to a folder, and return the path of its page. Nothing goes to MLflow.

    `metric` and `with_inputs` are as for `render_report`.

    Raises:
        InputError: If the archive cannot be read or was changed after its export, or the folder cannot be written.
    """
    with open_archive(path) as sweep, report_damage(path):
        sweep.check_unchanged()
        for file in sweep.inputs.list_other_files():
            write_bytes(get_copy_path(sweep.workspace, file.sha256), (sweep.folder / file.name).read_bytes())
        replies = sweep.replies_path.read_bytes() if sweep.replies_path.is_file() else None
        files = render_report(sweep.archive.manifest.name, sweep.workspace, metric, with_inputs, replies)
        for name in files:
            check_relative_name(name)
    write_folder(files, folder)
    return folder / PAGE_FILE

"""This module gathers one sweep from a workspace into an archive. It runs none of the sweep's code."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from causal_tasks.errors import InputError, quote_names
from causal_tasks.io.text import check_writable, write_bytes
from causal_tasks.io.yaml_files import format_yaml, parse_yaml
from causal_tasks.llm.credential_finder import CredentialFinder
from causal_tasks.llm.gateway.cache import ReplyCache
from causal_tasks.priors.reasons import REASONS_FILE
from causal_tasks.runtime.progress import display_progress
from sweeps.archive.container import INPUTS_FOLDER, Content, Manifest, read_manifest, write_archive
from sweeps.archive.ledger_copy import LEDGER_FORMAT, format_rows, read_sweep_rows
from sweeps.archive.privacy import RowCleaner
from sweeps.archive.tables import copy_table, read_tables
from sweeps.spec.document import load_spec
from sweeps.storage.inputs.record import SweepInputs, read_as_it_was, read_inputs
from sweeps.storage.inputs.replies import REPLIES_FILE, export_replies, list_reply_keys, may_quote_rows
from sweeps.storage.ledger import Ledger
from sweeps.storage.reporting import find_final_test
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plug_ins import hash_path
from sweeps.tasks.trial import Trial

# A report reads these files of a trial. When a built-in method writes them, they hold no rows of its table.
_SUMMARY_FILES = (REASONS_FILE, "effects.csv")
_PROMPTS_WITHHELD = "their prompts may quote a table that the archive leaves out"
_LOST_REPLIES = "the author's cache no longer had their LLM replies"
_NO_TRANSCRIPT = "they left no transcript, so their LLM replies are not in the archive"


@dataclass(frozen=True)
class ExportSummary:
    """An `ExportSummary` says what went into an archive.

    Attributes:
        manifest: The archive's manifest, without its hashes.
        statuses: The number of trials with each status.
        inputs: The sweep's modules, files and tables.
        reply_count: The number of LLM replies.
        warnings: What the author should know before sharing the archive.
    """

    manifest: Manifest
    statuses: Counter[str]
    inputs: SweepInputs
    reply_count: int
    warnings: Sequence[str]


@display_progress("Exporting")
def export_sweep(name: str, workspace: Workspace, path: Path, with_tables: bool = False) -> ExportSummary:
    """Write a sweep, or a search with its final test, to an archive.

    Args:
        name: The name of the sweep.
        workspace: The workspace that holds it. The sweep may be running.
        path: The archive's file. An earlier archive of the same sweep is replaced, and no other file is.
        with_tables: Whether to include the user's tables, and all that may quote their rows.

    Raises:
        InputError: If there is no such sweep, one of its modules or files cannot be had as it was or holds a
            credential, or the file cannot be written.
    """
    name = name.removesuffix("/held-out")
    _check_target(path, name)
    rows, trials = read_sweep_rows(workspace, _list_sweep_names(name, workspace))
    sweep = next(row for row in rows["sweeps"] if row["name"] == name)
    inputs = read_inputs(sweep["details"]) or _assume_no_inputs(name, sweep["spec"], sweep["details"])
    credentials = CredentialFinder(inputs.spec)
    statuses = {row["key"]: row["status"] for row in rows["trials"]}

    with tempfile.TemporaryDirectory(prefix="causal-sweeps-") as temporary:
        folder = Path(temporary, INPUTS_FOLDER)
        _restore_inputs(inputs, workspace, folder)
        private_tables = {trial.data.table for trial in trials if trial.data.table}
        members: dict[str, Content] = {}
        warnings = []
        if with_tables:
            warnings += _restore_tables(inputs, folder)
            shared_tables, members = _gather_tables(private_tables, inputs, workspace, folder)
            private_tables -= shared_tables

        unverifiable = RowCleaner(inputs, trials, workspace, credentials, private_tables).clean(rows)
        unverifiable |= _explain_missing_replies(trials, statuses, workspace, with_tables)
        write_bytes(folder / inputs.spec_name, sweep["details"]["inputs"]["spec"].encode())
        files = sorted(file for file in folder.rglob("*") if file.is_file())
        members |= {file.relative_to(temporary).as_posix(): file for file in files}
        members |= format_rows(rows)
        if replies := export_replies(trials, workspace, with_rows=with_tables):
            members[REPLIES_FILE] = replies
        _check_has_no_credentials(members, credentials)
        members |= dict(_list_trial_files(trials, workspace, private_tables, credentials))

        manifest = Manifest(
            name=name,
            ledger_format=LEDGER_FORMAT,
            software=sweep["details"].get("software", {}),
            git=sweep["details"].get("git"),
            has_tables=with_tables,
            unverifiable=unverifiable,
        )
        write_archive(path, manifest, members)
    # The first line of the replies is a header.
    reply_count = replies.count(b"\n") - 1 if replies else 0
    return ExportSummary(manifest, Counter(statuses.values()), inputs, reply_count, warnings)


def _check_target(path: Path, name: str) -> None:
    check_writable(path)
    if not path.exists():
        return
    with suppress(InputError):
        if read_manifest(path).name == name:
            return
    raise InputError(f"{path} exists, and is not an earlier archive of {name!r}. Name another --out.")


def _list_sweep_names(name: str, workspace: Workspace) -> list[str]:
    with Ledger(workspace) as ledger:
        _, details = ledger.read_spec(name)
        test_name = find_final_test(name, ledger.list_sweep_names()) if "objectives" in details else None
    return [name, test_name] if test_name else [name]


def _assume_no_inputs(name: str, spec_text: str, details: Mapping[str, Any]) -> SweepInputs:
    """Return the inputs of a sweep that was registered without them, if it is known to have needed no files."""
    if details.get("files") != {} or "llms" in details or '"<' in spec_text:
        raise InputError(
            f"The workspace has no copy of the modules and files of {name!r}, because an earlier release ran it. "
            "Run the sweep again, which reuses its results, and then export it."
        )
    return SweepInputs(spec=format_yaml({**parse_yaml(spec_text, "the spec"), "name": name}))


def _restore_inputs(inputs: SweepInputs, workspace: Workspace, folder: Path) -> None:
    """Write the portable spec, and its modules and files as they were, to a folder."""
    write_bytes(folder / inputs.spec_name, inputs.spec.encode())
    for file in inputs.list_other_files():
        content = read_as_it_was(file, workspace)
        if content is None:
            raise InputError(
                f"{file.path} has changed or gone since the sweep ran, and the workspace has no copy of it. It keeps "
                "none of a file that holds a credential. Put the file back, or run the sweep again, and then export it."
            )
        write_bytes(folder / file.name, content)


def _restore_tables(inputs: SweepInputs, folder: Path) -> list[str]:
    """Copy the tables that are as they were to the folder, and return a warning about any others."""
    changed_names = []
    for table in inputs.list_tables():
        source = Path(table.path)
        target = folder / table.name
        if source.exists():
            copy_table(source, target)
        # It is the copy that is hashed, since the original could change in between.
        if target.exists() and hash_path(target) == table.sha256:
            continue
        changed_names.append(table.name)
        if target.is_dir():
            shutil.rmtree(target)
        else:
            target.unlink(missing_ok=True)
    if not changed_names:
        return []
    return [
        f"These files have changed or gone since the sweep ran, and are left out: {quote_names(changed_names)}. "
        "The archive holds the rows that the trials read from them."
    ]


def _gather_tables(
    hashes: Collection[str], inputs: SweepInputs, workspace: Workspace, folder: Path
) -> tuple[set[str], dict[str, Content]]:
    """Return which of these tables are the user's own, and the workspace's copies of those that have no file."""
    if not hashes or not (inputs.list_tables() or inputs.objects):
        return set(), {}
    found = read_tables(load_spec(folder / inputs.spec_name), inputs)
    if found.catalogue_errors:
        raise InputError(f"The catalogue's tables must be told from yours, but: {found.catalogue_errors[0]}")
    own_hashes = set(hashes) - found.public_hashes
    members: dict[str, Content] = {}
    for table_hash in sorted(own_hashes - found.by_hash.keys()):
        # This raises an error if the copy is gone.
        workspace.read_table(table_hash)
        members[f"tables/{table_hash}.npz"] = workspace.folder / "tables" / f"{table_hash}.npz"
    return own_hashes, members


def _explain_missing_replies(
    trials: Sequence[Trial], statuses: Mapping[str, str], workspace: Workspace, with_tables: bool
) -> dict[str, str]:
    """Return the reason for each finished trial whose replies the archive lacks, by key."""
    reasons = {}
    with ReplyCache(workspace.folder) as replies:

        @cache
        def has_lost_replies(task_key: str) -> bool:
            return any(replies.get(key) is None for key in list_reply_keys(task_key, workspace))

        for trial in trials:
            if statuses[trial.key] not in ("ok", "failed"):
                continue
            records_all_questions = statuses[trial.key] == "ok" and ":" not in trial.method
            asking_tasks = [*trial.prior_tasks, trial] if trial.model else trial.prior_tasks
            if trial.model and may_quote_rows(trial) and not with_tables:
                reasons[trial.key] = _PROMPTS_WITHHELD
            elif trial.model and not records_all_questions and not list_reply_keys(trial.key, workspace):
                reasons[trial.key] = _NO_TRANSCRIPT
            elif any(has_lost_replies(task.key) for task in asking_tasks):
                reasons[trial.key] = _LOST_REPLIES
    return reasons


def _list_trial_files(
    trials: Sequence[Trial], workspace: Workspace, private_tables: Collection[str], credentials: CredentialFinder
) -> Iterator[tuple[str, Path]]:
    """Yield the trials' files. For a private table, that leaves out models, pictures and all of a user's own method."""
    for trial in trials:
        for name, content in workspace.read_files(trial.key).items():
            is_summary = name in _SUMMARY_FILES and not may_quote_rows(trial)
            if (is_summary or trial.data.table not in private_tables) and not credentials.has_credential(content):
                yield f"trials/{trial.key}/{name}", workspace.get_files_folder(trial.key) / name


def _check_has_no_credentials(members: Mapping[str, Content], credentials: CredentialFinder) -> None:
    """Refuse a credential that cannot be taken out, because the trials' keys depend on the file that holds it."""
    for name, content in members.items():
        if credentials.has_credential(content.read_bytes() if isinstance(content, Path) else content):
            raise InputError(
                f"{name.removeprefix(f'{INPUTS_FOLDER}/')} seems to hold a key or a password, so nothing was written. "
                "Read it from an environment variable, run the sweep again, and then export it."
            )

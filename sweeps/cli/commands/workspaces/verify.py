"""The command `verify` runs the trials of an archive again, and reports each result that differs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from causal_tasks.errors import InputError
from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write, write_table

if TYPE_CHECKING:
    from sweeps.archive.contents import ArchivedSweep
    from sweeps.archive.verify import Verification


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="Give an archive that `export` wrote.")
    parser.add_argument(
        "--sample",
        type=int,
        metavar="N",
        help="Run only N trials, spread over the configurations. By default, all run.",
    )
    options.add_seed(parser, "the choice of the sample")
    parser.add_argument("--data", metavar="DIR", type=Path, help="Take the tables that the archive lacks from here.")
    parser.add_argument(
        "--dry-run", action="store_true", help="Only say which code would run, and which versions differ."
    )
    options.add_cpu_limit(parser)


def _run(arguments: Namespace) -> int:
    from causal_tasks.randomness import check_seed
    from sweeps.archive.contents import open_archive
    from sweeps.archive.verify import list_version_differences, verify_archive

    for option, value in (("--sample", arguments.sample), ("--cpus", arguments.cpus)):
        if value is not None and value < 1:
            raise InputError(f"{option} must be 1 or more, got {value}.")
    seed = check_seed(arguments.seed)
    data_folder = arguments.data.expanduser().absolute() if arguments.data else None
    if data_folder and not data_folder.is_dir():
        raise InputError(f"--data names {data_folder}, which is not a folder.")

    with open_archive(arguments.file.expanduser()) as sweep:
        _announce(sweep)
        if versions := list_version_differences(sweep):
            write("These versions differ from the author's, which may change results:\n")
            write_table(["software", "archive", "here"], versions)
        if arguments.dry_run:
            say("Nothing was run, and so nothing was verified.")
            return ExitStatus.OK
        verification = verify_archive(
            sweep, sample=arguments.sample, seed=seed, data_folder=data_folder, cpus=arguments.cpus
        )
    _write_findings(verification, sweep)
    if verification.has_differences:
        return ExitStatus.FAILED
    if not verification.checked:
        reason = next(iter(verification.unchecked), "the archive has none")
        raise InputError(_make_printable(f"Nothing was verified, because no trial could be checked: {reason}."))
    return ExitStatus.OK


def _announce(sweep: "ArchivedSweep") -> None:
    """Say what the archive is, and which of its code is about to run."""
    manifest = sweep.archive.manifest
    lines = [f"The archive holds the sweep {manifest.name!r}, with {_count_trials(len(sweep.records))}."]
    if git := manifest.git:
        state = ", with changes that were not committed" if git.get("dirty") else ""
        lines.append(f"It ran at the git commit {git.get('commit')}{state}.")
    files = sweep.list_code_files()
    plug_ins = sweep.list_plug_ins()
    commands = sweep.list_commands()
    if files or plug_ins or commands:
        lines.append("warning: This will run the author's code, which can do whatever you can on this machine.")
        if plug_ins or not commands:
            lines.append(f"It calls: {', '.join(plug_ins) or 'nothing by name'}")
        lines += [f"It runs: {command}" for command in commands]
        lines.append(f"Its files: {', '.join(files) or 'none, so the code must be installed here'}")
    else:
        lines.append("Verifying will run the author's code if there is any. This archive has only built-in methods.")
    for line in lines:
        say(_make_printable(line))


def _write_findings(verification: "Verification", sweep: "ArchivedSweep") -> None:
    lines = [f"DIFFERS: {sentence}" for sentence in verification.file_differences]
    if verification.trial_differences:
        lines.append("Where two values are given, the first is the archive's and the second is this machine's.")
    for key, sentences in verification.trial_differences.items():
        labels = sweep.records[key].labels
        method = f"{labels.method} with the prior {labels.prior}" if labels.prior else labels.method
        lines.append(f"DIFFERS: trial {key}, {method} on {labels.dataset}, seed {labels.seed}")
        lines += [f"  {sentence}" for sentence in sentences]
    lines += [f"NOT CHECKED: {_count_trials(count)}: {reason}." for reason, count in verification.unchecked.items()]
    if verification.checked:
        lines += verification.notes
    lines.append(_summarise(verification))
    for line in lines:
        write(f"{_make_printable(line)}\n")


def _summarise(verification: "Verification") -> str:
    summary = f"Ran {verification.checked:,} of {_count_trials(verification.total)} again"
    if verification.trial_differences:
        summary += f": there are differences in {_count_trials(len(verification.trial_differences))}"
    elif verification.checked:
        summary += ": no result differs"
    if verification.file_differences:
        summary += ". Some files are not as they were"
    return f"{summary}."


def _count_trials(count: int) -> str:
    return "1 trial" if count == 1 else f"{count:,} trials"


def _make_printable(text: str) -> str:
    """Replace the control characters in a stranger's text, which could hide a line from the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


COMMAND = Command(
    name="verify",
    summary="Run an archive's trials again, and list each difference.",
    details="This runs the author's code, so use it only on an archive that you trust. The trials run in a temporary "
    "workspace, on the archive's LLM replies. The exit status is 1 if anything differs, and 2 if no trial could be "
    "checked.",
    examples=["verify demo.zip", "verify study.zip --sample 50 --data tables"],
    add_arguments=_add_arguments,
    run=_run,
)

"""This module runs a program on a table, in a temporary folder that holds only what the program is meant to see."""

import errno
import os
import signal
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.errors import InputError, shorten_text
from causal_tasks.llm.chat import Blocked
from causal_tasks.llm.credential_finder import CredentialFinder
from causal_tasks.methods.command.exchange import read_program_graph, write_columns, write_prior, write_table
from causal_tasks.methods.command.parameters import GRAPH_PLACEHOLDERS, CommandParameters
from causal_tasks.methods.command.process import FinishedProcess, run_process
from causal_tasks.plug_ins.command_line import fill_placeholders, split_option
from causal_tasks.priors.prior import Prior
from causal_tasks.runtime.workers import WORKER_VARIABLES

STDERR_FILE = "stderr.txt"
MEMORY_METRIC = "program_memory_gb"
_BYTES_PER_GB = 2**30
# R and Java take a seed as a signed integer of 32 bits.
_SEED_RANGE = 2**31
_QUOTED_LINES = 5
_MAX_QUOTED_LENGTH = 600
# These variables lead to the spec, the ledger or the catalogue, each of which may hold the true graph.
_WITHHELD_VARIABLES = ("OLDPWD", "CAUSAL_SWEEPS_WORKSPACE", "CAUSAL_SWEEPS_CACHE", "CAUSAL_SWEEPS_MIRROR")
_WITHHELD_PREFIXES = ("MLFLOW_", "RAY_")


class ProgramError(InputError):
    """A `ProgramError` says why a program gave no graph. Its note holds what the program printed."""


class ProgramTimeoutError(ProgramError):
    """A `ProgramTimeoutError` says that a program was ended at its time limit."""


def run_command(dataset: Dataset, prior: Prior | None, parameters: CommandParameters, context: Context) -> Result:
    """Run a program in any language, which reads a table and writes a graph file.

    Raises:
        Blocked: If the program is not installed on this machine.
        ProgramError: If it fails, exceeds a limit, or writes no graph of the table's columns.
    """
    launch = parameters.launch
    credentials = CredentialFinder(variables=launch.secret_variables)
    with tempfile.TemporaryDirectory(prefix="causal-sweeps-program-", ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary).resolve()

        def clean(text: str) -> str:
            return credentials.remove_from_text(text).replace(f"{folder}/program/", "").replace(f"{folder}/", "")

        graph_name = next(name for name in parameters.placeholders if name in GRAPH_PLACEHOLDERS)
        graph_path = folder / "output" / f"graph{Path(graph_name).suffix or '.csv'}"
        graph_path.parent.mkdir()
        paths = _write_inputs(dataset, prior, parameters, folder) | {graph_name: graph_path, "folder": folder}
        values = {name: str(path) for name, path in paths.items()} | {"seed": str(context.seed % _SEED_RANGE)}
        finished = _start_program(parameters, parameters.options | values, folder)
        outputs = {STDERR_FILE: clean(finished.stderr), "stdout.txt": clean(finished.stdout)}
        try:
            _check_ending(finished, launch.memory_gb)
            graph = read_program_graph(graph_path, dataset, detects_format=graph_name == "graph")
        except InputError as error:
            raise _describe_failure(error, outputs, clean) from None
    metrics = {"program_seconds": finished.seconds, "program_cpu_seconds": finished.cpu_seconds}
    if finished.peak_bytes:
        metrics[MEMORY_METRIC] = finished.peak_bytes / _BYTES_PER_GB
    return Result(graph, metrics=metrics, files={name: text.encode() for name, text in outputs.items() if text})


def _write_inputs(
    dataset: Dataset, prior: Prior | None, parameters: CommandParameters, folder: Path
) -> dict[str, Path]:
    """Write the program's files and its inputs, and return the path of each input by its placeholder."""
    parameters.program.write_copy(folder)
    paths = {name: folder / f"{name}.csv" for name in ("table", "columns", "prior")}
    write_table(dataset, paths["table"])
    if "columns" in parameters.placeholders:
        write_columns(dataset, paths["columns"])
    if "prior" in parameters.placeholders:
        write_prior(prior, dataset, paths["prior"])
    return paths


def _start_program(parameters: CommandParameters, values: Mapping[str, str], folder: Path) -> FinishedProcess:
    """Run the copy of the program that `folder` holds, with these values for its placeholders."""
    program = parameters.program
    launch = parameters.launch
    words = [fill_placeholders(word, values) for word in parameters.words]
    working_folder = folder / program.working_folder
    arguments = [
        _point_at_copy(word, folder / name, working_folder) if name else word
        for word, name in zip(words, program.arguments, strict=True)
    ]
    if program.arguments[0]:
        arguments[0] = str(folder / program.arguments[0])
    elif "/" in arguments[0]:
        # An environment's interpreter is not copied. Its links stay, since they are what selects the environment.
        arguments[0] = str(Path(launch.folder).absolute() / Path(arguments[0]).expanduser())
    max_bytes = launch.memory_gb * _BYTES_PER_GB if launch.memory_gb else None
    try:
        return run_process(arguments, working_folder, _make_environment(working_folder), launch.deadline, max_bytes)
    except OSError as error:
        if program.arguments[0] and error.errno in (errno.ENOENT, errno.ENOEXEC):
            raise ProgramError(
                f"{words[0]!r} cannot be started by itself. Put its interpreter before it in `run`, or give it a first "
                "line such as `#!/usr/bin/env Rscript`."
            ) from None
        if error.errno == errno.ENOENT:
            raise Blocked(
                f"The program {words[0]!r} was not found. Install it on every machine that runs trials, and put it on "
                "the PATH or give its full path."
            ) from None
        raise Blocked(f"The program {words[0]!r} cannot be started: {error.strerror}.") from None


def _point_at_copy(word: str, copy: Path, working_folder: Path) -> str:
    """Return a word that names a file or folder, changed only as far as it must be to name the copy.

    The word may also be read as something other than a path, as in `python -m package`.
    """
    option, text = split_option(word)
    if working_folder / text == copy:
        return word
    return option + (os.path.relpath(copy, working_folder) if copy.is_dir() else str(copy))


def _make_environment(working_folder: Path) -> dict[str, str]:
    """Return the user's environment, in which the program has one thread unless the user says otherwise."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in _WITHHELD_VARIABLES and not name.startswith(_WITHHELD_PREFIXES)
    }
    return WORKER_VARIABLES | inherited | {"PWD": str(working_folder)}


def _check_ending(finished: FinishedProcess, memory_gb: float | None) -> None:
    """Raise `ProgramError` unless the program ended by itself, and with success."""
    if finished.exceeded == "time":
        raise ProgramTimeoutError("The program ran past its time limit.")
    if finished.exceeded == "memory":
        raise ProgramError(f"The program ran out of its {memory_gb:g} GB of memory.")
    if finished.exit_status < 0:
        raise ProgramError(f"The program was ended by a signal: {signal.strsignal(-finished.exit_status)}.")
    if finished.exit_status:
        raise ProgramError(f"The program failed with exit status {finished.exit_status}.")


def _describe_failure(cause: InputError, outputs: Mapping[str, str], clean: Callable[[str], str]) -> ProgramError:
    """Return an error whose message ends with the program's last words, and whose notes hold all that it printed."""
    message = clean(str(cause))
    printed = outputs[STDERR_FILE].strip() or "".join(outputs.values()).strip()
    if lines := [line.strip() for line in printed.splitlines() if line.strip()]:
        # A trace has its cause first in some languages and last in others, so both ends are quoted.
        if len(lines) > 2 * _QUOTED_LINES:
            lines[_QUOTED_LINES:-_QUOTED_LINES] = ["..."]
        quoted = "".join(character for character in " | ".join(lines) if character.isprintable())
        message += f" It printed: {shorten_text(quoted, _MAX_QUOTED_LENGTH)}"
    error = type(cause)(message) if isinstance(cause, ProgramError) else ProgramError(message)
    for name, text in reversed(list(outputs.items())):
        if text:
            error.add_note(f"The program's {Path(name).stem}:\n{text}")
    return error


# `CommandParameters.adapt_method` narrows these declarations to what one program takes.
COMMAND = Method(
    run_command,
    CommandParameters,
    prior="optional",
    handles=("constraints", "time", "group", "intervened", "missing", "determined"),
)

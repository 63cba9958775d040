"""The command `show` prints one stored trial in full."""

from argparse import ArgumentParser, Namespace

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import write_json


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_trial(parser)
    parser.add_argument("--transcript", action="store_true", help="Add the LLM's prompts and replies.")
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from causal_tasks.dscm.verdict.results import VERDICT_TEXT_FILE
    from causal_tasks.methods.command.method import STDERR_FILE
    from sweeps.cli.printing.trial_details import describe_trial
    from sweeps.storage.ledger import Ledger
    from sweeps.storage.workspace import Workspace

    workspace = Workspace.from_folder(arguments.workspace)
    with Ledger(workspace) as ledger:
        trial, record = ledger.find_trial(arguments.trial)
    description = describe_trial(record)
    folder = workspace.get_files_folder(trial.key)
    if folder.exists():
        description["files"] = str(folder)
    if trial.runs_own_method and (folder / STDERR_FILE).is_file():
        description["stderr"] = (folder / STDERR_FILE).read_text(encoding="utf-8", errors="replace").splitlines()
    if record.is_fit and (folder / VERDICT_TEXT_FILE).is_file():
        lines = (folder / VERDICT_TEXT_FILE).read_text(encoding="utf-8").splitlines()
        description["verdict"] = [line for line in lines if line]
    if arguments.transcript:
        tasks = [*trial.prior_tasks, trial]
        description["transcript"] = [entry for task in tasks for entry in workspace.read_transcript(task.key)]
    write_json(description)
    return ExitStatus.OK


COMMAND = Command(
    name="show",
    summary="Print one trial in full, as JSON.",
    details="The output holds the trial's parameters, metrics and edges, or its error and traceback. `results` lists "
    "the keys of a sweep's trials.",
    add_arguments=_add_arguments,
    run=_run,
)

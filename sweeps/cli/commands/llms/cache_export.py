"""The command `cache export` writes a workspace's LLM replies to a file."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from causal_tasks.errors import InputError
from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="Create this file, in the JSON Lines format.")
    parser.add_argument("--sweep", metavar="NAME", help="Export only the replies that this sweep used.")
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from causal_tasks.llm.gateway.cache import ReplyCache
    from causal_tasks.llm.gateway.cache_files import export_lines
    from sweeps.storage.ledger import Ledger
    from sweeps.storage.workspace import Workspace

    workspace = Workspace.from_folder(arguments.workspace)
    reply_keys = None
    if arguments.sweep is not None:
        with Ledger(workspace) as ledger:
            task_keys = ledger.list_transcript_keys(arguments.sweep)
        reply_keys = {entry["key"] for task_key in task_keys for entry in workspace.read_transcript(task_key)}
    with ReplyCache(workspace.folder) as cache:
        lines = list(export_lines(cache, reply_keys))
    # The first line is a header.
    reply_count = len(lines) - 1
    if reply_count == 0:
        scope = "" if arguments.sweep is None else f" for the sweep {arguments.sweep!r}"
        raise InputError(f"The workspace {workspace.folder} has no LLM replies{scope}.")
    try:
        with arguments.file.open("x", encoding="utf-8") as file:
            file.writelines(lines)
    except OSError as error:
        raise InputError(f"Cannot create {arguments.file}: {error.strerror}. Name another file.") from None
    say(f"Wrote {reply_count:,} replies to {arguments.file}, each with its prompt, model and endpoint.")
    return ExitStatus.OK


COMMAND = Command(
    name="export",
    summary="Write the workspace's LLM replies to a new file.",
    details="Each reply is written with its prompt, model and endpoint.",
    add_arguments=_add_arguments,
    run=_run,
)

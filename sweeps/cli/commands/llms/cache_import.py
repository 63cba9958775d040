"""The command `cache import` adds a file's LLM replies to a workspace."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="Give a file that `cache export` wrote.")
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from causal_tasks.llm.gateway.cache import ReplyCache
    from causal_tasks.llm.gateway.cache_files import import_file
    from sweeps.storage.workspace import Workspace

    with ReplyCache(Workspace.from_folder(arguments.workspace).folder, write=True) as cache:
        counts = import_file(cache, arguments.file)
    say(f"Added {counts['added']:,} replies; {counts['present']:,} were there already.")
    if counts["different"]:
        say(
            f"warning: {counts['different']:,} requests already had other replies here, which were kept. "
            "To reproduce the file's results, import it into a new --workspace."
        )
    return ExitStatus.OK


COMMAND = Command(
    name="import",
    summary="Add a file's LLM replies to the workspace.",
    details="A reply that the workspace has already is never replaced.",
    add_arguments=_add_arguments,
    run=_run,
)

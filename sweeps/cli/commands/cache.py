"""`cache export` and `cache import`."""

from argparse import Namespace

from causal_tasks.errors import InputError
from causal_tasks.llm.gateway.cache import ReplyCache
from causal_tasks.llm.gateway.cache_files import export_lines, import_file
from sweeps.cli.printing.output import say
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace


def export_cache(arguments: Namespace) -> int:
    workspace, keys, path = Workspace.at(arguments.workspace), None, arguments.file
    if arguments.sweep is not None:
        with Ledger(workspace) as ledger:
            transcripts = ledger.transcript_keys(arguments.sweep)
        keys = {entry["key"] for key in transcripts for entry in workspace.transcript(key)}
    with ReplyCache(workspace.folder) as cache:
        lines = list(export_lines(cache, keys))
    if len(lines) == 1:
        raise InputError(f"The workspace {workspace.folder} has no LLM replies{'' if keys is None else ' for it'}.")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.writelines(lines)
    except OSError as error:
        raise InputError(f"Cannot create {path}: {error.strerror}. Name another file.") from None
    say(f"Wrote {len(lines) - 1:,} replies to {path}, each with its prompt, model and endpoint.")
    return 0


def import_cache(arguments: Namespace) -> int:
    with ReplyCache(Workspace.at(arguments.workspace).folder, write=True) as cache:
        counts = import_file(cache, arguments.file)
    say(f"Added {counts['added']:,} replies; {counts['present']:,} were there already.")
    if counts["different"]:
        say(
            f"warning: {counts['different']:,} requests already had other replies here, which were kept. "
            "To reproduce the file's results, import it into a new --workspace."
        )
    return 0

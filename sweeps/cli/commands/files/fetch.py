"""The command `fetch` downloads data sets of the catalogue ahead of time."""

from argparse import ArgumentParser, Namespace

from causal_tasks.runtime.progress import display_progress, track
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write_table


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "names", metavar="NAME", nargs="*", help="Give names from `list datasets`. By default, all are downloaded."
    )


def _run(arguments: Namespace) -> int:
    from causal_tasks.data.catalogue import cache
    from causal_tasks.data.catalogue.downloads import CACHE_VARIABLE, find_cache_folder
    from causal_tasks.data.catalogue.entries import find_entry, list_entries

    # Every name is looked up first, so that a wrong one is refused before any download.
    entries = [find_entry(name) for name in dict.fromkeys(arguments.names or list_entries())]
    with display_progress():
        rows = [[entry.name, cache.fetch(entry.name), entry.licence] for entry in track("Fetching", entries)]
    write_table(["dataset", "folder", "licence"], rows)
    say(f"For a machine without a network, copy {find_cache_folder()} to it, and name the copy in {CACHE_VARIABLE}.")
    return ExitStatus.OK


COMMAND = Command(
    name="fetch",
    summary="Download data sets of the catalogue ahead of time.",
    details="Other commands download a data set when they first need it, so this one is for working without a network.",
    examples=["fetch auto_mpg"],
    add_arguments=_add_arguments,
    run=_run,
)

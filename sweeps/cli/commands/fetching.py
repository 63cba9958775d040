"""`fetch`: download data sets of the catalogue ahead of time."""

from argparse import Namespace

from causal_tasks.data.catalogue import cache
from causal_tasks.data.catalogue.downloads import CACHE_VARIABLE, find_cache_folder
from causal_tasks.data.catalogue.entries import find_entry, list_entries
from sweeps.cli.printing.output import say, write_table


def fetch(arguments: Namespace) -> int:
    """Fetch the named sets, or all of them, and list each one's folder. A wrong name is refused before any download."""
    entries = [find_entry(name) for name in dict.fromkeys(arguments.names or list_entries())]
    rows = [[entry.name, cache.fetch(entry.name), entry.licence] for entry in entries]
    write_table(["dataset", "folder", "licence"], rows)
    say(f"For a machine without a network, copy {find_cache_folder()} to it, and name the copy in {CACHE_VARIABLE}.")
    return 0

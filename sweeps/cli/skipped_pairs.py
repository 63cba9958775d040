"""This module lists the pairs of a method and a data set that a sweep skips."""

from collections import defaultdict
from collections.abc import Sequence

from causal_tasks.errors import count_shown, quote_names
from sweeps.cli.printing.output import write, write_table
from sweeps.tasks.omissions import SkippedPair

_MAX_ROWS_SHOWN = 20


def write_skipped_pairs(pairs: Sequence[SkippedPair], shows_all: bool = False) -> None:
    """Write a table of the skipped pairs with their reasons, and warn of each data set that is left without trials.

    Args:
        pairs: The pairs. If there are none, nothing is written.
        shows_all: Whether to write every row even of a long table.
    """
    if not pairs:
        return
    # A pair may be skipped for several reasons, each under some of its settings.
    skipped_counts: dict[tuple[str, str], int] = defaultdict(int)
    for pair in pairs:
        skipped_counts[pair.method, pair.dataset] += pair.configurations
    rows = []
    for pair in pairs:
        total = skipped_counts[pair.method, pair.dataset] + pair.remaining
        rows.append([pair.dataset, pair.method, f"{pair.configurations} of {total}", pair.reason])
    shown = len(rows) if shows_all else count_shown(len(rows), _MAX_ROWS_SHOWN)
    write("\nSkipped, because the method cannot take the data set:\n")
    write_table(["dataset", "method", "configurations", "reason"], rows[:shown])
    if len(rows) > shown:
        write(f"and {len(rows) - shown} more, which `plan` and the report list\n")
    if unused := dict.fromkeys(pair.dataset for pair in pairs if pair.is_dataset_unused):
        write(f"warning: No method runs on {quote_names(unused)}.\n")

"""This module reports the trials that did not succeed."""

from collections import defaultdict
from collections.abc import Iterable

from causal_tasks.errors import count_shown
from causal_tasks.records import TrialRecord
from sweeps.cli.printing.output import write, write_table

# An error is cut to this many characters, so that it fits in a table.
MAX_CAUSE_LENGTH = 160
_MAX_CAUSES_SHOWN = 10


def has_failures(records: Iterable[TrialRecord]) -> bool:
    """Return whether any trial has a status other than `ok`."""
    return any(record.outcome.status != "ok" for record in records)


def write_failures(records: Iterable[TrialRecord]) -> None:
    """Write a table of the commonest errors, each with its number of trials and the key of one of them."""
    keys_by_cause: dict[tuple[str, str], list[str]] = defaultdict(list)
    for record in records:
        if record.outcome.error:
            cause = record.outcome.error.splitlines()[0][:MAX_CAUSE_LENGTH]
            keys_by_cause[record.outcome.status, cause].append(record.key)
    if not keys_by_cause:
        return
    rows = [(len(keys), status, keys[0], cause) for (status, cause), keys in keys_by_cause.items()]
    rows.sort(key=lambda row: -row[0])
    write("\n")
    shown = count_shown(len(rows), _MAX_CAUSES_SHOWN)
    write_table(["trials", "status", "example", "cause"], rows[:shown])
    if len(rows) > shown:
        write(f"and {len(rows) - shown} more causes, in the `error` column of the results\n")

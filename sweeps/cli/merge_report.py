"""This module tells the user what a merge did."""

from collections.abc import Sequence

from causal_tasks.records import PENDING
from sweeps.cli.printing.output import say, write, write_table
from sweeps.storage.merging.merge import MergeReport
from sweeps.storage.merging.results import Difference
from sweeps.storage.workspace import Workspace

_STATUSES = ("ok", "failed", "timeout", "blocked", PENDING)


def print_merge_report(report: MergeReport, source_count: int, workspace: Workspace) -> bool:
    """Print what a merge did, and return whether the user has to look into any of it.

    That is so if results differ, if a sweep got another name, or if some trials are missing or not `ok`.
    """
    results = report.results
    noun = "workspace" if source_count == 1 else "workspaces"
    counts = f"{len(results.added_keys):,} results added, {results.present:,} there already"
    if report.added_replies:
        counts += f", {report.added_replies:,} LLM replies added"
    say(f"Merged {source_count:,} {noun} into {workspace.folder}: {counts}.")
    rows = [(name, each.total(), *(each[status] for status in _STATUSES)) for name, each in report.statuses.items()]
    if rows:
        write_table(["sweep", "trials", *_STATUSES], rows)
    _write_differences(results.differences)
    _explain(report)
    has_open_differences = any(not difference.is_settled for difference in results.differences)
    is_all_ok = all(statuses["ok"] == statuses.total() for statuses in report.statuses.values())
    return has_open_differences or bool(report.sweeps.renamed) or not is_all_ok


def _write_differences(differences: Sequence[Difference]) -> None:
    """Write a line for every difference, however many there are, so that none goes unseen."""
    if differences:
        write('\nThese results differ. "One" is this workspace, and "the other" is the one that was merged.\n')
    for difference in differences:
        action = "replaced by that of" if difference.is_replaced else "kept, against that of"
        write(f"{difference.subject} {difference.key}: {action} {difference.source.folder}. {difference.explanation}\n")


def _explain(report: MergeReport) -> None:
    for note in dict.fromkeys(report.sweeps.notes):
        say(note)
    for new_name, name in report.sweeps.renamed.items():
        say(f"warning: The sweep {name!r} has another spec here, so the one that was merged is called {new_name!r}.")
    if any(each.subject == "trial" and not each.is_settled for each in report.results.differences):
        say("To give up this workspace's result, `forget` it with --where trial=KEY, and merge or run again.")
    if report.results.left_out:
        say(f"{report.results.left_out:,} results were left out, since they rest on a prior that differs.")
    for name, statuses in report.statuses.items():
        if not statuses[PENDING]:
            continue
        shards = report.unfinished_shards[name]
        say(f"warning: {name!r} lacks {statuses[PENDING]:,} of its trials. Running its spec here would do them.")
        if shards:
            say(f"These shards are missing or unfinished: {', '.join(shards)}.")

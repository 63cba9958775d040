"""This module merges whole workspaces into one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from causal_tasks.dscm.storage.family_store import FAMILIES_FILE, FamilyStore
from causal_tasks.io.text import write_bytes
from causal_tasks.llm.gateway.cache import CACHE_FILE, ReplyCache
from causal_tasks.llm.gateway.cache_merging import MergedReplies, merge_cache
from sweeps.storage.ledger import Ledger
from sweeps.storage.merging.results import Difference, MergedResults, ResultMerger
from sweeps.storage.merging.snapshot import Snapshot, open_snapshot
from sweeps.storage.merging.sources import check_source
from sweeps.storage.merging.sweep_lists import MergedSweeps, merge_sweeps
from sweeps.storage.workspace import JOURNAL_FILE, Workspace


@dataclass
class MergeReport:
    """A `MergeReport` holds all that there is to tell the user about a merge.

    Attributes:
        results: What became of the sources' results, with every key under which they differ from the target's.
        sweeps: What became of their sweeps.
        added_replies: The number of LLM replies that the target gained.
        statuses: For each merged sweep, the number of its trials that now have each status.
        unfinished_shards: For each merged sweep, the shards of which the target lacks some outcomes.
        other_changed_sweeps: The target's sweeps that no source has, but which share a trial that was merged.
    """

    results: MergedResults = field(default_factory=MergedResults)
    sweeps: MergedSweeps = field(default_factory=MergedSweeps)
    added_replies: int = 0
    statuses: dict[str, Counter[str]] = field(default_factory=dict)
    unfinished_shards: dict[str, list[str]] = field(default_factory=dict)
    other_changed_sweeps: list[str] = field(default_factory=list)


def merge_workspaces(sources: Sequence[Workspace], target: Workspace) -> MergeReport:
    """Give the target all that the sources hold, apart from their copies in MLflow and their reports.

    Each source's results are committed in one transaction. After an interruption the same call does the rest, and
    after a complete merge it changes nothing.

    Args:
        sources: The workspaces to take from, which are only read.
        target: The workspace to add to. It is created if need be.

    Raises:
        InputError: If any of the workspaces is in use or damaged. Nothing has been merged then.
    """
    for source in sources:
        check_source(source)
    report = MergeReport()
    with target.lock_for_writing(), Ledger(target, write=True) as ledger:
        for source in sources:
            with open_snapshot(source) as snapshot:
                _merge_source(target, ledger, snapshot, report)
        for name in report.sweeps.shards_by_sweep:
            report.statuses[name] = ledger.count_statuses(name)
            report.unfinished_shards[name] = report.sweeps.list_unfinished_shards(name, ledger)
        for name in ledger.list_sweep_names():
            if name not in report.statuses and report.results.added_keys.intersection(ledger.list_finished_keys(name)):
                report.other_changed_sweeps.append(name)
    return report


def merge_replies(target: Workspace, source: Snapshot) -> MergedReplies:
    """Give the target the source's LLM replies, and add up their spending."""
    if not source.has_store(CACHE_FILE):
        return MergedReplies(0, [])
    with ReplyCache(target.folder, write=True) as ours, ReplyCache(source.folder, write=True) as theirs:
        return merge_cache(ours, theirs)


def merge_families(target: Workspace, source: Snapshot) -> None:
    """Give the target the source's trained families."""
    if source.has_store(FAMILIES_FILE):
        with FamilyStore(target.folder, write=True) as ours, FamilyStore(source.folder) as theirs:
            ours.add_from(theirs)


def _merge_source(target: Workspace, ledger: Ledger, source: Snapshot, report: MergeReport) -> None:
    # What results rest on comes first, so that an interruption leaves no result without it.
    replies = merge_replies(target, source)
    report.added_replies += replies.added
    for key in replies.different_keys:
        explanation = "The same question got another answer."
        report.results.differences.append(Difference("LLM reply", key, source.original, explanation))
    merge_families(target, source)
    target.copy_inputs(source.original)
    _merge_journal(target, source.original, report)
    with ledger.database:
        merger = ResultMerger(target, ledger, source, report.results)
        merger.add_missing_trials()
        merger.merge()
        merge_sweeps(target, ledger, source, report.sweeps)


def _merge_journal(target: Workspace, source: Workspace, report: MergeReport) -> None:
    """Take Optuna's journal if it continues the target's. Two other journals number their studies differently."""
    our_path = target.folder / JOURNAL_FILE
    their_path = source.folder / JOURNAL_FILE
    if not their_path.exists():
        return
    ours = our_path.read_bytes() if our_path.exists() else b""
    theirs = their_path.read_bytes()
    if ours.startswith(theirs):
        return
    if theirs.startswith(ours):
        write_bytes(our_path, theirs)
        return
    report.sweeps.notes.append(
        f"The Optuna studies of {source.folder} stay there, because this workspace has its own. Their trials and "
        "histories are merged, but to continue one of those searches, run `tune` in that workspace."
    )

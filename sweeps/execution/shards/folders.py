"""This module finds the workspace in which a shard runs, and gives it what the main workspace already has."""

from collections.abc import Sequence

from causal_tasks.dscm.storage.family_store import FAMILIES_FILE
from causal_tasks.llm.gateway.cache import CACHE_FILE
from sweeps.execution.executors import may_train
from sweeps.execution.shards.shares import Shard
from sweeps.storage.ledger import Ledger
from sweeps.storage.merging.merge import merge_families, merge_replies
from sweeps.storage.merging.results import MergedResults, ResultMerger
from sweeps.storage.merging.shard_plans import SHARD_DETAIL
from sweeps.storage.merging.snapshot import open_snapshot
from sweeps.storage.workspace import LEDGER_FILE, Workspace, make_folder_name
from sweeps.tasks.trial import Trial, collect_prior_keys

_CLAIM_FILE = "shard.txt"


def choose_workspace(sweep: str, shard: Shard, main: Workspace, is_named: bool) -> Workspace:
    """Return a workspace that no other shard writes to.

    Args:
        sweep: The name of the sweep.
        shard: The shard.
        main: The workspace that a run without shards would use.
        is_named: Whether the user named that workspace for this run. The shard then takes it for itself, unless it
            holds other work. In every other case the shard gets a folder within it.
    """
    if is_named and _try_claiming(sweep, shard, main):
        return main
    return Workspace(main.shards_folder / f"{make_folder_name(sweep)}-{shard.number}-of-{shard.count}")


def take_earlier_work(main: Workspace, workspace: Workspace, ledger: Ledger, trials: Sequence[Trial]) -> None:
    """Give a shard the results, the priors and the trained families of the main workspace that its trials can use.

    Args:
        main: The main workspace, which is only read.
        workspace: The shard's workspace, which the caller has locked.
        ledger: The shard's ledger, in which the trials are registered.
        trials: The shard's trials.
    """
    if main == workspace:
        return
    stores = [LEDGER_FILE, FAMILIES_FILE] if any(map(may_train, trials)) else [LEDGER_FILE]
    keys = {trial.key for trial in trials} | collect_prior_keys(trials)
    with open_snapshot(main, stores) as snapshot, ledger.database:
        merge_families(workspace, snapshot)
        ResultMerger(workspace, ledger, snapshot, MergedResults()).merge(keys)


def take_earlier_replies(main: Workspace, workspace: Workspace) -> None:
    """Give a shard the LLM replies and the spending of the main workspace, and of all the shards in it.

    Those shards may never have been merged. Without them, a second array with another spec or another number of
    shards could pay again, and pass the caps.
    """
    for other in (main, *main.list_shards()):
        if other != workspace and (other.folder / CACHE_FILE).exists():
            with open_snapshot(other, [CACHE_FILE]) as snapshot:
                merge_replies(workspace, snapshot)


def _try_claiming(sweep: str, shard: Shard, workspace: Workspace) -> bool:
    """Return whether a workspace is this shard's own. One without results becomes that of the first shard to ask."""
    claim_path = workspace.folder / _CLAIM_FILE
    try:
        if not workspace.ledger_path.exists() and not claim_path.exists():
            workspace.folder.mkdir(parents=True, exist_ok=True)
            with claim_path.open("x", encoding="utf-8") as file:
                file.write(str(shard))
        if claim_path.read_text(encoding="utf-8", errors="replace") != str(shard):
            return False
    except OSError:
        # There is no claim, or another shard was quicker. A folder that cannot be written to is reported later.
        return False
    # A merge or a whole run may have made it a main workspace since.
    with Ledger(workspace) as ledger:
        return sweep not in ledger.list_sweep_names() or SHARD_DETAIL in ledger.read_spec(sweep)[1]

"""This module forecasts what a sweep needs besides time: memory, disk space and money for LLMs."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import psutil

from causal_tasks.llm.providers.prices import find_price
from causal_tasks.methods.registry import find_method
from cluster.processes.memory import BYTES_PER_GB
from sweeps.execution.forecast.amounts import Amount
from sweeps.execution.forecast.model import CostModel
from sweeps.execution.forecast.pilot import Pilot
from sweeps.execution.llm_usage import estimate_llm_usage
from sweeps.storage.ledger_rows import serialise_task
from sweeps.storage.workspace import Workspace
from sweeps.tasks.discovery.trial import DiscoveryTrial
from sweeps.tasks.plan import Plan
from sweeps.tasks.trial import Trial

# Memory is learnt as the excess over the smallest peak, plus this much, so that noise near zero is not extrapolated.
_MEMORY_FLOOR_GB = 0.005
# The largest peak is sought among this many cells of each stratum.
_LARGEST_CELLS = 20
# The same trial takes a little more or less memory from run to run.
_MEMORY_MARGIN = 1.1

# These sizes were measured on workspaces with SQLite's MLflow store.
_LEDGER_BYTES_PER_CHARACTER = 1.5
_USUAL_OUTCOME_BYTES = 2000
_MLFLOW_EMPTY_BYTES = 1_000_000
_MLFLOW_SUMMARY_BYTES = 60_000
_MLFLOW_TRIAL_BYTES = 30_000
_MLFLOW_BYTES_PER_CHARACTER = 4
_FAMILY_BYTES = 9000
_DISK_MARGIN = 1.6
_MAX_FOLDERS_MEASURED = 200

# An agent's prompts are written as it runs, so each of its calls is priced at this many tokens in and out.
AGENT_CALL_TOKENS = (1000, 200)
_LONG_CALL_FACTOR = 4
# A prior's likely cost rests on a guess at the length of the replies.
_SHORT_REPLIES_SHARE = 0.5


class LlmNeeds(NamedTuple):
    """`LlmNeeds` say what the trials that are left will ask of LLMs.

    Attributes:
        usd: The cost at the LLMs whose prices are known.
        calls: The calls for priors and memorisation tests that the cache does not answer.
        max_agent_calls: The most calls that methods can make as they run.
        unpriced: The names of the LLMs that will be called and have no known price.
    """

    usd: Amount
    calls: int
    max_agent_calls: int
    unpriced: Sequence[str]


def estimate_memory(pilot: Pilot) -> Amount:
    """Return the most gigabytes that any one trial's process will hold."""
    peaks = [cost.peak_memory_gb for cost in pilot.costs.values() if cost.peak_memory_gb]
    if not peaks:
        # This process has loaded about the same code as a worker.
        size = pilot.largest_process_gb or psutil.Process().memory_info().rss / BYTES_PER_GB
        return Amount(size, size / 2, size * 2)
    base = min(peaks) - _MEMORY_FLOOR_GB
    model = CostModel(pilot.cpu_model.grid, lambda cost: cost.peak_memory_gb and cost.peak_memory_gb - base, False)
    model.load(pilot.costs)
    model.refit()
    rng = np.random.default_rng(0)
    counts = model.count_pending()
    seen = max(*peaks, pilot.largest_process_gb)
    largest = np.array([seen])
    for stratum in model.strata:
        rows = np.flatnonzero(counts[stratum.cells])
        if len(rows) and stratum.regression:
            rows = rows[np.argsort(model.cell_costs[stratum.cells[rows]])[-_LARGEST_CELLS:]]
            largest = np.maximum(largest, base + model.draw_cell_costs(stratum, rows, rng).max(axis=1))
    likely, low, high = Amount.from_draws(largest)
    if not counts.any():
        return Amount(likely, low, high)
    return Amount(likely, max(low / _MEMORY_MARGIN, max(peaks)), high * _MEMORY_MARGIN)


def estimate_disk(plan: Plan, pilot: Pilot, workspace: Workspace) -> Amount:
    """Return the gigabytes that the whole sweep will take in the ledger, in its files and in MLflow."""
    grid = pilot.cpu_model.grid
    model = CostModel(grid, lambda cost: cost.stored_bytes, is_time=False)
    model.load(pilot.costs)
    model.refit()
    outcome_sizes = model.spent + model.predict_trials() if model.evidence_count else np.array(_USUAL_OUTCOME_BYTES)
    outcome_bytes = outcome_sizes.mean() * len(plan.trials)
    # A trial's labels are stored twice, for the trial and for the sweep.
    trial_counts = np.bincount(grid.configuration)
    row_sizes = [len(serialise_task(trial)) + 2 * len(json.dumps(vars(trial.labels))) for trial in grid.examples]
    size = _LEDGER_BYTES_PER_CHARACTER * (outcome_bytes + trial_counts @ row_sizes)
    size += sum(table.values.nbytes for table in plan.tables.values())

    file_bytes = 0.0
    for family in grid.families:
        numbers = np.flatnonzero(np.isin(grid.configuration, family.configurations))
        keys = [key for key in (grid.trials[number].key for number in numbers) if key in pilot.costs]
        if sample := keys[:: math.ceil(len(keys) / _MAX_FOLDERS_MEASURED) or 1]:
            file_bytes += len(numbers) * float(np.mean([_measure_files(workspace, key) for key in sample]))
            size += len(numbers) * _FAMILY_BYTES * np.mean([pilot.costs[key].families_trained for key in keys])
    size += file_bytes + _MLFLOW_EMPTY_BYTES + _MLFLOW_SUMMARY_BYTES * len(grid.examples)
    if plan.spec.settings.tracking == "trials":
        size += _MLFLOW_TRIAL_BYTES * len(plan.trials) + _MLFLOW_BYTES_PER_CHARACTER * outcome_bytes + file_bytes
    gigabytes = float(size / BYTES_PER_GB)
    return Amount(gigabytes, gigabytes / _DISK_MARGIN, gigabytes * _DISK_MARGIN)


def estimate_llm_needs(plan: Plan, trials: Sequence[Trial], workspace: Workspace) -> LlmNeeds:
    """Return what these trials will ask of the plan's LLMs, without calling any."""
    estimates = estimate_llm_usage(plan, trials, workspace)
    agent_calls = count_agent_calls(trials)
    usd = np.zeros(len(Amount._fields))
    unpriced = []
    for name, estimate in estimates.items():
        if not estimate.calls and not agent_calls[name]:
            continue
        price = find_price(plan.llms[name])
        if price is None or estimate.usd is None:
            unpriced.append(name)
            continue
        usd += Amount(estimate.usd, _SHORT_REPLIES_SHARE * estimate.usd, estimate.worst_case_usd or estimate.usd)
        # An agent may stop early, or find its replies in the cache.
        agent_usd = agent_calls[name] * price.compute_cost(*AGENT_CALL_TOKENS)
        usd += Amount(agent_usd / 2, 0, _LONG_CALL_FACTOR * agent_usd)
    calls = sum(estimate.calls for estimate in estimates.values())
    return LlmNeeds(Amount(*usd.tolist()), calls, agent_calls.total(), unpriced)


def count_agent_calls(trials: Iterable[Trial]) -> Counter[str]:
    """Return the most calls that these trials' methods can make as they run, by the name of the LLM."""
    max_calls: Counter[str] = Counter()
    for trial in trials:
        if isinstance(trial, DiscoveryTrial) and trial.consultation:
            method = find_method(trial.method, trial.folder)
            llm_use = method.get_llm_use(method.parameters.model_validate(trial.parameters))
            max_calls[trial.llms[0]] += llm_use.max_calls(len(trial.consultation.topic.variables))
    return max_calls


def _measure_files(workspace: Workspace, key: str) -> int:
    return sum(path.stat().st_size for path in workspace.get_files_folder(key).rglob("*"))

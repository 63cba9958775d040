"""This module adds a pilot's evidence up to the forecast of a whole sweep."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from causal_tasks.errors import quote_names
from sweeps.execution.forecast.amounts import CONFIDENCE, Amount, draw_remaining_time, estimate_total
from sweeps.execution.forecast.grid import TrialGrid
from sweeps.execution.forecast.model import CostModel
from sweeps.execution.forecast.needs import LlmNeeds, estimate_disk, estimate_llm_needs, estimate_memory
from sweeps.execution.forecast.pilot import Pilot
from sweeps.execution.forecast.regression import use_one_thread
from sweeps.execution.forecast.schedule import measure_held_seconds
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan

_DEAREST_COUNT = 5
# However many workers there are, the driver needs this long for each trial.
_DRIVER_SECONDS = 0.0006
# Starting the workers, and closing the sweep, take about this long.
_START_SECONDS = Amount(10, 3, 30)
# Making the data, and cores that idle near the end, add between nothing and this share to the wall time.
_MAX_WASTE = 0.3
_WIDE_RANGE_FACTOR = 4


@dataclass(frozen=True)
class DearConfiguration:
    """A `DearConfiguration` is one of those that take the most CPU time.

    Attributes:
        settings: The values that set it apart from the method's other configurations.
        trials: The number of its trials.
        timed_trials: The number of those that have been timed. With none, its time is inferred from others.
        cpu_seconds: The CPU time of all its trials.
        share: Its share of the sweep's CPU time.
    """

    dataset: str
    method: str
    prior: str
    settings: Mapping[str, Any]
    trials: int
    timed_trials: int
    cpu_seconds: float
    share: float


@dataclass(frozen=True)
class Forecast:
    """A `Forecast` says what a sweep will take. `docs/reference/forecasts.md` defines each figure.

    Attributes:
        amounts: The forecasts that have a range, by their names in the JSON.
        pilot_trials: The number of trials that the pilot ran.
        pilot_failures: The number of those that failed or timed out.
        pilot_cpu_seconds: The CPU time that they took.
        notes: Sentences on what the forecast leaves out, or can only guess.
    """

    name: str
    cpus: int
    trials: int
    trials_left: int
    amounts: Mapping[str, Amount]
    llms: LlmNeeds
    pilot_trials: int
    pilot_failures: int
    pilot_cpu_seconds: float
    dearest: Sequence[DearConfiguration]
    notes: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        """Return the forecast as values that JSON can hold. The cost of LLMs is None if a price is unknown."""
        values: dict[str, float | None] = {name: amount.likely for name, amount in self.amounts.items()}
        ranges: dict[str, Any] = {name: [amount.low, amount.high] for name, amount in self.amounts.items()}
        if self.llms.unpriced:
            values["llm_usd"] = None
            ranges["llm_usd"] = None
        return {
            "name": self.name,
            "trials": self.trials,
            "trials_left": self.trials_left,
            "cpus": self.cpus,
            **values,
            "llm_calls": self.llms.calls,
            "max_agent_calls": self.llms.max_agent_calls,
            "confidence": CONFIDENCE,
            "ranges": ranges,
            "pilot": {
                "trials": self.pilot_trials,
                "failed": self.pilot_failures,
                "cpu_seconds": self.pilot_cpu_seconds,
            },
            "dearest": [asdict(configuration) for configuration in self.dearest],
            "notes": list(self.notes),
        }


def make_forecast(plan: Plan, pilot: Pilot, workspace: Workspace, cpus: int) -> Forecast:
    """Return the forecast that a pilot's evidence gives.

    Args:
        plan: The plan of the sweep.
        pilot: The pilot, which has ended.
        workspace: The workspace that holds the pilot's trials and the LLMs' cache.
        cpus: The number of cores for which the wall time is forecast.
    """
    stored_keys = pilot.costs.keys() - pilot.stand_in_keys
    trials_left = [trial for trial in plan.trials if trial.key not in stored_keys]
    stored_seconds = sum(pilot.costs[key].cpu_seconds for key in stored_keys)
    llms = estimate_llm_needs(plan, trials_left, workspace)
    with use_one_thread():
        total = estimate_total(pilot.cpu_model)
        amounts = {
            "cpu_seconds": total,
            "cpu_seconds_left": total.shift(-stored_seconds) if trials_left else Amount(0, 0, 0),
            "wall_seconds": _estimate_wall_time(pilot, cpus, len(trials_left)),
            "peak_memory_gb": estimate_memory(pilot),
            "disk_gb": estimate_disk(plan, pilot, workspace),
            "llm_usd": llms.usd,
        }
    return Forecast(
        name=plan.name,
        cpus=cpus,
        trials=len(plan.trials),
        trials_left=len(trials_left),
        amounts=amounts,
        llms=llms,
        pilot_trials=len(pilot.new_keys),
        pilot_failures=len(pilot.errors),
        pilot_cpu_seconds=sum(pilot.costs[key].cpu_seconds for key in pilot.new_keys),
        dearest=_list_dearest(pilot.cpu_model, total.likely),
        notes=list(_write_notes(pilot, total, llms)),
    )


def _estimate_wall_time(pilot: Pilot, cpus: int, trials_left: int) -> Amount:
    """Return the time that the trials which are left will take on that many cores."""
    if not trials_left:
        return Amount(0, 0, 0)
    grid = pilot.cpu_model.grid
    model = CostModel(grid, measure_held_seconds)
    model.load(pilot.costs)
    repeated = grid.find(pilot.stand_in_keys & pilot.costs.keys())
    work = Amount.from_draws(draw_remaining_time(model)).shift(model.spent[repeated].sum())
    seconds = model.predict_trials()
    seconds[repeated] = model.spent[repeated]
    # Trials that share work run one after another, however many cores there are. Only trainers spread a group's work.
    widths = np.array([min(trial.resources.cpus or cpus, cpus) for trial in grid.examples])[grid.configuration]
    longest_share = np.bincount(grid.group, seconds / widths).max() / max(seconds.sum(), np.finfo(float).tiny)
    share = max(1 / cpus, longest_share)
    wastes = Amount(_MAX_WASTE / 3, 0, _MAX_WASTE)
    times = (
        start + max(share * part * (1 + waste), _DRIVER_SECONDS * trials_left)
        for start, part, waste in zip(_START_SECONDS, work, wastes, strict=True)
    )
    return Amount(*map(float, times))


def _list_dearest(model: CostModel, total: float) -> list[DearConfiguration]:
    grid = model.grid
    predictions = model.predict_trials()
    # Each prediction is a median, so their sum is scaled up to the forecast of the total.
    if predictions.any():
        predictions *= (total - model.spent.sum()) / predictions.sum()
    seconds = np.bincount(grid.configuration, model.spent + predictions)
    dearest = []
    for number in np.argsort(-seconds, kind="stable")[:_DEAREST_COUNT]:
        if not seconds[number]:
            break
        labels = grid.examples[number].labels
        is_member = grid.configuration == number
        configuration = DearConfiguration(
            dataset=labels.dataset,
            method=labels.method,
            prior=labels.prior,
            settings=_select_swept_settings(grid, number),
            trials=int(is_member.sum()),
            timed_trials=int((is_member & ~model.is_pending).sum()),
            cpu_seconds=float(seconds[number]),
            share=float(seconds[number] / total),
        )
        dearest.append(configuration)
    return dearest


def _select_swept_settings(grid: TrialGrid, number: int) -> dict[str, Any]:
    """Return the settings in which a configuration differs from others of its method on data of the same name."""
    labels = grid.examples[number].labels
    others = [
        trial.labels.parameters
        for trial in grid.examples
        if trial.method == labels.method and trial.labels.dataset == labels.dataset
    ]
    return {name: value for name, value in labels.parameters.items() if any(each.get(name) != value for each in others)}


def _write_notes(pilot: Pilot, total: Amount, llms: LlmNeeds) -> Iterator[str]:
    model = pilot.cpu_model
    if pilot.was_interrupted:
        yield "The pilot was stopped, and the trials that were running may be dearer than this forecast says."
    if pilot.errors:
        yield f"{len(pilot.errors):,} of the pilot's trials failed or timed out. The first was {pilot.errors[0]}"
    counts = model.count_pending()
    timed = {stratum.family for stratum in model.strata if stratum.costs or stratum.failure_costs}
    untimed = [
        stratum.family for stratum in model.strata if counts[stratum.cells].any() and stratum.family not in timed
    ]
    if names := dict.fromkeys(family.name for family in untimed if not family.is_llm_only):
        yield (
            f"No trial of {quote_names(names)} has been timed, so that part of the forecast is a guess. A pilot runs "
            "no method that asks an LLM as it runs. Run one seed first, and the pilot will learn from it."
        )
    elif total.high > _WIDE_RANGE_FACTOR * total.low:
        yield "The range is wide, because a twentieth of this sweep is too small a sample to show its dearest trials."
    if pilot.stand_in_keys:
        yield (
            f"{len(pilot.stand_in_keys):,} trials were timed without their LLM's answers, which are not cached. "
            "Their results were not kept."
        )
    if llms.calls or llms.max_agent_calls:
        yield "The pilot called no LLM, and the wall time leaves out the waiting for them."
    if llms.max_agent_calls:
        yield f"Methods make up to {llms.max_agent_calls:,} calls as they run, whose cost is only a rough guess."
    if llms.unpriced:
        yield f"The price of {quote_names(llms.unpriced)} is not known. Give it as `price` under `llms`."

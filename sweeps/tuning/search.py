"""One Optuna study: proposing settings, and judging each as its seeds come in."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from causal_tasks.errors import InputError, suggest_name
from causal_tasks.randomness import derive_rng
from causal_tasks.records import Outcome
from sweeps.tasks.trial import Trial
from sweeps.tuning.design import Design
from sweeps.tuning.objectives import dominates
from sweeps.tuning.space import holds, suggested
from sweeps.tuning.subject import Subject

# Attributes of an Optuna trial: the objectives' means at each stage passed, the seeds begun, and why it failed.
STAGES, SEEDS, ERROR = "stage_means", "seeds", "error"
_RIVALS_TO_PRUNE = 5


@dataclass(eq=False)
class Candidate:
    """An Optuna trial under way. `trials` are all that it has asked for so far."""

    search: "Search"
    handle: optuna.Trial
    settings: dict[str, Any]
    trials: list[Trial] = field(default_factory=list)
    stages: list[list[float]] = field(default_factory=list)


class Search:
    def __init__(self, design: Design, subject: Subject, storage: JournalStorage) -> None:
        self.design, self.subject, self._storage = design, subject, storage
        name = f"{design.plan.name} {subject.name} {subject.key[:8]}"
        directions = [
            StudyDirection.MAXIMIZE if sign > 0 else StudyDirection.MINIMIZE for sign in design.objectives.values()
        ]
        self.study = optuna.create_study(storage=storage, study_name=name, directions=directions, load_if_exists=True)
        found = self.study.get_trials(deepcopy=False)
        self._left_open = [trial.number for trial in found if trial.state == TrialState.RUNNING]
        self._begun = sum(trial.state != TrialState.WAITING for trial in found)
        defaults = subject.defaults()
        if not found:
            with warnings.catch_warnings(action="ignore"):
                self.study.set_metric_names(list(design.objectives))
            if all(holds(subject.space[name], value) for name, value in defaults.items()):
                self.study.enqueue_trial(defaults)
        first = design.tune.prune_after or len(design.seeds)
        self._stage_ends = sorted({min(first << stage, len(design.seeds)) for stage in range(32)})

    @property
    def _id(self) -> int:
        return self._storage.get_study_id_from_name(self.study.study_name)

    @property
    def to_begin(self) -> int:
        return len(self._left_open) + max(self.design.tune.trials - self._begun, 0)

    def finished(self, *states: TrialState) -> list[FrozenTrial]:
        return self.study.get_trials(False, states or (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL))

    def trials_of(self, trial: FrozenTrial) -> list[Trial]:
        seeds = self.design.seeds[: trial.user_attrs.get(SEEDS, 0)]
        return self.design.trials(self.subject, trial.params, trial.number, seeds) if seeds else []

    def begin(self) -> Candidate:
        """One that a stopped run left open, or else a new one."""
        number = self._left_open[0] if self._left_open else self._begun
        # A seed for each trial, or a resumed study would repeat its first draws.
        seed = derive_rng(self.design.tune.seed, "sampler", str(number)).integers(2**32)
        self.study.sampler = optuna.samplers.TPESampler(seed=int(seed))
        if self._left_open:
            identity = self._storage.get_trial_id_from_study_id_trial_number(self._id, self._left_open.pop(0))
            handle = optuna.Trial(self.study, identity)
        else:
            handle, self._begun = self.study.ask(), self._begun + 1
        return Candidate(self, handle, suggested(handle, self.subject.space))

    def advance(self, candidate: Candidate, outcome_of: Callable[[str], Outcome]) -> list[Trial] | FrozenTrial:
        """Call it at first, and whenever all its trials have ended. Returns its next ones, or its final record."""
        handle, objectives = candidate.handle, self.design.objectives
        if candidate.trials:
            outcomes = [outcome_of(trial.key) for trial in candidate.trials]
            if fault := next(self._faults(outcomes), None):
                return self._end(candidate, TrialState.FAIL, fault)
            means = [fmean(outcome.metrics[name] for outcome in outcomes) for name in objectives]
            seeds, candidate.stages = self._stage_ends[len(candidate.stages)], [*candidate.stages, means]
            handle.set_user_attr(STAGES, candidate.stages)
            if len(objectives) == 1 and seeds not in self.study.get_trials(False)[handle.number].intermediate_values:
                handle.report(means[0], seeds)
            if seeds == len(self.design.seeds):
                return self._end(candidate, TrialState.COMPLETE)
        start, end = [0, *self._stage_ends][len(candidate.stages) :][:2]
        try:
            more = self.design.trials(self.subject, candidate.settings, handle.number, self.design.seeds[start:end])
        except InputError as error:
            return self._end(candidate, TrialState.FAIL, str(error))
        # Where no seed matters, going on costs nothing.
        is_new = not {trial.key for trial in more} <= {trial.key for trial in candidate.trials}
        if candidate.stages and is_new and self._is_poor(candidate.stages):
            return self._end(candidate, TrialState.PRUNED)
        candidate.trials += more
        handle.set_user_attr(SEEDS, end)
        return more

    def _faults(self, outcomes: Sequence[Outcome]) -> Iterator[str]:
        for outcome in outcomes:
            if outcome.status != "ok":
                yield f"{outcome.status}: {outcome.error}"
            for name in (name for name in self.design.objectives if name not in outcome.metrics):
                reason = outcome.undefined.get(name) or f"it has no such metric. {suggest_name(name, outcome.metrics)}"
                yield f"{name} is undefined: {reason}"

    def _is_poor(self, stages: Sequence[Sequence[float]]) -> bool:
        """The median rule, for any number of objectives: more than half of the completed trials beat it here."""
        rivals = [trial.user_attrs[STAGES][len(stages) - 1] for trial in self.finished(TrialState.COMPLETE)]
        better = sum(dominates(rival, stages[-1], self.design.objectives) for rival in rivals)
        return len(rivals) >= _RIVALS_TO_PRUNE and 2 * better > len(rivals)

    def _end(self, candidate: Candidate, state: TrialState, error: str = "") -> FrozenTrial:
        if error:
            candidate.handle.set_user_attr(ERROR, error)
        return self.study.tell(candidate.handle, candidate.stages[-1] if state == TrialState.COMPLETE else None, state)

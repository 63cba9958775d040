"""This module runs one Optuna study. It proposes settings, and judges each as the results of its seeds come in."""

import warnings
from collections.abc import Callable, Mapping, Sequence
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
from sweeps.tuning.design import TuningDesign
from sweeps.tuning.objectives import dominates
from sweeps.tuning.space import spread_settings, suggest_settings
from sweeps.tuning.tuned_method import TunedMethod

# An Optuna trial has these user attributes: the objectives' means at each stage that it has passed, the number of seeds
# that it has begun, and the reason why it failed.
STAGE_MEANS_ATTRIBUTE = "stage_means"
SEEDS_ATTRIBUTE = "seeds"
ERROR_ATTRIBUTE = "error"
# An outcome reader returns the outcome of a finished trial, given its key.
OutcomeReader = Callable[[str], Outcome]

_FINISHED_STATES = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)
_MIN_RIVALS_TO_PRUNE = 5
_STUDY_KEY_LENGTH = 8


@dataclass(eq=False)
class Candidate:
    """A `Candidate` is an Optuna trial that is under way.

    Attributes:
        search: The search that the candidate belongs to.
        optuna_trial: Optuna's handle on it.
        settings: The values of the searched parameters.
        trials: All the trials of the sweep that the candidate has asked for so far.
        stage_means: For each stage that it has passed, the objectives' means over all its trials until then.
    """

    search: "Search"
    optuna_trial: optuna.Trial
    settings: dict[str, Any]
    trials: list[Trial] = field(default_factory=list)
    stage_means: list[list[float]] = field(default_factory=list)


class Search:
    """A `Search` is the Optuna study of one method. It resumes the stored study of the same name, if there is one.

    A candidate runs its seeds in stages, each of which doubles the number that it has run. Between stages it may be
    pruned. The first candidate has the method's defaults, if they lie in the search space.

    If the final test leaves data sets out in turn, their scores must not steer the search. The settings are then spread
    over the space beforehand, and none is pruned.
    """

    def __init__(self, design: TuningDesign, method: TunedMethod, storage: JournalStorage) -> None:
        self.design = design
        self.method = method
        self._storage = storage
        name = f"{design.plan.name} {method.name} {method.key[:_STUDY_KEY_LENGTH]}"
        directions = [
            StudyDirection.MAXIMIZE if sign > 0 else StudyDirection.MINIMIZE for sign in design.objectives.values()
        ]
        self.study = optuna.create_study(storage=storage, study_name=name, directions=directions, load_if_exists=True)
        stored_trials = self.study.get_trials(deepcopy=False)
        self._interrupted_numbers = [trial.number for trial in stored_trials if trial.state == TrialState.RUNNING]
        self._started_count = sum(trial.state != TrialState.WAITING for trial in stored_trials)
        self._stage_ends = _list_stage_ends(len(design.seeds), None if design.leaves_out else design.tune.prune_after)
        self._spread_settings: Sequence[Mapping[str, Any]] = ()
        if design.leaves_out:
            first = [method.find_defaults()] if method.has_defaults_in_space else []
            count = max(design.tune.trials, self._started_count)
            self._spread_settings = spread_settings(method.space, first, count, design.tune.seed)
        if not stored_trials:
            self._initialise_study()

    @property
    def remaining_count(self) -> int:
        """This many Optuna trials are still to be started or resumed."""
        total = len(self._spread_settings) or self.design.tune.trials
        return len(self._interrupted_numbers) + max(total - self._started_count, 0)

    def list_finished(self, *states: TrialState) -> list[FrozenTrial]:
        """Return the Optuna trials that ended in these states, or all that have ended if no state is given."""
        return self.study.get_trials(deepcopy=False, states=states or _FINISHED_STATES)

    def list_sweep_trials(self, optuna_trial: FrozenTrial) -> Sequence[Trial]:
        """Return the trials of the sweep that a finished Optuna trial asked for."""
        seeds = self.design.seeds[: optuna_trial.user_attrs.get(SEEDS_ATTRIBUTE, 0)]
        if not seeds:
            return []
        return self.design.plan_trials(self.method, optuna_trial.params, optuna_trial.number, seeds)

    def start_candidate(self) -> Candidate:
        """Resume an Optuna trial that a stopped run left open, or else start a new one."""
        number = self._interrupted_numbers[0] if self._interrupted_numbers else self._started_count
        self.study.sampler = self._make_sampler(number)
        if self._interrupted_numbers:
            self._interrupted_numbers.pop(0)
            study_id = self._storage.get_study_id_from_name(self.study.study_name)
            trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, number)
            optuna_trial = optuna.Trial(self.study, trial_id)
        else:
            optuna_trial = self.study.ask()
            self._started_count += 1
        return Candidate(self, optuna_trial, suggest_settings(optuna_trial, self.method.space))

    def advance(self, candidate: Candidate, read_outcome: OutcomeReader) -> Sequence[Trial] | FrozenTrial:
        """Take a candidate to its next stage. Call this when it starts, and whenever all its trials have ended.

        Returns:
            The trials of the next stage, or Optuna's final record if the candidate is complete, pruned or has failed.
        """
        if candidate.trials:
            outcomes = [read_outcome(trial.key) for trial in candidate.trials]
            if error := self._find_error(outcomes):
                return self._finish(candidate, TrialState.FAIL, error)
            self._record_stage(candidate, outcomes)
            if len(candidate.stage_means) == len(self._stage_ends):
                return self._finish(candidate, TrialState.COMPLETE)
        return self._start_stage(candidate)

    def _make_sampler(self, number: int) -> optuna.samplers.BaseSampler:
        """Return the sampler that proposes the Optuna trial with this number."""
        if self._spread_settings:
            # Optuna warns that this sampler is experimental.
            with warnings.catch_warnings(action="ignore"):
                settings = dict(self._spread_settings[number])
                return optuna.samplers.PartialFixedSampler(settings, optuna.samplers.RandomSampler())
        # Each trial has a seed of its own. Otherwise a resumed study would repeat its first draws.
        seed = derive_rng(self.design.tune.seed, "sampler", str(number)).integers(2**32)
        return optuna.samplers.TPESampler(seed=int(seed))

    def _initialise_study(self) -> None:
        with warnings.catch_warnings(action="ignore"):
            self.study.set_metric_names(list(self.design.objectives))
        if self.method.has_defaults_in_space:
            self.study.enqueue_trial(self.method.find_defaults())

    def _record_stage(self, candidate: Candidate, outcomes: Sequence[Outcome]) -> None:
        objectives = self.design.objectives
        optuna_trial = candidate.optuna_trial
        seed_count = self._stage_ends[len(candidate.stage_means)]
        means = [fmean(outcome.metrics[name] for outcome in outcomes) for name in objectives]
        # The list is replaced and not extended, since Optuna may hold on to the one that it was given.
        candidate.stage_means = [*candidate.stage_means, means]
        optuna_trial.set_user_attr(STAGE_MEANS_ATTRIBUTE, candidate.stage_means)
        # Optuna takes intermediate values only for a single objective. A resumed trial may have reported this one.
        if len(objectives) == 1:
            reported = self.study.get_trials(deepcopy=False)[optuna_trial.number].intermediate_values
            if seed_count not in reported:
                optuna_trial.report(means[0], seed_count)

    def _start_stage(self, candidate: Candidate) -> Sequence[Trial] | FrozenTrial:
        stage = len(candidate.stage_means)
        start = self._stage_ends[stage - 1] if stage > 0 else 0
        end = self._stage_ends[stage]
        seeds = self.design.seeds[start:end]
        try:
            trials = self.design.plan_trials(self.method, candidate.settings, candidate.optuna_trial.number, seeds)
        except InputError as error:
            return self._finish(candidate, TrialState.FAIL, str(error))
        # Where no seed matters, going on costs nothing, so the candidate is not pruned.
        earlier_keys = {trial.key for trial in candidate.trials}
        has_new_work = any(trial.key not in earlier_keys for trial in trials)
        if stage > 0 and has_new_work and self._should_prune(candidate):
            return self._finish(candidate, TrialState.PRUNED)
        candidate.trials += trials
        candidate.optuna_trial.set_user_attr(SEEDS_ATTRIBUTE, end)
        return trials

    def _find_error(self, outcomes: Sequence[Outcome]) -> str:
        """Return the first reason why these outcomes give no objective value, or an empty string if there is none."""
        for outcome in outcomes:
            if outcome.status != "ok":
                return f"{outcome.status}: {outcome.error}"
            for name in self.design.objectives:
                if name in outcome.metrics:
                    continue
                reason = outcome.undefined.get(name) or f"it has no such metric. {suggest_name(name, outcome.metrics)}"
                return f"{name} is undefined: {reason}"
        return ""

    def _should_prune(self, candidate: Candidate) -> bool:
        """Return whether more than half of the completed trials dominated the candidate at its latest stage.

        This is the median rule, extended to any number of objectives.
        """
        stage = len(candidate.stage_means) - 1
        rivals = [trial.user_attrs[STAGE_MEANS_ATTRIBUTE][stage] for trial in self.list_finished(TrialState.COMPLETE)]
        better_count = sum(dominates(rival, candidate.stage_means[stage], self.design.objectives) for rival in rivals)
        return len(rivals) >= _MIN_RIVALS_TO_PRUNE and 2 * better_count > len(rivals)

    def _finish(self, candidate: Candidate, state: TrialState, error: str = "") -> FrozenTrial:
        if error:
            candidate.optuna_trial.set_user_attr(ERROR_ATTRIBUTE, error)
        values = candidate.stage_means[-1] if state == TrialState.COMPLETE else None
        return self.study.tell(candidate.optuna_trial, values, state)


def _list_stage_ends(seed_count: int, prune_after: int | None) -> list[int]:
    """Return the number of seeds that a candidate has run at the end of each stage, such as 3, 6, 12 and 20."""
    ends = []
    end = prune_after or seed_count
    while end < seed_count:
        ends.append(end)
        end *= 2
    return [*ends, seed_count]

"""This module keeps many Optuna trials in flight. Each goes on as soon as its own trials end, whatever others do."""

from collections import Counter, deque
from collections.abc import Sequence

from optuna.trial import FrozenTrial, TrialState

from causal_tasks.llm.chat import Blocked
from causal_tasks.records import Outcome, TrialRecord
from sweeps.execution.dispatch import Dispatcher
from sweeps.execution.progress import Progress
from sweeps.execution.tracking.tracker import Tracker
from sweeps.storage.ledger import Ledger
from sweeps.tasks.trial import Trial
from sweeps.tuning.search import Candidate, Search
from sweeps.tuning.tracking import build_trial_run

# By default, a search has enough candidates in flight to keep the workers busy, but few enough that later ones can
# learn from earlier ones.
_CANDIDATES_PER_WORKER = 2
_MIN_ROUNDS = 4
_MIN_IN_FLIGHT = 2


class SearchDriver:
    """A `SearchDriver` runs the searches of one spec side by side.

    Each candidate asks for some of the sweep's trials, waits for them, and then asks for more or ends. Candidates that
    need the same trial share one run of it.
    """

    def __init__(self, searches: Sequence[Search], ledger: Ledger, tracker: Tracker) -> None:
        self._searches = searches
        self._ledger = ledger
        self._tracker = tracker
        self._design = searches[0].design
        # These are the keys of the trials that are rows of the sweep, and of those among them that have an outcome.
        self._registered_keys: set[str] = set()
        self._finished_keys: set[str] = set()
        self._candidates_by_key: dict[str, list[Candidate]] = {}
        # Every candidate in flight is here. One that awaits no key is also in the queue of those that can go on.
        self._awaited_keys: dict[Candidate, set[str]] = {}
        self._ready: deque[Candidate] = deque()
        # The defaults run on every seed even if they are pruned, or lie outside the space and are never proposed.
        self._default_trials = [
            trial for search in searches for trial in self._design.plan_default_trials(search.method)
        ]
        self._register_trials(self._default_trials)
        for search in searches:
            for optuna_trial in search.list_finished():
                self._register_trials(search.list_sweep_trials(optuna_trial))
                tracker.add_tuning_run(build_trial_run(search, optuna_trial))

    def run(self, dispatcher: Dispatcher, progress: Progress) -> None:
        """Run every search to its end.

        Raises:
            Blocked: If an LLM's prior cannot be had. The Optuna trials that are left open are resumed the next time.
        """
        self._dispatch_trials(self._default_trials, dispatcher)
        self._advance_candidates(dispatcher, progress)
        progress.start_clock()
        for records in dispatcher.iterate_records():
            progress.note(dispatcher.note)
            for record in records:
                self._receive(record)
            self._advance_candidates(dispatcher, progress)

    def _receive(self, record: TrialRecord) -> None:
        """Note that a trial has ended, and queue the candidates that were waiting for it alone."""
        if record.outcome.status == "blocked":
            raise Blocked(record.outcome.error)
        self._finished_keys.add(record.key)
        for candidate in self._candidates_by_key.pop(record.key):
            self._awaited_keys[candidate].remove(record.key)
            if not self._awaited_keys[candidate]:
                self._ready.append(candidate)

    def _advance_candidates(self, dispatcher: Dispatcher, progress: Progress) -> None:
        """Advance every candidate that is ready, and start new ones while there is room."""
        statuses: Counter[str] = Counter()
        while self._ready or self._start_candidate(dispatcher.workers):
            candidate = self._ready.popleft()
            result = candidate.search.advance(candidate, self._read_outcome)
            if isinstance(result, FrozenTrial):
                del self._awaited_keys[candidate]
                self._tracker.add_tuning_run(build_trial_run(candidate.search, result))
                status = "failed" if result.state == TrialState.FAIL else "ok"
                statuses[status] += 1
            else:
                self._submit_trials(candidate, result, dispatcher)
        progress.advance(statuses)

    def _submit_trials(self, candidate: Candidate, trials: Sequence[Trial], dispatcher: Dispatcher) -> None:
        """Make a candidate wait for these trials, and dispatch them if need be."""
        self._register_trials(trials)
        unfinished = self._dispatch_trials(trials, dispatcher)
        self._awaited_keys[candidate] = unfinished
        for key in unfinished:
            self._candidates_by_key[key].append(candidate)
        if not unfinished:
            self._ready.append(candidate)

    def _dispatch_trials(self, trials: Sequence[Trial], dispatcher: Dispatcher) -> set[str]:
        """Dispatch the trials that have neither finished nor started, and return the keys of all unfinished ones."""
        unfinished = {trial.key: trial for trial in trials if trial.key not in self._finished_keys}
        dispatcher.add([trial for key, trial in unfinished.items() if key not in self._candidates_by_key])
        for key in unfinished:
            self._candidates_by_key.setdefault(key, [])
        return set(unfinished)

    def _start_candidate(self, workers: int) -> bool:
        """Queue a new candidate of the first search that has room for one, and return whether there was any."""
        tune = self._design.tune
        default_limit = max(min(_CANDIDATES_PER_WORKER * workers, tune.trials // _MIN_ROUNDS), _MIN_IN_FLIGHT)
        limit = tune.in_flight or default_limit
        in_flight = Counter(candidate.search for candidate in self._awaited_keys)
        for search in self._searches:
            if search.remaining_count and in_flight[search] < limit:
                candidate = search.start_candidate()
                self._awaited_keys[candidate] = set()
                self._ready.append(candidate)
                return True
        return False

    def _register_trials(self, trials: Sequence[Trial]) -> None:
        """Make these trials rows of the sweep. Work that two Optuna trials share is a row of the first."""
        new_trials = []
        for trial in trials:
            if trial.key not in self._registered_keys:
                self._registered_keys.add(trial.key)
                new_trials.append(trial)
        self._ledger.add_trials(self._design.plan.name, new_trials)
        stored_statuses = self._ledger.read_statuses(new_trials)
        self._finished_keys.update(stored_statuses)
        self._tracker.add_trials(stored_statuses)

    def _read_outcome(self, key: str) -> Outcome:
        return self._ledger.read_record(key).outcome

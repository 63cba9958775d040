"""Keeping many Optuna trials in flight. Each goes on as soon as its own trials end, whatever the others do."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from optuna.trial import FrozenTrial, TrialState

from causal_tasks.llm.chat import Blocked
from causal_tasks.records import Outcome
from sweeps.execution.dispatch import Dispatcher
from sweeps.execution.progress import Progress
from sweeps.execution.tracker import Tracker
from sweeps.storage.ledger import Ledger
from sweeps.tasks.trial import Trial
from sweeps.tuning.search import Candidate, Search
from sweeps.tuning.tracking import optuna_run


class Driver:
    def __init__(self, searches: Sequence[Search], ledger: Ledger, tracker: Tracker) -> None:
        self._searches, self._ledger, self._tracker = searches, ledger, tracker
        self._design, self._settled = searches[0].design, set[str]()
        self._listed: set[str] = set()
        self._waiting: dict[str, list[Candidate]] = defaultdict(list)
        self._in_flight: dict[Candidate, set[str]] = {}
        self._free: deque[Candidate] = deque()
        for search in searches:
            for trial in search.finished():
                self._list(search.trials_of(trial))
                tracker.add_tuning_run(optuna_run(search, trial))

    def run(self, dispatcher: Dispatcher, progress: Progress) -> None:
        """Raises `Blocked` if an LLM's prior cannot be had. The trials left open are taken up the next time."""
        self._top_up(dispatcher, progress)
        progress.start_clock()
        for records in dispatcher.iterate_records():
            progress.note(dispatcher.note)
            for record in records:
                self._receive(record.key, record.outcome)
            self._top_up(dispatcher, progress)

    def _receive(self, key: str, outcome: Outcome) -> None:
        if outcome.status == "blocked":
            raise Blocked(outcome.error)
        self._settled.add(key)
        for candidate in self._waiting.pop(key):
            self._in_flight[candidate].remove(key)
            if not self._in_flight[candidate]:
                self._free.append(candidate)

    def _top_up(self, dispatcher: Dispatcher, progress: Progress) -> None:
        ended: Counter[str] = Counter()
        while self._free or self._begin_one(dispatcher.workers):
            candidate = self._free.popleft()
            step = candidate.search.advance(candidate, lambda key: self._ledger.record(key).outcome)
            if isinstance(step, FrozenTrial):
                del self._in_flight[candidate]
                self._tracker.add_tuning_run(optuna_run(candidate.search, step))
                ended["failed" if step.state == TrialState.FAIL else "ok"] += 1
                continue
            self._list(step)
            needed = {trial.key: trial for trial in step if trial.key not in self._settled}
            dispatcher.add([trial for key, trial in needed.items() if key not in self._waiting])
            self._in_flight[candidate] = set(needed)
            for key in needed:
                self._waiting[key].append(candidate)
            if not needed:
                self._free.append(candidate)
        progress.advance(ended)

    def _begin_one(self, workers: int) -> bool:
        tune, busy = self._design.tune, Counter(candidate.search for candidate in self._in_flight)
        # Enough to keep the workers busy, but few enough that later trials can learn from earlier ones.
        most = tune.in_flight or max(min(2 * workers, tune.trials // 4), 2)
        search = next((each for each in self._searches if each.to_begin and busy[each] < most), None)
        if search is not None:
            self._free.append(candidate := search.begin())
            self._in_flight[candidate] = set()
        return search is not None

    def _list(self, trials: Sequence[Trial]) -> None:
        """Make them rows of the sweep. Work that two Optuna trials share is a row of the first."""
        new = []
        for trial in trials:
            if trial.key not in self._listed:
                self._listed.add(trial.key)
                new.append(trial)
        self._ledger.append(self._design.plan.name, new)
        self._tracker.expect(new)
        self._settled.update(reused := self._ledger.statuses(new))
        self._tracker.add_stored_trials(reused)

"""One run's view of a test that other runs share."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from causal_tasks.independence.base import Candidates, IndependenceTest, Query, Searched
from causal_tasks.runtime.workers import Workers

# More tests in a message would leave other workers idle.
_MOST_SENT = 256


class CountedTest(IndependenceTest):
    """It counts the tests that the run consults, and not those that `workers` made ahead in vain."""

    def __init__(self, shared: IndependenceTest, workers: Workers | None = None) -> None:
        super().__init__(shared.rows, shared.columns)
        self._shared, self._workers = shared, workers or Workers()
        self.batch_size = shared.batch_size
        self._asked = 0

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        shared = self._shared
        if shared.received:
            new = self._lacking(queries, floor)
            fresh = dict(zip(new, shared.log_p_values(new, floor), strict=True)) if new else {}
            answers = [fresh[each] if each in fresh else shared.received[each][0] for each in queries]
        else:
            answers = shared.log_p_values(queries, floor)
        self._asked += len(queries)
        if shared.approximated:
            self.approximated |= shared.approximated.intersection(queries)
        if shared.untested:
            self.untested |= shared.untested.intersection(queries)
        return answers

    def marginal_log_p_values(self, asked: np.ndarray) -> np.ndarray | None:
        answers = self._shared.marginal_log_p_values(asked)
        self._asked += 0 if answers is None else len(answers)
        return answers

    def search(self, candidates: Sequence[Candidates], size: int, log_alpha: float, union: bool) -> Searched | None:
        searched = self._shared.search(candidates, size, log_alpha, union)
        self._asked += searched.tests if searched else 0
        return searched

    def prepared(self, groups: Iterable[list[Query]], floor: float) -> Iterable[list[Query]]:
        return groups if self._workers.count == 1 or self.batch_size > 1 else self._from_workers(groups, floor)

    def counts(self) -> dict[str, int]:
        untested = {"untested": len(self.untested)} if self.untested else {}
        return {"tests": self._asked, "approximate_tests": len(self.approximated), **untested}

    def _lacking(self, queries: Iterable[Query], floor: float) -> list[Query]:
        received = self._shared.received
        return [each for each in queries if not (known := received.get(each)) or not (known[1] or known[0] < floor)]

    def _from_workers(self, groups: Iterable[list[Query]], floor: float) -> Iterator[list[Query]]:
        shared, parts = self._shared, ((part, self._lacking(part, floor)) for part in _parts(groups))
        for part, answers, approximated, untested in self._workers.map(partial(_answered, shared, floor), parts):
            shared.received |= {each: (log_p, log_p >= floor) for each, log_p in answers.items()}
            shared.approximated |= approximated
            shared.untested |= untested
            yield part


def _parts(groups: Iterable[list[Query]]) -> Iterator[list[Query]]:
    part: list[Query] = []
    for group in groups:
        part += group
        # Each conditioning column makes a test about four times as dear, so that fewer are worth a message.
        if part and len(part) * 4 ** len(part[0][2]) >= _MOST_SENT:
            yield from (part[start : start + _MOST_SENT] for start in range(0, len(part), _MOST_SENT))
            part = []
    yield from [part] * bool(part)


def _answered(
    test: IndependenceTest, floor: float, item: tuple[list[Query], list[Query]]
) -> tuple[list[Query], dict[Query, float], set[Query], set[Query]]:
    part, lacking = item
    answers = {each: test.log_p_values([each], floor)[0] for each in lacking}
    return part, answers, test.approximated.intersection(lacking), test.untested.intersection(lacking)

"""This module gives one run its own view of a test that other runs share."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from causal_tasks.independence.base import Candidates, IndependenceTest, Query, ReceivedAnswer, SearchOutcome
from causal_tasks.runtime.workers import Workers

# More tests in a message would leave other workers idle.
_MAX_TESTS_PER_MESSAGE = 256
# Each conditioning column makes a test about this many times as costly, so that fewer are worth a message.
_COST_FACTOR_PER_COLUMN = 4


class _Request(NamedTuple):
    """A worker is sent a batch of queries, and answers those of them that are still `unanswered`."""

    batch: list[Query]
    unanswered: list[Query]


class _Reply(NamedTuple):
    """A worker returns the batch with its new answers, and says which of them were approximated or untested."""

    batch: list[Query]
    log_p_values: dict[Query, float]
    approximated: set[Query]
    untested: set[Query]


class CountedTest(IndependenceTest):
    """A `CountedTest` passes one run's queries on to a shared test, and counts them.

    Only the tests that the run consults are counted, and not those that workers computed ahead in vain. So the count
    does not depend on the number of cores, or on what earlier runs left in the shared test.

    Args:
        shared: The test that answers the queries.
        workers: The processes that may compute answers ahead. By default all work is done in this process.
    """

    def __init__(self, shared: IndependenceTest, workers: Workers | None = None) -> None:
        super().__init__(shared.rows, shared.columns)
        self._shared = shared
        self._workers = workers or Workers()
        self._test_count = 0
        self.batch_size = shared.batch_size

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        """Return the shared test's log p-values, using those that workers have sent where they suffice."""
        shared = self._shared
        answers = self._complete_received(queries, floor) if shared.received else shared.log_p_values(queries, floor)
        self._test_count += len(queries)
        if shared.approximated:
            self.approximated |= shared.approximated.intersection(queries)
        if shared.untested:
            self.untested |= shared.untested.intersection(queries)
        return answers

    def marginal_log_p_values(self, asked: np.ndarray) -> np.ndarray | None:
        """Return the shared test's unconditional log p-values, and count them."""
        answers = self._shared.marginal_log_p_values(asked)
        if answers is not None:
            self._test_count += len(answers)
        return answers

    def search(
        self, candidates: Sequence[Candidates], size: int, log_alpha: float, union: bool
    ) -> SearchOutcome | None:
        """Run the shared test's own search, if it has one, and count the tests that it makes."""
        return self._count(self._shared.search(candidates, size, log_alpha, union))

    def search_neighbours(
        self, is_adjacent: np.ndarray, is_tested: np.ndarray, size: int, log_alpha: float
    ) -> SearchOutcome | None:
        """Run the shared test's own search of a whole depth, if it has one, and count the tests that it makes."""
        return self._count(self._shared.search_neighbours(is_adjacent, is_tested, size, log_alpha))

    def prefetch(self, groups: Iterable[list[Query]], floor: float) -> Iterable[list[Query]]:
        """Have the workers answer the queries ahead, unless there is only one worker or the test is vectorised."""
        if self._workers.count == 1 or self.batch_size > 1:
            return groups
        return self._answer_on_workers(groups, floor)

    def get_metrics(self) -> dict[str, int]:
        """Return the numbers of tests that the run consulted: in all, approximated, and untested if any were."""
        metrics = {"tests": self._test_count, "approximate_tests": len(self.approximated)}
        if self.untested:
            metrics["untested"] = len(self.untested)
        return metrics

    def _count(self, outcome: SearchOutcome | None) -> SearchOutcome | None:
        if outcome is not None:
            self._test_count += outcome.tests
        return outcome

    def _complete_received(self, queries: Sequence[Query], floor: float) -> list[float]:
        """Return the received answers, and compute those that are missing."""
        shared = self._shared
        computed: dict[Query, float] = {}
        if unanswered := self._find_unanswered(queries, floor):
            computed = dict(zip(unanswered, shared.log_p_values(unanswered, floor), strict=True))
        return [computed[query] if query in computed else shared.received[query].log_p for query in queries]

    def _find_unanswered(self, queries: Iterable[Query], floor: float) -> list[Query]:
        """Return the queries for which neither an exact answer nor a bound below `floor` has been received."""
        unanswered = []
        for query in queries:
            answer = self._shared.received.get(query)
            if answer is None or not (answer.is_exact or answer.log_p < floor):
                unanswered.append(query)
        return unanswered

    def _answer_on_workers(self, groups: Iterable[list[Query]], floor: float) -> Iterator[list[Query]]:
        """Yield the queries batch by batch, each once its answers have been stored in the shared test."""
        shared = self._shared
        requests = (_Request(batch, self._find_unanswered(batch, floor)) for batch in _make_batches(groups))
        for reply in self._workers.map(partial(_answer_request, shared, floor), requests):
            for query, log_p in reply.log_p_values.items():
                shared.received[query] = ReceivedAnswer(log_p, is_exact=log_p >= floor)
            shared.approximated |= reply.approximated
            shared.untested |= reply.untested
            yield reply.batch


def _make_batches(groups: Iterable[list[Query]]) -> Iterator[list[Query]]:
    """Join and split the groups into batches that are each worth one message to a worker."""
    pending: list[Query] = []
    for group in groups:
        pending += group
        if not pending:
            continue
        _, _, given = pending[0]
        if len(pending) * _COST_FACTOR_PER_COLUMN ** len(given) >= _MAX_TESTS_PER_MESSAGE:
            for start in range(0, len(pending), _MAX_TESTS_PER_MESSAGE):
                yield pending[start : start + _MAX_TESTS_PER_MESSAGE]
            pending = []
    if pending:
        yield pending


def _answer_request(test: IndependenceTest, floor: float, request: _Request) -> _Reply:
    log_p_values = {query: test.log_p_values([query], floor)[0] for query in request.unanswered}
    return _Reply(
        request.batch,
        log_p_values,
        approximated=test.approximated.intersection(request.unanswered),
        untested=test.untested.intersection(request.unanswered),
    )

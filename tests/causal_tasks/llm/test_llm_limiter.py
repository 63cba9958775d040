"""The limiter on a simulated clock."""

import numpy as np
import pytest

from causal_tasks.llm.gateway.rate_limiter import RateLimiter


def run(limiter, sizes, generator):
    now, times = 0.0, []
    for size in sizes:
        while (delay := limiter.compute_delay(now, size)) > 0:
            now += delay + generator.exponential(0.002)
        limiter.record(now, size)
        times.append(now)
    return np.array(times)


def busiest_minute(times, sizes):
    totals = np.concatenate([[0], np.cumsum(sizes)])
    return (totals[np.searchsorted(times, times + 60, side="right")] - totals[:-1]).max()


@pytest.mark.parametrize("per_minute", [1, 7, 60, 500, 10_000])
def test_no_minute_has_too_many_requests_and_little_is_wasted(per_minute):
    sizes = np.ones(3 * per_minute + 1, int)
    times = run(RateLimiter(per_minute, None), sizes, np.random.default_rng(per_minute))
    assert busiest_minute(times, sizes) <= per_minute
    assert times[-1] <= 180 / 0.95


@pytest.mark.parametrize("seed", range(5))
def test_no_minute_has_too_many_tokens_and_little_is_wasted(seed):
    generator = np.random.default_rng(seed)
    sizes = generator.integers(100, 2000, 1000)
    times = run(RateLimiter(500, 100_000), sizes, generator)
    assert busiest_minute(times, sizes) <= 100_000
    assert sizes.sum() / times[-1] * 60 >= 95_000


def test_tokens_that_were_not_used_are_free_again():
    limiter = RateLimiter(None, 1000)
    sent = limiter.record(0, 900)
    assert limiter.compute_delay(1, 900) > 0
    limiter.settle(sent, 100)
    assert limiter.compute_delay(1, 900) == 0

"""The rule that keeps the defaults, on scores whose true means are known."""

import numpy as np
import pytest

from dashboards.statistics.tuning.selection import choose_setting

REPEATS = 200


def choose_repeatedly(true_means, noise):
    rng = np.random.default_rng(0)
    choices = []
    for _ in range(REPEATS):
        difficulty = rng.normal(0, 0.2, 5)
        scores = np.array(true_means)[:, None] + difficulty + rng.normal(0, noise, (len(true_means), 5))
        choices.append(choose_setting(scores, 0))
    return np.array(choices)


def test_the_luckiest_of_many_worse_settings_seldom_replaces_the_defaults():
    assert np.mean(choose_repeatedly([0.6] + [0.57] * 49, noise=0.05) == 0) > 0.85


def test_a_real_gain_is_taken_with_five_seeds_however_many_settings_are_poor():
    choices = choose_repeatedly([0.6] + [0.68] * 9 + [0.2] * 40, noise=0.04)
    assert np.mean((choices >= 1) & (choices <= 9)) > 0.85


@pytest.mark.parametrize(
    ("scores", "default_row", "chosen"),
    [
        ([[0.5, 0.5, 0.5], [0.5, 0.5, 0.5]], 1, 1),
        ([[0.5, 0.5, 0.5], [0.6, 0.6, 0.6]], 0, 1),
        ([[0.5, 0.5, 0.5], [1.0, 0.45, 0.45]], 0, 0),
        ([[0.5, 0.5, 0.5], [1.0, 0.45, 0.45]], None, 1),
        ([[0.5], [0.9]], 0, 0),
        ([[0.5, 0.5, 0.5], [0.9, 0.9, np.nan], [0.6, 0.6, 0.6]], 0, 2),
        ([[np.nan, 0.9], [0.1, 0.1], [0.2, 0.2]], 0, 2),
    ],
)
def test_ties_outliers_single_units_and_failures(scores, default_row, chosen):
    assert choose_setting(np.array(scores), default_row) == chosen


def test_scores_without_a_complete_row_are_refused():
    with pytest.raises(ValueError, match="No setting"):
        choose_setting(np.array([[np.nan, 1.0]]), 0)

"""The short cuts that make the marginal likelihood quick on long tables give what plain regressions give."""

import numpy as np
import pytest

from causal_tasks import Dataset
from causal_tasks.scores import marginal_likelihood
from causal_tasks.scores.column_sets import make_mask
from causal_tasks.scores.local_score import WEAK_CHI_SQUARED
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore
from causal_tasks.scores.regression.features import Features

ROWS = 1300
MEANS = {
    "linear": lambda a, b: a + b,
    "additive": lambda a, b: np.abs(a) + b,
    "single index": lambda a, b: np.abs(a + 2 * b),
}


def make_table(mean, noise=0.3):
    """Return a table whose first column depends on the next two. The rest, of all kinds, are mostly its effects."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, ROWS))
    effect = mean(a, b) + noise * rng.normal(size=ROWS)
    echo = effect + rng.normal(size=ROWS)
    others = [1e6 + 1e3 * echo, np.exp(2 * echo), np.maximum(echo - 1, 0), echo > 1, np.digitize(echo, [0, 2])]
    values = np.column_stack([effect, a, b, *others, rng.normal(size=ROWS)])
    return Dataset(tuple("abcdefghi"), values, {"h": ("low", "middle", "high")})


@pytest.mark.parametrize("with_hinges", [True, False])
@pytest.mark.parametrize("rows", [None, 40, 1000])
def test_covariances_made_from_the_knots_equal_those_of_the_stored_features(with_hinges, rows):
    features = Features(make_table(MEANS["linear"]), with_hinges, rows)
    target = 3 + features.fitted[0] ** 2
    expected = features.fitted @ target / features.rows
    assert features.compute_covariances(target) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("form", MEANS)
def test_candidates_are_ranked_as_regressions_on_the_rows_rank_them(form):
    score = MarginalLikelihoodScore(make_table(MEANS[form]))
    features = score.features
    parents = make_mask([1, 2])
    _, residual = score.compute_residuals(0, parents)
    inputs = features.fitted[features.list_linear(parents)].T

    def compute_chi_squared(number):
        feature = features.fitted[number]
        new_part = feature - inputs @ np.linalg.lstsq(inputs, feature)[0]
        return (new_part @ residual) ** 2 / (new_part @ new_part) / np.mean(residual**2)

    strengths = {
        column: max(
            [compute_chi_squared(number) for number in features.linear[column]]
            + [compute_chi_squared(number) - 3 for number in features.hinges[column]]
        )
        for column in range(3, 9)
    }
    ranked = sorted(strengths, key=strengths.get, reverse=True)
    expected = [column for column in ranked if strengths[column] > WEAK_CHI_SQUARED]
    assert len(expected) >= 4
    assert score.find_candidates(0, parents, include_weak=True) == expected


def test_the_candidates_of_a_category_are_ranked_by_its_best_explained_indicator():
    score = MarginalLikelihoodScore(make_table(MEANS["linear"]))
    features = score.features
    inputs = features.fitted[features.list_linear(make_mask([1, 2]))].T
    indicators = features.fitted[features.linear[7]]

    def compute_chi_squared(number):
        feature = features.fitted[number]
        new_part = feature - inputs @ np.linalg.lstsq(inputs, feature)[0]
        return ((indicators @ new_part) ** 2).max() / (new_part @ new_part)

    others = [0, 3, 4, 5, 6, 8]
    expected = [
        max(
            [compute_chi_squared(number) for number in features.linear[column]]
            + [compute_chi_squared(number) - 3 for number in features.hinges[column]]
        )
        for column in others
    ]
    assert score._compute_strengths(7, make_mask([1, 2]))[others] == pytest.approx(expected)


def test_a_single_index_is_found_from_a_linear_fit_that_points_elsewhere():
    table = make_table(lambda a, b: np.abs(a + 2 * b) + 0.3 * a, noise=0.05)
    _, residual = MarginalLikelihoodScore(table).compute_residuals(0, make_mask([1, 2]))
    # The noise and the part that no single index holds have 4% of the variance. An additive fit leaves over 25%.
    assert residual.var() < 0.06


def test_a_fit_that_was_dropped_from_memory_is_made_again_alike(monkeypatch):
    table = make_table(MEANS["single index"])
    families = [make_mask(parents) for parents in ([1], [1, 2], [1, 2, 7])]

    def list_answers():
        score = MarginalLikelihoodScore(table)
        scores = [score.score_family(0, parents) for parents in families]
        return scores, [score.find_candidates(0, parents, include_weak=True) for parents in families]

    with_memory = list_answers()
    monkeypatch.setattr(marginal_likelihood, "_MAX_KEPT_FITS", 1)
    assert list_answers() == with_memory

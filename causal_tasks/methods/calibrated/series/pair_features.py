"""This module measures the pairs of a time series, for the classifier."""

import numpy as np

from causal_tasks.independence.pair_evidence.pairs import PairTests
from causal_tasks.methods.calibrated.classifier.measurements import (
    PairMeasurements,
    choose_pairs,
    measure_tests,
    read_both_ways,
    read_effects,
)
from causal_tasks.methods.calibrated.decision import LIKELY
from causal_tasks.methods.calibrated.expert_noise import ExpertNoiseModel
from causal_tasks.methods.calibrated.series.analysis import SeriesAnalysis


def measure_series(analysis: SeriesAnalysis, tests: PairTests, noise_model: ExpertNoiseModel) -> PairMeasurements:
    """Measure every pair that the prior or the data propose.

    Args:
        analysis: The two views' posteriors, and the diagnostics of the series.
        tests: The independence tests of the same series.
        noise_model: The model of the prior, which only proposes pairs here.
    """
    summaries = [posterior.summary for posterior in analysis.posteriors.values()]
    pairs = choose_pairs(noise_model, summaries, tests)
    edge_figures = _collect_posterior_figures(analysis) | analysis.edge_figures
    values = {name: read_both_ways(matrix, pairs) for name, matrix in edge_figures.items()}
    values |= {name: read_effects(figures, pairs) for name, figures in analysis.column_figures.items()}
    is_likely = np.mean(summaries, axis=0) >= LIKELY
    values |= measure_tests(tests, pairs, is_joined=is_likely | is_likely.T)
    return PairMeasurements(len(analysis.series.names), pairs, values)


def _collect_posterior_figures(analysis: SeriesAnalysis) -> dict[str, np.ndarray]:
    """Return each view's matrices under the names that the features use."""
    matrices = {}
    for view, posterior in analysis.posteriors.items():
        matrices[f"{view} alone"] = posterior.summary
        matrices[f"{view} lagged"] = posterior.lagged
        matrices[f"{view} within"] = posterior.lag_shares[0]
        matrices[f"{view} lagged gain"] = posterior.lagged_log_odds
        matrices[f"{view} lagged size"] = posterior.sizes[1:].max(axis=0)
        matrices[f"{view} size within"] = posterior.sizes[0]
    return matrices

"""This module computes all that a series says without a prior's beliefs, once for each series and seed."""

from dataclasses import replace

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import Series
from causal_tasks.data.preprocessing.ranks import rank_dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.shared_parameters import TimeSeriesParameters
from causal_tasks.methods.calibrated.classifier.measurements import measure_margins
from causal_tasks.methods.calibrated.series.diagnostics import (
    correlate_columns,
    fit_var_residuals,
    measure_noise,
    measure_noise_directions,
    measure_steadiness,
)
from causal_tasks.methods.calibrated.series.lag_posterior import LagPosterior
from causal_tasks.methods.calibrated.series.lag_scores import LagScore
from causal_tasks.priors.constraints import Constraints
from causal_tasks.randomness import derive_rng

# Counting no more rows than these asks for partial correlations of about 0.15 and 0.07, however long the series is.
_MAX_ROWS = {"ranks": 500, "values": 2500}
# A column with a higher autocorrelation than this is taken to be integrated, like a random walk or a counter.
_MAX_STATIONARY_AUTOCORRELATION = 0.985


class SeriesAnalysis:
    """A `SeriesAnalysis` holds a posterior over lagged edges for each of two views of a series, with diagnostics.

    Args:
        series: The series, whose columns must be numeric.
        constraints: The prior's constraints. Forbidden edges stay out of every search.
        flexible: Whether the view of values may fit curves.
        penalty: A multiple of BIC's penalty.
        steps: The number of steps of the sampler in each view.
        seed: The seed of the searches and samplers.

    Attributes:
        series: The series.
        seed: The seed. `Context` reads it, and shares the analysis only under that seed.
        posteriors: The posterior of each view. "values" fits curves to the values as they are. "ranks" is linear in
            their normal scores, and tempered; an integrated column enters it by its changes.
        edge_figures: The diagnostics of each edge by name, as matrices with causes in rows.
        column_figures: The diagnostics of each column by name.
    """

    def __init__(
        self, series: Series, constraints: Constraints, flexible: bool, penalty: float, steps: int, seed: int
    ) -> None:
        self.series = series
        self.seed = seed
        rng = derive_rng(seed, "calibrated, series alone")
        numeric = replace(series.dataset, levels={})
        views = {"ranks": rank_dataset(_difference_integrated_columns(numeric, series)), "values": numeric}
        self.posteriors = {}
        for view, dataset in views.items():
            curved = flexible and view == "values"
            score = LagScore(series.build_windows(source=dataset), constraints, curved, penalty, _MAX_ROWS[view], rng)
            self.posteriors[view] = LagPosterior(score, view, constraints.forbidden, steps, rng)

        variables = len(series.names)
        steadiness = measure_steadiness(self.posteriors["ranks"].score.standardised_windows, variables)
        residuals = fit_var_residuals(self.posteriors["values"].score.standardised_windows, variables)
        self.edge_figures = {"steady": steadiness, **measure_noise_directions(residuals)}
        self.column_figures = measure_margins(series.dataset, is_serial=True) | measure_noise(residuals, series.max_lag)


def share_series_analysis(
    parameters: TimeSeriesParameters,
    constraints: Constraints,
    context: Context,
    flexible: bool = True,
    penalty: float = 1,
    steps: int = 50,
) -> SeriesAnalysis:
    """Return the analysis of the context's series, which is made once for all runs with these arguments."""
    label = f"evidence of {parameters.series_label} {flexible} {penalty} {steps} {constraints.compute_label()}"
    series = parameters.share_series(context)
    return context.shared(label, lambda: SeriesAnalysis(series, constraints, flexible, penalty, steps, context.seed))


def _difference_integrated_columns(dataset: Dataset, series: Series) -> Dataset:
    """Replace each integrated column by its changes from one step to the next, unless the data have gaps."""
    values = dataset.values
    has_previous = series.preceding_rows > 0
    later_rows = np.flatnonzero(has_previous)
    is_integrated = correlate_columns(values[later_rows], values[later_rows - 1]) > _MAX_STATIONARY_AUTOCORRELATION
    if dataset.design.gaps is not None:
        is_integrated[:] = False
    changes = np.diff(values, axis=0, prepend=values[:1]) * has_previous[:, None]
    return replace(dataset, values=np.where(is_integrated, changes, values))

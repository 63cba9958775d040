"""This module fits `calibrated` to a time series."""

import networkx as nx
import numpy as np

from causal_tasks.discovery.context import Context
from causal_tasks.discovery.edge_evidence import share_pair_tests
from causal_tasks.discovery.results.edge_probabilities import choose_arrows
from causal_tasks.discovery.results.lagged_edges import summarise_lagged_edges
from causal_tasks.methods.calibrated.classifier.directions import mark_prior_preferences
from causal_tasks.methods.calibrated.classifier.probabilities import EdgeEstimates, estimate_edges
from causal_tasks.methods.calibrated.decision import (
    LIKELY,
    EstimateUpdater,
    GraphEstimate,
    compute_f1_threshold,
    drop_unlikely_additions,
)
from causal_tasks.methods.calibrated.expert_noise import ExpertNoiseModel
from causal_tasks.methods.calibrated.parameters import CalibratedParameters
from causal_tasks.methods.calibrated.series.analysis import SeriesAnalysis, share_series_analysis
from causal_tasks.methods.calibrated.series.decision import choose_lags, choose_summary_edges, describe_lags
from causal_tasks.methods.calibrated.series.pair_features import measure_series
from causal_tasks.priors.constraints import check_required_edges
from causal_tasks.priors.prior import Prior

# Where the prior favours neither direction and no lag shows one, an arrow needs this share of a one-way edge.
_MIN_DIRECTION_SHARE = 0.75


def fit_series(
    prior: Prior | None, noise_model: ExpertNoiseModel, parameters: CalibratedParameters, context: Context
) -> tuple[GraphEstimate, EstimateUpdater]:
    """Return the summary graph and lags of the context's series, and a function that updates them by answers."""
    constraints = noise_model.constraints
    analysis = share_series_analysis(
        parameters,
        constraints,
        context,
        flexible=parameters.is_flexible,
        penalty=parameters.penalty,
        steps=parameters.steps_per_view,
    )
    measurements = measure_series(analysis, share_pair_tests(parameters, context), noise_model)
    estimates = estimate_edges(
        measurements, noise_model, is_series=True, feedback=~constraints.forbidden, penalty=parameters.penalty
    )
    if prior is not None and not parameters.feedback:
        check_required_edges(prior)

    def update_estimate(likelihood_ratios: np.ndarray) -> tuple[GraphEstimate, None]:
        updated = _apply_answers(estimates, likelihood_ratios, constraints.required)
        return _choose_graph(updated, analysis, noise_model, parameters), None

    return _choose_graph(estimates, analysis, noise_model, parameters), update_estimate


def _choose_graph(
    estimates: EdgeEstimates, analysis: SeriesAnalysis, noise_model: ExpertNoiseModel, parameters: CalibratedParameters
) -> GraphEstimate:
    """Choose the edges of the summary graph, then their directions, and then their lags."""
    edge_probabilities, two_way, caution_weights = estimates
    names = noise_model.constraints.names
    threshold = parameters.edge_threshold
    candidates = edge_probabilities
    if threshold is None:
        threshold = compute_f1_threshold(edge_probabilities, is_series=True)
        candidates = drop_unlikely_additions(edge_probabilities, noise_model, two_way)
    edges = choose_summary_edges(candidates, two_way, threshold)
    if not parameters.feedback:
        acyclic = choose_arrows(edge_probabilities * edges, noise_model.constraints, 0)
        edges = nx.to_numpy_array(acyclic, range(len(names))) > 0

    is_undirected = edges & ~edges.T & ~_mark_favoured_directions(estimates, analysis, noise_model)
    lagged_arrows = choose_lags(analysis, edges & ~is_undirected, edge_probabilities)
    graph, lags = summarise_lagged_edges(names, lagged_arrows, np.argwhere(is_undirected).tolist())
    return GraphEstimate(
        graph=graph,
        edge_probabilities=edge_probabilities,
        threshold=threshold,
        metrics={"max_lag": analysis.series.max_lag},
        notes=describe_lags(analysis, edges),
        lags=lags,
        caution_weights=caution_weights,
    )


def _mark_favoured_directions(
    estimates: EdgeEstimates, analysis: SeriesAnalysis, noise_model: ExpertNoiseModel
) -> np.ndarray:
    """Return a mask of the edges whose direction the probabilities, a lag or the prior settle."""
    one_way = estimates.edge_probabilities - estimates.two_way
    is_much_likelier = one_way >= _MIN_DIRECTION_SHARE * (one_way + one_way.T)
    is_lagged = np.mean([posterior.lagged for posterior in analysis.posteriors.values()], axis=0) >= LIKELY
    return np.asarray(is_much_likelier | (is_lagged & ~is_lagged.T) | mark_prior_preferences(noise_model))


def _apply_answers(estimates: EdgeEstimates, likelihood_ratios: np.ndarray, required: np.ndarray) -> EdgeEstimates:
    """Apply Bayes's rule to each pair's four states. Lags tell directions, so no answer bears on another pair."""
    edge_probabilities, two_way, caution_weights = estimates
    no_edge = np.maximum(1 - edge_probabilities - edge_probabilities.T + two_way, 0)
    one_way = np.maximum(edge_probabilities - two_way, 0) * likelihood_ratios
    both_ways = two_way * likelihood_ratios * likelihood_ratios.T
    total = no_edge + one_way + one_way.T + both_ways
    updated = np.where(required, 1, (one_way + both_ways) / total).round(6)
    return EdgeEstimates(updated, both_ways / total, caution_weights)

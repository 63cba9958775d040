"""`calibrated` on a time series."""

import networkx as nx
import numpy as np

from causal_tasks.discovery.context import Context
from causal_tasks.discovery.edge_evidence import share_tests
from causal_tasks.discovery.results.edge_probabilities import choose_arrows
from causal_tasks.discovery.results.lagged_edges import summarised
from causal_tasks.methods.calibrated.classifier.directions import find_preferences
from causal_tasks.methods.calibrated.classifier.probabilities import estimate_edges
from causal_tasks.methods.calibrated.decision import Found, Revision, drop_unlikely_additions, f1_threshold
from causal_tasks.methods.calibrated.expert_noise import Witness
from causal_tasks.methods.calibrated.parameters import CalibratedParameters
from causal_tasks.methods.calibrated.series.decision import lag_notes, lags_of, summary_edges
from causal_tasks.methods.calibrated.series.pair_features import series_reader
from causal_tasks.priors.constraints import Constraints, check_required_edges
from causal_tasks.priors.prior import Prior

# Where the prior favours neither direction and no lag shows one, an arrow needs this share of a one-way edge.
_LEAST_SHARE = 0.75
_LIKELY = 0.5


def in_series(
    prior: Prior | None, witness: Witness, parameters: CalibratedParameters, context: Context
) -> tuple[Found, Revision]:
    """The summary graph and lags of the context's series under the witness's prior, and how answers revise them."""
    names = context.dataset.names
    reader = series_reader(
        parameters, Constraints(prior, names), context, parameters.score == "auto", parameters.penalty, parameters.steps
    )
    measures = reader.measure(share_tests(parameters, context), witness)
    chances, two_way, doubt = estimate_edges(
        measures, witness, True, ~witness.constraints.forbidden, parameters.penalty
    )
    is_lagged = np.mean([posterior.lagged for posterior in reader.posteriors.values()], axis=0) >= _LIKELY

    def decided(chances: np.ndarray, two_way: np.ndarray) -> Found:
        threshold = parameters.edge_threshold or f1_threshold(chances, is_series=True)
        candidates = chances if parameters.edge_threshold else drop_unlikely_additions(chances, witness, two_way)
        edges = summary_edges(candidates, two_way, threshold)
        if not parameters.feedback:
            check_required_edges(prior or Prior(()))
            edges = nx.to_numpy_array(choose_arrows(chances * edges, witness.constraints, 0), range(len(names))) > 0
        alone = chances - two_way
        is_open = edges & ~edges.T & (alone < _LEAST_SHARE * (alone + alone.T)) & ~find_preferences(witness)
        is_open &= ~(is_lagged & ~is_lagged.T)
        graph, lags = summarised(names, lags_of(reader, edges & ~is_open, chances), np.argwhere(is_open).tolist())
        metrics: dict[str, float] = {"max_lag": reader.series.max_lag}
        return Found(graph, chances, threshold, metrics, lag_notes(reader, edges), lags, doubt=doubt)

    def revise(ratios: np.ndarray) -> tuple[Found, None]:
        """Bayes's rule over each pair's four states. Lags tell directions, so no answer bears on another pair."""
        alone, both = np.maximum(chances - two_way, 0) * ratios, two_way * ratios * ratios.T
        total = np.maximum(1 - chances - chances.T + two_way, 0) + alone + alone.T + both
        return decided(np.where(witness.constraints.required, 1, (alone + both) / total).round(6), both / total), None

    return decided(chances, two_way), revise

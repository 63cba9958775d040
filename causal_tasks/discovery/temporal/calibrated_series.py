"""`calibrated` on a time series."""

import numpy as np

from causal_tasks.discovery.averaging.decision import (
    Found,
    Revision,
    f1_threshold,
    likeliest_graph,
)
from causal_tasks.discovery.averaging.witness import Witness
from causal_tasks.discovery.calibrated_parameters import CalibratedParameters
from causal_tasks.discovery.constraints import Constraints, check_required_edges
from causal_tasks.discovery.method import Context
from causal_tasks.discovery.temporal.decision import lag_notes, lags_of, summary_edges, summary_probabilities
from causal_tasks.discovery.temporal.series_signals import series_reader
from causal_tasks.discovery.temporal.summary import summarised
from causal_tasks.priors.prior import Prior


def in_series(
    prior: Prior | None, witness: Witness, parameters: CalibratedParameters, context: Context
) -> tuple[Found, Revision]:
    """The summary graph and lags of the context's series under the witness's prior, and how answers revise them."""
    names = context.dataset.names
    reader = series_reader(
        parameters, Constraints(prior, names), context, parameters.score == "auto", parameters.penalty, parameters.steps
    )
    chances, two_way = summary_probabilities(reader.read(witness), witness, parameters.penalty)

    def decided(chances: np.ndarray, two_way: np.ndarray) -> Found:
        threshold = parameters.edge_threshold or f1_threshold(chances, is_series=True)
        edges = summary_edges(chances, two_way, threshold)
        if not parameters.feedback:
            check_required_edges(prior or Prior(()))
            kept = set(likeliest_graph(names, chances * edges, witness, 0).arrows)
            edges = np.array([[(a, b) in kept for b in names] for a in names])
        graph, lags = summarised(names, lags_of(reader, edges, chances))
        return Found(graph, chances, threshold, {"max_lag": reader.series.max_lag}, lag_notes(reader, edges), lags)

    def revise(ratios: np.ndarray) -> tuple[Found, None]:
        """Bayes's rule over each pair's four states. Lags tell directions, so no answer bears on another pair."""
        alone, both = np.maximum(chances - two_way, 0) * ratios, two_way * ratios * ratios.T
        total = np.maximum(1 - chances - chances.T + two_way, 0) + alone + alone.T + both
        return decided(np.where(witness.required, 1, (alone + both) / total).round(6), both / total), None

    return decided(chances, two_way), revise

"""This module runs the steps of `calibrated` in order, and declares the method to the framework."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.rows import Design
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.edge_evidence import compute_edge_verdicts
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.edge_probabilities import PairMatrix, list_edge_probabilities
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import ANY_DESIGN
from causal_tasks.discovery.tags import LlmUse, Tags
from causal_tasks.methods.calibrated.classifier.network import hash_weights
from causal_tasks.methods.calibrated.decision import EstimateUpdater, GraphEstimate
from causal_tasks.methods.calibrated.expert_noise import ExpertNoiseModel, build_noise_model
from causal_tasks.methods.calibrated.notes import describe_caution, describe_changes, describe_graph, describe_verdicts
from causal_tasks.methods.calibrated.parameters import CalibratedParameters, label_shared_work
from causal_tasks.methods.calibrated.prior_comparison import (
    estimate_reliability,
    find_disagreements,
    find_stated_edges,
)
from causal_tasks.methods.calibrated.questions.questioning import consult_expert
from causal_tasks.methods.calibrated.series.fitting import fit_series
from causal_tasks.methods.calibrated.tables.fitting import fit_table, fit_table_with_restarts
from causal_tasks.priors.prior import Disagreement, Prior
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore
from causal_tasks.search.exact_averaging import ExactSampler

# An edge counts as judged cautiously if the cautious estimate has more than this weight in it.
_MOSTLY_CAUTIOUS = 0.5


def calibrated(dataset: Dataset, prior: Prior | None, parameters: CalibratedParameters, context: Context) -> Result:
    """Average over DAGs, test each pair, and weigh the prior's claim about the pair against what was found.

    The docstring of this package lists the steps.
    """
    estimate, questions_result = _estimate_graph(dataset, prior, parameters, context)
    graph = estimate.graph
    edge_probabilities = PairMatrix(dataset.names, estimate.edge_probabilities)
    evidence = compute_edge_verdicts(graph, prior, parameters, context) if parameters.robust else {}
    notes = [*estimate.notes, *questions_result.notes]
    expected_edges = float(estimate.edge_probabilities.sum())
    metrics = {"expected_edges": expected_edges, **estimate.metrics, **questions_result.metrics}
    if parameters.edge_threshold is None:
        metrics["chosen_threshold"] = estimate.threshold

    disagreements: Sequence[Disagreement] = ()
    # Constraints alone claim no edge, so there is nothing to disagree with.
    if prior is not None and not prior.is_only_constraints:
        disagreements = find_disagreements(prior, graph, edge_probabilities)
        metrics |= estimate_reliability(prior, edge_probabilities)
        metrics["disagreements"] = len(disagreements)
        if estimate.caution_weights is not None:
            stated = find_stated_edges(prior)
            caution_weights = PairMatrix(dataset.names, estimate.caution_weights)
            cautious_edges = sum(caution_weights[pair] > _MOSTLY_CAUTIOUS for pair in stated)
            metrics["cautious_edges"] = cautious_edges
            notes += describe_verdicts(stated, evidence)
            notes += describe_caution(cautious_edges, len(stated))
            notes += describe_changes(stated, disagreements, graph, edge_probabilities, estimate.threshold)
    if parameters.robust:
        notes += describe_graph(graph, edge_probabilities, is_series=dataset.design.steps is not None)

    return replace(
        questions_result,
        probabilities=list_edge_probabilities(dataset.names, estimate.edge_probabilities, graph),
        metrics=metrics,
        disagreements=disagreements,
        notes=notes,
        lags=estimate.lags,
        evidence=evidence,
    )


def _estimate_graph(
    dataset: Dataset, prior: Prior | None, parameters: CalibratedParameters, context: Context
) -> tuple[GraphEstimate, Result]:
    """Return the final estimate, and a result that holds its graph and the record of any questions."""
    noise_model = build_noise_model(prior, dataset, trust_directions=parameters.robust)
    if parameters.is_restarted:
        estimate = fit_table_with_restarts(prior, noise_model, parameters, context)
        return estimate, Result(estimate.graph)

    estimate, update_estimate = fit_once(prior, noise_model, parameters, context)
    if parameters.ask:
        return consult_expert(estimate, update_estimate, noise_model.constraints, parameters.ask, context)
    return estimate, Result(estimate.graph)


def fit_once(
    prior: Prior | None, noise_model: ExpertNoiseModel, parameters: CalibratedParameters, context: Context
) -> tuple[GraphEstimate, EstimateUpdater]:
    """Return one run's estimate for the context's table or series, and a function that updates it by answers."""
    fit = fit_table if context.dataset.design.steps is None else fit_series
    return fit(prior, noise_model, parameters, context)


def compile_kernels() -> None:
    """Compile the method's kernels by running it on tiny data.

    This takes some seconds the first time after installation. Later it only loads them.
    """
    rng = np.random.default_rng(0)
    table = Dataset(("a", "b"), rng.normal(size=(9, 2)))
    score = MarginalLikelihoodScore(table)
    ExactSampler(score).step(np.zeros((2, 2)), rng)
    # Only a curved fit needs this kernel, and so few rows show no curve.
    score.features.compute_covariances(np.zeros(table.rows))
    series = Dataset(("a", "b"), rng.normal(size=(20, 2)), design=Design(np.arange(20)))
    for dataset in (table, series):
        calibrated(dataset, None, CalibratedParameters(samples=1), Context(dataset, 0))


def _build_tags(parameters: CalibratedParameters, dataset: Dataset) -> Tags:
    return Tags(
        shared_work=label_shared_work(parameters),
        is_parallel=parameters.is_restarted,
        resampling="ordered half" if parameters.robust else "half",
        versions={"weights": hash_weights()} if parameters.robust else {},
    )


def _describe_llm_use(parameters: CalibratedParameters) -> LlmUse:
    ask = parameters.ask
    if ask is None:
        return LlmUse()
    # Each pair is asked about in both orders.
    return LlmUse(
        max_calls=lambda variables: 2 * ask.count_questions(variables), prompts=("pairwise",), expert=ask.expert
    )


CALIBRATED = Method(
    calibrated,
    CalibratedParameters,
    prior="optional",
    version=5,
    warm_up=compile_kernels,
    takes_expert=True,
    tags=_build_tags,
    llm_use=_describe_llm_use,
    handles=(*ANY_DESIGN, "constraints", "determined"),
)

"""This module fits `calibrated` to a table that is not a time series."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations
from typing import NamedTuple

import networkx as nx
import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.groups import (
    GROUP_COLUMN,
    add_group_column,
    centre_within_groups,
    remove_group_effects,
)
from causal_tasks.data.preprocessing.ranks import find_discrete_columns
from causal_tasks.data.preprocessing.row_order import settle_row_order
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.edge_evidence import share_pair_tests
from causal_tasks.discovery.results.edge_probabilities import choose_arrows
from causal_tasks.independence.imputation import draw_informative_gaps
from causal_tasks.methods.calibrated.classifier.directions import (
    keep_favoured_arrows,
    mark_asymmetric_arrows,
    mark_prior_preferences,
)
from causal_tasks.methods.calibrated.classifier.measurements import PairMeasurements
from causal_tasks.methods.calibrated.classifier.probabilities import estimate_edges
from causal_tasks.methods.calibrated.decision import (
    EstimateUpdater,
    GraphEstimate,
    compute_f1_threshold,
    drop_unlikely_additions,
    mark_stated_feedback,
)
from causal_tasks.methods.calibrated.expert_noise import ExpertNoiseModel, build_noise_model
from causal_tasks.methods.calibrated.notes import describe_columns, describe_rows, describe_sorting
from causal_tasks.methods.calibrated.parameters import CalibratedParameters, label_shared_work
from causal_tasks.methods.calibrated.questions.evidence import apply_likelihood_ratios
from causal_tasks.methods.calibrated.tables.analysis import TableAnalysis
from causal_tasks.methods.calibrated.tables.pair_features import measure_table
from causal_tasks.methods.calibrated.tables.side_effects import (
    SIDE_EFFECTS_NOTE,
    add_shift_evidence,
    centre_within_batches,
    find_batches_with_side_effects,
)
from causal_tasks.methods.calibrated.tables.single_score import sample_edge_probabilities
from causal_tasks.priors.prior import Belief, Prior
from causal_tasks.randomness import derive_rng
from causal_tasks.runtime.progress import track
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore
from causal_tasks.scores.usable_rows import make_score_on_usable_rows

# In autocorrelated rows the previous row tells directions too. It counts above this share of a pair's probability.
_MIN_SERIAL_DIRECTION_SHARE = 0.8
# When graphs are sampled again under answers, the view of values has this weight, and that of ranks the rest.
_VALUES_WEIGHT = 0.6
# Those graphs count by this power of the classifier's agreement with the view of values.
_AGREEMENT_POWER = 4
_MIN_TOTAL_PROBABILITY = 1e-9


class _PreparedTable(NamedTuple):
    """A `_PreparedTable` holds the table as it is scored, which may have a last column for the groups.

    Attributes:
        dataset: The table, with its rows in a settled order and its groups dealt with.
        noise_model: The model of the prior over these columns.
        sorted_by: The columns that the user's table was sorted by.
    """

    dataset: Dataset
    noise_model: ExpertNoiseModel
    sorted_by: Sequence[str]


class _TableFit(NamedTuple):
    """A `_TableFit` holds what either setting of `robust` finds before a graph is chosen.

    Attributes:
        edge_probabilities: The probability of each edge between the prepared table's columns.
        score: The score by which directions are compared.
        update: A function from answers' likelihood ratios and a generator to new probabilities and any graphs drawn.
        feedback: A mask of the edges that may close cycles, if any may.
        metrics: The figures on the data.
        notes: The sentences on the data.
        is_autocorrelated: Whether the rows were found to be autocorrelated.
        caution_weights: The weight of the cautious estimate in each pair, if there is one.
    """

    edge_probabilities: np.ndarray
    score: MarginalLikelihoodScore
    update: Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray | None]]
    feedback: np.ndarray | None
    metrics: dict[str, float]
    notes: list[str]
    is_autocorrelated: bool = False
    caution_weights: np.ndarray | None = None


class _SharedAnalysis(NamedTuple):
    """A `_SharedAnalysis` holds the work on the data alone, which runs with different priors share.

    Attributes:
        analysis: The analysis of the table. It was made within the batches, if there are any.
        batches: Each row's batch, if the experiments have side effects.
        seed: The seed of the work. `Context` reads it, and shares the work only under that seed.
    """

    analysis: TableAnalysis
    batches: np.ndarray | None
    seed: int


class _SharedMeasurements(NamedTuple):
    """A `_SharedMeasurements` holds the measurements of the pairs under one prior, and the seed that drew them."""

    measurements: PairMeasurements
    seed: int


def fit_table(
    prior: Prior | None, noise_model: ExpertNoiseModel, parameters: CalibratedParameters, context: Context
) -> tuple[GraphEstimate, EstimateUpdater]:
    """Return the estimate for the context's table, and a function that updates it by an expert's answers."""
    names = context.dataset.names
    table = _prepare_table(prior, noise_model, parameters, context)
    if parameters.robust:
        fit = _fit_robustly(table, noise_model, parameters, context)
    else:
        fit = _fit_single_score(table, parameters, context)
    has_experiments = table.dataset.design.intervened is not None
    is_preferred = mark_prior_preferences(noise_model)

    def choose_graph(edge_probabilities: np.ndarray, is_preferred: np.ndarray) -> GraphEstimate:
        # A column for the groups comes last, and none of its edges is reported.
        edge_probabilities = edge_probabilities[: len(names), : len(names)]
        arrows, threshold = _choose_edges(edge_probabilities, noise_model, parameters, fit.feedback)
        is_asymmetric = mark_asymmetric_arrows(fit.score, arrows, has_experiments)
        if fit.is_autocorrelated:
            joined = edge_probabilities + edge_probabilities.T
            is_asymmetric |= edge_probabilities > _MIN_SERIAL_DIRECTION_SHARE * joined
        return GraphEstimate(
            graph=keep_favoured_arrows(names, arrows, edge_probabilities, is_preferred, is_asymmetric),
            edge_probabilities=edge_probabilities,
            threshold=threshold,
            metrics=fit.metrics,
            notes=fit.notes,
            feedback=fit.feedback,
            is_asymmetric=is_asymmetric,
            caution_weights=fit.caution_weights,
        )

    def update_estimate(likelihood_ratios: np.ndarray) -> tuple[GraphEstimate, np.ndarray | None]:
        is_directed_by_answer = ~np.isclose(likelihood_ratios, likelihood_ratios.T)
        group_columns = len(table.dataset.names) - len(names)
        padded_ratios = np.pad(likelihood_ratios, (0, group_columns), constant_values=1)
        edge_probabilities, graphs = fit.update(padded_ratios, context.stream("answers"))
        return choose_graph(edge_probabilities, is_preferred | is_directed_by_answer), graphs

    return choose_graph(fit.edge_probabilities, is_preferred), update_estimate


def fit_table_with_restarts(
    prior: Prior | None, noise_model: ExpertNoiseModel, parameters: CalibratedParameters, context: Context
) -> GraphEstimate:
    """Average the probabilities of runs under several seeds. The first has the context's seed, and gives the notes."""
    further_runs = (parameters.restarts or 1) - 1
    seeds = [context.seed, *context.stream("restarts").integers(2**63, size=further_runs).tolist()]
    single_run = parameters.model_copy(update={"restarts": None})
    fit_under_seed = partial(_fit_under_seed, context.dataset, prior, noise_model, single_run)
    estimates = iter(track("Restarts", context.services.workers.map(fit_under_seed, seeds), len(seeds)))

    first = next(estimates)
    total = first.edge_probabilities
    is_asymmetric = first.is_asymmetric
    for estimate in estimates:
        total = total + estimate.edge_probabilities
        is_asymmetric = is_asymmetric | estimate.is_asymmetric
    edge_probabilities = (total / len(seeds)).round(6)

    arrows, threshold = _choose_edges(edge_probabilities, noise_model, parameters, first.feedback)
    is_preferred = mark_prior_preferences(noise_model)
    graph = keep_favoured_arrows(context.dataset.names, arrows, edge_probabilities, is_preferred, is_asymmetric)
    return first._replace(graph=graph, edge_probabilities=edge_probabilities, threshold=threshold)


def _fit_under_seed(
    dataset: Dataset, prior: Prior | None, noise_model: ExpertNoiseModel, parameters: CalibratedParameters, seed: int
) -> GraphEstimate:
    estimate, _ = fit_table(prior, noise_model, parameters, Context(dataset, seed))
    return estimate


def _prepare_table(
    prior: Prior | None, noise_model: ExpertNoiseModel, parameters: CalibratedParameters, context: Context
) -> _PreparedTable:
    """Settle the order of the rows, and centre the numbers within any groups.

    Categories cannot be centred. If there are any, the group becomes a last column, which nothing causes.
    """
    order = context.shared("row order", lambda: settle_row_order(draw_informative_gaps(context.dataset)))
    dataset = order.dataset
    if dataset.design.groups is None:
        return _PreparedTable(dataset, noise_model, order.sorted_by)
    discrete = find_discrete_columns(dataset)
    if not discrete:
        return _PreparedTable(remove_group_effects(dataset), noise_model, order.sorted_by)

    widened_prior = _add_group_beliefs(prior, dataset.names, parameters.robust)
    widened = add_group_column(replace(dataset, values=centre_within_groups(dataset, discrete)))
    return _PreparedTable(widened, build_noise_model(widened_prior, widened, parameters.robust), order.sorted_by)


def _add_group_beliefs(prior: Prior | None, names: Sequence[str], is_robust: bool) -> Prior:
    """Return a prior that forbids every cause of the group, and otherwise says no more than this one."""
    beliefs: list[Belief] = []
    if prior is not None:
        beliefs += prior.beliefs
    elif not is_robust:
        # Here the noise model would take a prior of constraints alone to deny every other edge.
        beliefs += [Belief(cause, effect, None) for cause, effect in permutations(names, 2)]
    beliefs += [Belief(name, GROUP_COLUMN, constraint="forbidden") for name in names]
    if prior and not prior.is_only_constraints:
        beliefs += [Belief(GROUP_COLUMN, name, None) for name in names]
    return Prior(tuple(beliefs))


def _fit_robustly(
    table: _PreparedTable, noise_model: ExpertNoiseModel, parameters: CalibratedParameters, context: Context
) -> _TableFit:
    """Analyse the data alone, measure each pair under the prior, and classify the pairs.

    The samplers use the table's own noise model. The classifier uses `noise_model`, which has no column for groups.
    """
    dataset = table.dataset
    analysis, batches, _ = context.shared(
        label_shared_work(parameters), lambda: _analyse_table(dataset, parameters, context.seed)
    )
    is_autocorrelated = analysis.row_structure.is_autocorrelated
    feedback = np.zeros_like(noise_model.constraints.required)
    if parameters.feedback and is_autocorrelated:
        feedback = mark_stated_feedback(noise_model)

    tests = share_pair_tests(parameters, context)
    # Runs that differ only in their threshold need not sample under the prior again.
    measurements, _ = context.shared(
        f"{label_shared_work(parameters)} under {table.noise_model.compute_label()}",
        lambda: _SharedMeasurements(
            measure_table(analysis, tests, table.noise_model, context.stream("calibrated")), context.seed
        ),
    )
    estimates = estimate_edges(
        measurements, noise_model, is_series=False, feedback=feedback, penalty=parameters.penalty
    )
    group_columns = len(dataset.names) - len(context.dataset.names)
    edge_probabilities = np.pad(estimates.edge_probabilities, (0, group_columns))

    metrics = analysis.metrics
    notes = [
        *describe_sorting(table.sorted_by),
        *describe_rows(analysis.row_structure, analysis.dataset.rows),
        *describe_columns(analysis.dataset, analysis.value_checks.is_misfit),
    ]
    if batches is not None:
        edge_probabilities = add_shift_evidence(edge_probabilities, dataset, batches)
        metrics["row_groups"] = batches.max() + 1
        notes.append(SIDE_EFFECTS_NOTE)
    return _TableFit(
        edge_probabilities=edge_probabilities,
        score=analysis.values.score,
        update=partial(_update_robustly, edge_probabilities, analysis, table.noise_model),
        feedback=feedback,
        metrics=metrics,
        notes=notes,
        is_autocorrelated=is_autocorrelated,
        caution_weights=estimates.caution_weights,
    )


def _analyse_table(dataset: Dataset, parameters: CalibratedParameters, seed: int) -> _SharedAnalysis:
    """Analyse the table, and do so again within its batches if its experiments turn out to have side effects."""

    def analyse(dataset: Dataset) -> TableAnalysis:
        return TableAnalysis(dataset, parameters.is_flexible, parameters.penalty, parameters.steps_per_view, seed)

    analysis = analyse(dataset)
    batches = find_batches_with_side_effects(analysis)
    if batches is not None:
        analysis = analyse(centre_within_batches(dataset, batches))
    return _SharedAnalysis(analysis, batches, seed)


def _update_robustly(
    edge_probabilities: np.ndarray,
    analysis: TableAnalysis,
    noise_model: ExpertNoiseModel,
    likelihood_ratios: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the classifier's edge probabilities updated by an expert's answers, and graphs drawn under the answers.

    Sampling again lets one answer settle other edges, but trusts the scores' models. So it counts only as far as the
    classifier bore those models out, and for the rest each answer moves its own pair alone.
    """
    with_answers = noise_model.add_evidence(likelihood_ratios)
    ranks = analysis.ranks.sample_with_prior(with_answers, rng)
    values = analysis.values.sample_with_prior(with_answers, rng)
    resampled = _VALUES_WEIGHT * values.edge_probabilities + (1 - _VALUES_WEIGHT) * ranks.edge_probabilities

    joined_by_classifier = edge_probabilities + edge_probabilities.T
    joined_by_score = analysis.values.without_prior + analysis.values.without_prior.T
    intersection = np.minimum(joined_by_classifier, joined_by_score).sum()
    union = np.maximum(joined_by_classifier, joined_by_score).sum()
    trust = (intersection / max(union, _MIN_TOTAL_PROBABILITY)) ** _AGREEMENT_POWER

    updated = trust * resampled + (1 - trust) * apply_likelihood_ratios(edge_probabilities, likelihood_ratios)
    updated[noise_model.constraints.forbidden] = 0
    updated[noise_model.constraints.required] = 1
    return updated.clip(0, 1).round(6), np.array([*ranks.graphs, *values.graphs])


def _fit_single_score(table: _PreparedTable, parameters: CalibratedParameters, context: Context) -> _TableFit:
    """Average over graphs under the prior and one score, with no checks and no classifier."""

    def make_score() -> MarginalLikelihoodScore:
        rng = derive_rng(0, "gaps")
        return make_score_on_usable_rows(table.dataset, parameters.is_flexible, parameters.penalty, weight=1, rng=rng)

    score = context.shared(label_shared_work(parameters), make_score)

    def update(likelihood_ratios: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, None]:
        with_answers = table.noise_model.add_evidence(likelihood_ratios)
        return sample_edge_probabilities(score, with_answers, parameters.samples, rng), None

    rng = context.stream("calibrated")
    edge_probabilities = sample_edge_probabilities(score, table.noise_model, parameters.samples, rng)
    return _TableFit(edge_probabilities, score, update, feedback=None, metrics={}, notes=[])


def _choose_edges(
    edge_probabilities: np.ndarray,
    noise_model: ExpertNoiseModel,
    parameters: CalibratedParameters,
    feedback: np.ndarray | None,
) -> tuple[nx.DiGraph, float]:
    """Return the arrows that reach the user's threshold, or else the best one for F1, and that threshold."""
    threshold = parameters.edge_threshold
    if threshold is None:
        threshold = compute_f1_threshold(edge_probabilities)
        edge_probabilities = drop_unlikely_additions(edge_probabilities, noise_model)
    return choose_arrows(edge_probabilities, noise_model.constraints, threshold, feedback), threshold

"""`calibrated` on a table that is no time series."""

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
from causal_tasks.discovery.edge_evidence import share_tests
from causal_tasks.discovery.results.edge_probabilities import choose_arrows
from causal_tasks.independence.imputation import draw_informative_gaps
from causal_tasks.methods.calibrated.classifier.directions import (
    draw_favoured_arrows,
    find_asymmetric_arrows,
    find_preferences,
)
from causal_tasks.methods.calibrated.classifier.probabilities import estimate_edges
from causal_tasks.methods.calibrated.decision import (
    Found,
    Revision,
    drop_unlikely_additions,
    f1_threshold,
    stated_feedback,
)
from causal_tasks.methods.calibrated.expert_noise import Witness
from causal_tasks.methods.calibrated.notes import data_metrics, data_notes, note_sorting
from causal_tasks.methods.calibrated.parameters import CalibratedParameters, label_shared_work
from causal_tasks.methods.calibrated.tables.data_posteriors import Posteriors
from causal_tasks.methods.calibrated.tables.pair_features import measure_table
from causal_tasks.methods.calibrated.tables.revision import revised_probabilities
from causal_tasks.methods.calibrated.tables.side_effects import (
    SIDE_EFFECTS,
    batches_with_side_effects,
    with_shifts,
    within_batches,
)
from causal_tasks.methods.calibrated.tables.single_score import edge_probabilities
from causal_tasks.priors.prior import Belief, Prior
from causal_tasks.randomness import derive_rng
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore
from causal_tasks.scores.usable_rows import make_score_on_usable_rows

# In autocorrelated rows the row before tells directions too. It counts from this share of a pair's probability.
_SHARE_BY_ROW_BEFORE = 0.8


class _Searched(NamedTuple):
    """The data's own posteriors under a `seed`. Where experiments have side effects, they are within `batches`."""

    posteriors: Posteriors
    batches: np.ndarray | None
    seed: int


def in_table(
    prior: Prior | None, witness: Witness, parameters: CalibratedParameters, context: Context
) -> tuple[Found, Revision]:
    """The graph of the context's table, under the prior that `witness` gives, and how answers would revise it."""
    order = context.shared("row order", lambda: settle_row_order(draw_informative_gaps(context.dataset)))
    dataset = order.dataset
    heard = witness
    columns = len(dataset.names)
    if dataset.design.groups is not None:
        dataset, heard = _without_groups(dataset, prior, witness, parameters.robust)
    rng = context.stream("calibrated")
    feedback = np.zeros_like(witness.constraints.required)
    doubt = None
    if parameters.robust:
        posteriors, batches, _ = context.shared(
            label_shared_work(parameters), lambda: _search(dataset, parameters, context.seed)
        )
        scores = posteriors.values.scores
        is_autocorrelated = posteriors.rows.is_autocorrelated
        feedback = stated_feedback(witness) & (parameters.feedback and is_autocorrelated)
        measures = measure_table(posteriors, share_tests(parameters, context), heard, rng)
        chances, _, doubt = estimate_edges(measures, witness, False, feedback, parameters.penalty)
        # A column for the groups comes last, and none of its edges is reported.
        chances = np.pad(chances, (0, len(dataset.names) - columns))
        metrics = data_metrics(posteriors)
        notes = [*note_sorting(order.sorted_by), *data_notes(posteriors)]
        if batches is not None:
            chances = with_shifts(chances, dataset, batches)
            metrics["row_groups"] = batches.max() + 1
            notes.append(SIDE_EFFECTS)
    else:
        scores = context.shared(label_shared_work(parameters), lambda: _score_plainly(dataset, parameters))
        is_autocorrelated = False
        chances, metrics, notes = edge_probabilities(scores, heard, parameters.samples, rng), {}, []

    def decide(chances: np.ndarray, is_answered: np.ndarray | bool = False) -> Found:
        chances = chances[:columns, :columns]
        arrows, threshold = _choose(chances, witness, parameters, feedback)
        is_asymmetric = find_asymmetric_arrows(scores, arrows, dataset.design.intervened is not None)
        if is_autocorrelated:
            is_asymmetric |= chances > _SHARE_BY_ROW_BEFORE * (chances + chances.T)
        is_preferred = find_preferences(witness) | is_answered
        graph = draw_favoured_arrows(context.dataset.names, arrows, chances, is_preferred, is_asymmetric)
        return Found(graph, chances, threshold, metrics, notes, (), feedback, is_asymmetric, doubt)

    def revise(ratios: np.ndarray) -> tuple[Found, np.ndarray | None]:
        is_answered = ~np.isclose(ratios, ratios.T)
        ratios = np.pad(ratios, (0, len(chances) - columns), constant_values=1)
        rng = context.stream("answers")
        if not parameters.robust:
            revised = edge_probabilities(scores, heard.with_evidence(ratios), parameters.samples, rng)
            return decide(revised, is_answered), None
        revised, graphs = revised_probabilities(chances, posteriors, heard, ratios, rng)
        return decide(revised, is_answered), graphs

    return decide(chances), revise


def restarted(prior: Prior | None, witness: Witness, parameters: CalibratedParameters, context: Context) -> Found:
    """The mean of runs under several seeds. The first has the context's own, and gives the notes."""
    seeds = [context.seed, *context.stream("restarts").integers(2**63, size=(parameters.restarts or 1) - 1).tolist()]
    once = partial(_under_seed, context.dataset, prior, witness, parameters.model_copy(update={"restarts": None}))
    runs = context.services.workers.map(once, seeds)
    first = next(runs)
    total = first.chances
    is_asymmetric = first.is_asymmetric
    for run in runs:
        total = total + run.chances
        is_asymmetric = is_asymmetric | run.is_asymmetric
    chances = (total / len(seeds)).round(6)
    arrows, threshold = _choose(chances, witness, parameters, first.feedback)
    graph = draw_favoured_arrows(context.dataset.names, arrows, chances, find_preferences(witness), is_asymmetric)
    return first._replace(graph=graph, chances=chances, threshold=threshold)


def _choose(
    chances: np.ndarray, witness: Witness, parameters: CalibratedParameters, feedback: np.ndarray | None
) -> tuple[nx.DiGraph, float]:
    """Return the arrows, and the threshold that chose them."""
    if parameters.edge_threshold:
        return choose_arrows(
            chances, witness.constraints, parameters.edge_threshold, feedback
        ), parameters.edge_threshold
    threshold = f1_threshold(chances)
    return choose_arrows(drop_unlikely_additions(chances, witness), witness.constraints, threshold, feedback), threshold


def _search(dataset: Dataset, parameters: CalibratedParameters, seed: int) -> _Searched:
    settings = parameters.score == "auto", parameters.penalty, parameters.steps, seed
    posteriors = Posteriors(dataset, *settings)
    batches = batches_with_side_effects(posteriors)
    if batches is not None:
        posteriors = Posteriors(within_batches(dataset, batches), *settings)
    return _Searched(posteriors, batches, seed)


def _score_plainly(dataset: Dataset, parameters: CalibratedParameters) -> MarginalLikelihoodScore:
    return make_score_on_usable_rows(dataset, parameters.score == "auto", parameters.penalty, 1, derive_rng(0, "gaps"))


def _under_seed(
    dataset: Dataset, prior: Prior | None, witness: Witness, parameters: CalibratedParameters, seed: int
) -> Found:
    return in_table(prior, witness, parameters, Context(dataset, seed))[0]


def _without_groups(dataset: Dataset, prior: Prior | None, witness: Witness, robust: bool) -> tuple[Dataset, Witness]:
    """Numbers are centred. If there are categories too, the group becomes a last variable, which nothing causes."""
    if not (kept := find_discrete_columns(dataset)):
        return remove_group_effects(dataset), witness
    beliefs = [Belief(name, GROUP_COLUMN, constraint="forbidden") for name in dataset.names]
    beliefs += (
        [Belief(GROUP_COLUMN, name, None) for name in dataset.names] if prior and not prior.is_only_constraints else []
    )
    unknown = [Belief(*pair, None) for pair in permutations(dataset.names, 2)] if prior is None and not robust else []
    dataset = add_group_column(replace(dataset, values=centre_within_groups(dataset, kept)))
    widened = Prior((*(prior.beliefs if prior else unknown), *beliefs))
    return dataset, Witness(widened, dataset.names, 1e3 * dataset.rows, robust)

"""`calibrated` on a table that is no time series."""

from dataclasses import replace
from functools import partial
from itertools import permutations

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.groups import GROUP_COLUMN, centred_in_groups, with_group_column, within_groups
from causal_tasks.discovery.averaging.decision import (
    Found,
    Revision,
    f1_threshold,
    likeliest_graph,
    stated_feedback,
)
from causal_tasks.discovery.averaging.gibbs import edge_probabilities
from causal_tasks.discovery.averaging.witness import Witness
from causal_tasks.discovery.calibrated_parameters import CalibratedParameters
from causal_tasks.discovery.experiments.side_effects import (
    SIDE_EFFECTS,
    batches_with_side_effects,
    with_shifts,
    within_batches,
)
from causal_tasks.discovery.method import Context
from causal_tasks.discovery.robust.combiner import combined_probabilities
from causal_tasks.discovery.robust.evidence import Evidence
from causal_tasks.discovery.robust.notes import data_metrics, data_notes
from causal_tasks.discovery.robust.revision import revised_probabilities
from causal_tasks.discovery.robust.rows import discrete_columns
from causal_tasks.discovery.robust.signals import SignalReader
from causal_tasks.discovery.robust.usable_rows import scores_on_usable_rows
from causal_tasks.priors.prior import Belief, Prior
from causal_tasks.randomness import stream


class _Reader(SignalReader):
    """Where experiments have side effects, it reads the table within their `batches`."""

    def __init__(self, dataset: Dataset, parameters: CalibratedParameters, seed: int) -> None:
        settings = parameters.score == "auto", parameters.penalty, parameters.steps, seed
        evidence = Evidence(dataset, *settings)
        self.batches = batches_with_side_effects(evidence)
        super().__init__(
            evidence if self.batches is None else Evidence(within_batches(dataset, self.batches), *settings)
        )


def in_table(
    prior: Prior | None, witness: Witness, parameters: CalibratedParameters, context: Context
) -> tuple[Found, Revision]:
    """The graph of the context's table, under the prior that `witness` gives, and how answers would revise it."""
    dataset, flexible, penalty = context.dataset, parameters.score == "auto", parameters.penalty
    names, heard = dataset.names, witness
    if dataset.design.groups is not None:
        dataset, heard = _without_groups(dataset, prior, witness, parameters.robust)
    rng, label, feedback = context.stream("calibrated"), parameters.shared_work(), np.zeros_like(heard.required)
    if parameters.robust:
        reader = context.shared(label, lambda: _Reader(dataset, parameters, context.seed))
        feedback = stated_feedback(heard) & (parameters.feedback and reader.evidence.rows.is_autocorrelated)
        chances = combined_probabilities(reader.read(heard, rng), heard, feedback, penalty)
        metrics, notes = data_metrics(reader.evidence), data_notes(reader.evidence)
        if reader.batches is not None:
            chances, metrics["row_groups"] = with_shifts(chances, dataset, reader.batches), reader.batches.max() + 1
            notes.append(SIDE_EFFECTS)
    else:
        scores = context.shared(label, lambda: scores_on_usable_rows(dataset, flexible, penalty, 1, stream(0, "gaps")))
        chances, metrics, notes = edge_probabilities(scores, heard, parameters.samples, rng), {}, []

    def decided(chances: np.ndarray) -> Found:
        chances, cycles = (each[: len(names), : len(names)] for each in (chances, feedback))
        threshold = parameters.edge_threshold or f1_threshold(chances)
        graph = likeliest_graph(names, chances, witness, threshold, cycles)
        return Found(graph, chances, threshold, metrics, notes, feedback=cycles)

    def revise(ratios: np.ndarray) -> tuple[Found, np.ndarray | None]:
        ratios, rng = np.pad(ratios, (0, len(chances) - len(names)), constant_values=1), context.stream("answers")
        if not parameters.robust:
            return decided(edge_probabilities(scores, heard.with_evidence(ratios), parameters.samples, rng)), None
        revised, graphs = revised_probabilities(chances, reader.evidence, heard, ratios, rng)
        return decided(revised), graphs

    return decided(chances), revise


def restarted(prior: Prior | None, witness: Witness, parameters: CalibratedParameters, context: Context) -> Found:
    """The mean of runs under several seeds. The first has the context's own, and gives the notes."""
    seeds = [context.seed, *context.stream("restarts").integers(2**63, size=(parameters.restarts or 1) - 1).tolist()]
    once = partial(_under_seed, context.dataset, prior, witness, parameters.model_copy(update={"restarts": None}))
    first = next(runs := context.services.workers.map(once, seeds))
    chances = (sum((run.chances for run in runs), first.chances) / len(seeds)).round(6)
    threshold = parameters.edge_threshold or f1_threshold(chances)
    graph = likeliest_graph(context.dataset.names, chances, witness, threshold, first.feedback)
    return first._replace(graph=graph, chances=chances, threshold=threshold)


def _under_seed(
    dataset: Dataset, prior: Prior | None, witness: Witness, parameters: CalibratedParameters, seed: int
) -> Found:
    return in_table(prior, witness, parameters, Context(dataset, seed))[0]


def _without_groups(dataset: Dataset, prior: Prior | None, witness: Witness, robust: bool) -> tuple[Dataset, Witness]:
    """Numbers are centred. If there are categories too, the group becomes a last variable, which nothing causes."""
    if not (kept := discrete_columns(dataset)):
        return within_groups(dataset), witness
    beliefs = [Belief(name, GROUP_COLUMN, constraint="forbidden") for name in dataset.names]
    beliefs += (
        [Belief(GROUP_COLUMN, name, None) for name in dataset.names] if prior and not prior.is_only_constraints else []
    )
    unknown = [Belief(*pair, None) for pair in permutations(dataset.names, 2)] if prior is None and not robust else []
    dataset = with_group_column(replace(dataset, values=centred_in_groups(dataset, kept)))
    widened = Prior((*(prior.beliefs if prior else unknown), *beliefs))
    return dataset, Witness(widened, dataset.names, 1e3 * dataset.rows, robust)

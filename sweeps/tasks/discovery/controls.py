"""This module adds a trial's control columns just before the method runs, and takes them out of its result after."""

from dataclasses import replace
from typing import NamedTuple

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.results.result import Result
from causal_tasks.evaluation.controls.columns import Controls
from causal_tasks.evaluation.controls.scores import CONTROLS_FILE, format_controls, score_controls
from causal_tasks.evaluation.metrics import Scores
from causal_tasks.graphs.graph import Graph
from causal_tasks.priors.prior import Prior


class MethodInputs(NamedTuple):
    """`MethodInputs` are what a method is given. The `expert` answers its questions. Only an oracle gets `truth`."""

    dataset: Dataset
    prior: Prior | None
    expert: Prior | None
    truth: Graph | None


def include_controls(inputs: MethodInputs, controls: Controls | None) -> MethodInputs:
    """Return the inputs with the control columns, or as they are if there are none.

    Tiers and other hard constraints are not beliefs, so a prior that has only those states no decoy edges.
    """
    if controls is None:
        return inputs
    prior = inputs.prior
    if prior is not None and not prior.is_only_constraints:
        prior = controls.state_decoys(prior)
    expert = controls.mark_unknown(inputs.expert) if inputs.expert else None
    truth = controls.add_to_truth(inputs.truth) if inputs.truth else None
    return MethodInputs(controls.dataset, prior, expert, truth)


def separate_controls(result: Result, controls: Controls | None) -> tuple[Result, Scores]:
    """Return the result over the real columns alone, and its scores on the added ones.

    A new file of the result says what became of each added column.
    """
    if controls is None:
        return result, Scores()
    is_real = controls.added.isdisjoint
    probabilities = result.probabilities
    if probabilities is not None:
        probabilities = {pair: probability for pair, probability in probabilities.items() if is_real(pair)}
    real_result = replace(
        result,
        graph=controls.remove_from(result.graph),
        probabilities=probabilities,
        disagreements=[disagreement for disagreement in result.disagreements if is_real(disagreement[:2])],
        evidence={pair: verdict for pair, verdict in result.evidence.items() if is_real(pair)},
        files={**result.files, CONTROLS_FILE: format_controls(result.graph, result.probabilities, controls).encode()},
    )
    return real_result, score_controls(result.graph, controls)

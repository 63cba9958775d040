"""A hybrid that tests each claim of its prior against that pair's data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.rows import Design
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.edge_evidence import judge_edges
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.edge_probabilities import (
    LEAST_LISTED,
    PairMatrix,
    find_directions,
    listed_probabilities,
)
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import ANY_DESIGN
from causal_tasks.discovery.tags import LlmUse, Tags
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.methods.calibrated.classifier.network import hash_weights
from causal_tasks.methods.calibrated.expert_noise import Witness
from causal_tasks.methods.calibrated.notes import graph_notes, note_caution, note_changes, note_verdicts
from causal_tasks.methods.calibrated.parameters import CalibratedParameters, label_shared_work
from causal_tasks.methods.calibrated.questions.questioning import with_questions
from causal_tasks.methods.calibrated.series.fitting import in_series
from causal_tasks.methods.calibrated.tables.fitting import in_table, restarted
from causal_tasks.priors.prior import Disagreement, Prior
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore
from causal_tasks.search.exact_averaging import ExactSampler

_STATED = 0.5
_MOSTLY = 0.5


def calibrated(dataset: Dataset, prior: Prior | None, parameters: CalibratedParameters, context: Context) -> Result:
    """Average over DAGs, test each pair, and weigh the prior's claim about the pair against what was found."""
    names, is_series = dataset.names, dataset.design.steps is not None
    witness = Witness(prior, names, certainty=1e3 * dataset.rows, trust_directions=parameters.robust)
    if parameters.is_restarted:
        found = restarted(prior, witness, parameters, context)
    else:
        found, revise = (in_series if is_series else in_table)(prior, witness, parameters, context)
    asking = Result(found.graph)
    if parameters.ask:
        found, asking = with_questions(found, revise, witness, parameters.ask, context)
    graph = found.graph
    chances = PairMatrix(names, found.chances)
    metrics = {"expected_edges": float(found.chances.sum()), **found.metrics, **asking.metrics}
    if parameters.edge_threshold is None:
        metrics["chosen_threshold"] = found.threshold
    notes = [*found.notes, *asking.notes]
    evidence = judge_edges(graph, prior, parameters, context) if parameters.robust else {}
    disputed: Sequence[Disagreement] = ()
    # Constraints alone claim no edge, so there is nothing to disagree with.
    if prior is not None and not prior.is_only_constraints:
        disputed = _disagreements(prior, graph, chances)
        metrics |= _reliability(prior, chances) | {"disagreements": len(disputed)}
    if prior is not None and not prior.is_only_constraints and found.doubt is not None:
        stated, doubt = _testimony(prior), PairMatrix(names, found.doubt)
        metrics["cautious_edges"] = cautious = sum(doubt[pair] > _MOSTLY for pair in stated)
        notes += note_verdicts(stated, evidence) + note_caution(cautious, len(stated))
        notes += note_changes(stated, disputed, graph, chances, found.threshold)
    if parameters.robust:
        notes += graph_notes(graph, chances, is_series)
    return replace(
        asking,
        probabilities=listed_probabilities(names, found.chances, graph),
        metrics=metrics,
        disagreements=disputed,
        notes=notes,
        lags=found.lags,
        evidence=evidence,
    )


def compile_kernels() -> None:
    """This takes some seconds the first time after installation. Later it only loads them."""
    rng = np.random.default_rng(0)
    dataset = Dataset(("a", "b"), rng.normal(size=(9, 2)))
    ExactSampler(MarginalLikelihoodScore(dataset)).step(np.zeros((2, 2)), rng)
    series = Dataset(("a", "b"), rng.normal(size=(20, 2)), design=Design(np.arange(20)))
    for each in (dataset, series):
        calibrated(each, None, CalibratedParameters(samples=1), Context(each, 0))


def _tag(parameters: CalibratedParameters, dataset: Dataset) -> Tags:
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
    return LlmUse(max_calls=lambda variables: 2 * ask.budget(variables), prompts=("pairwise",), expert=ask.expert)


CALIBRATED = Method(
    calibrated,
    CalibratedParameters,
    prior="optional",
    version=5,
    warm_up=compile_kernels,
    takes_expert=True,
    tags=_tag,
    llm_use=_describe_llm_use,
    handles=(*ANY_DESIGN, "constraints", "determined"),
)


def _testimony(prior: Prior) -> dict[Pair, float]:
    fixed = set(prior.constrained("required"))
    return {pair: belief for pair, belief in prior.stated(_STATED).items() if pair not in fixed}


def _reliability(prior: Prior, chances: PairMatrix) -> dict[str, float]:
    """The posterior expectation of the prior's scores, hard constraints aside."""
    if not (stated := _testimony(prior)):
        return {}
    right, edges = (
        sum(chances[pair] for pair in stated),
        float(chances.matrix.sum()) - len(prior.constrained("required")),
    )
    return {
        "estimated_prior_precision": right / len(stated),
        "estimated_prior_reversed": sum(chances[pair[::-1]] for pair in stated if pair[::-1] not in stated)
        / len(stated),
        **({"estimated_prior_recall": min(right / edges, 1)} if edges > LEAST_LISTED else {}),
    }


def _disagreements(prior: Prior, graph: Graph, chances: Mapping[Pair, float]) -> Sequence[Disagreement]:
    stated, found = _testimony(prior), find_directions(graph)
    beliefs = {belief[:2]: belief.probability for belief in prior.beliefs}
    verdicts = {pair: "reversed" if pair[::-1] in found else "rejected" for pair in stated if pair not in found}
    for pair in (edge[:2] for edge in graph.edges):
        if (belief := beliefs.get(pair, 0)) is not None and belief < _STATED and pair[::-1] not in stated:
            verdicts[pair] = "added"
    return [Disagreement(*pair, verdicts[pair], beliefs.get(pair) or 0.0, chances[pair]) for pair in sorted(verdicts)]

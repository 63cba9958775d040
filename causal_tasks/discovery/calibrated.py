"""A hybrid that learns how far to trust its prior, and how far to trust its own model of the data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations
from typing import Any, Literal, NamedTuple, Self

import networkx as nx
import numpy as np
from pydantic import Field, model_validator

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.groups import GROUP_COLUMN, centred_in_groups, with_group_column, within_groups
from causal_tasks.data.design.rows import Design
from causal_tasks.discovery.averaging.decision import (
    LEAST_LISTED,
    f1_threshold,
    likeliest_graph,
    listed_probabilities,
    stated_feedback,
)
from causal_tasks.discovery.averaging.exact import AllGraphs
from causal_tasks.discovery.averaging.order_chain import LikelyGraphs
from causal_tasks.discovery.averaging.scores import FamilyScores
from causal_tasks.discovery.averaging.witness import Witness
from causal_tasks.discovery.constraints import Constraints, check_required_edges
from causal_tasks.discovery.experiments.side_effects import (
    SIDE_EFFECTS,
    batches_with_side_effects,
    with_shifts,
    within_batches,
)
from causal_tasks.discovery.families import ANY_DESIGN, OnSeries
from causal_tasks.discovery.method import Context, Method, Resampling, Result
from causal_tasks.discovery.robust.combiner import combined_probabilities
from causal_tasks.discovery.robust.evidence import Evidence
from causal_tasks.discovery.robust.notes import data_metrics, data_notes, graph_notes, prior_notes
from causal_tasks.discovery.robust.rows import numeric_columns
from causal_tasks.discovery.robust.signals import SignalReader
from causal_tasks.discovery.robust.usable_rows import scores_on_usable_rows
from causal_tasks.discovery.temporal.decision import lag_notes, lags_of, summary_edges, summary_probabilities
from causal_tasks.discovery.temporal.series_signals import series_reader
from causal_tasks.discovery.temporal.summary import summarised
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph, LaggedEdge, Pair
from causal_tasks.priors.prior import Belief, Disagreement, Prior
from causal_tasks.randomness import stream

MOST_COLUMNS, _MOST_EXACT, _MOST_LEVELS = 500, 12, 50
_SEARCHES, _STEPS_AFTER_A_SEARCH = 6, 3
_STATED = 0.5


class CalibratedParameters(OnSeries):
    robust: bool = Field(default=True, description="false takes the data's model to be right, and the rows independent")
    score: Literal["auto", "linear"] = "auto"
    penalty: float = Field(default=1.0, gt=0, description="a multiple of BIC's penalty; larger gives fewer edges")
    edge_threshold: float | None = Field(
        default=None, gt=0, le=1, description="the probability from which a pair is joined; default: the best for F1"
    )
    feedback: bool = Field(default=True, description="false gives a DAG even for a series, or autocorrelated rows")
    samples: int = Field(default=100, ge=1, le=100_000, description="draws of the prior's reliability to average")

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        if not self.robust:
            object.__setattr__(self, "edge_threshold", self.edge_threshold or _STATED)
            object.__setattr__(self, "feedback", False)
        return self

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        """Trials from before there was a choice were not robust."""
        return cls.model_validate({"robust": False, **values})

    def check_data(self, dataset: Dataset) -> None:
        if len(dataset.names) > MOST_COLUMNS:
            raise InputError(f"This method takes up to {MOST_COLUMNS} columns, got {len(dataset.names)}. Exclude some.")
        for name, levels in dataset.levels.items():
            if len(levels) > _MOST_LEVELS:
                raise InputError(f"{name!r} has {len(levels)} categories; the limit is {_MOST_LEVELS}. Merge some.")
        design = dataset.design
        if design.steps is not None:
            self.check_series(dataset)
            if not self.robust:
                raise InputError("`robust: false` takes the rows as independent, so it cannot use `time`.")
            for name in (name for name, levels in dataset.levels.items() if len(levels) > 2):
                raise InputError(
                    f"In a series this method takes numbers and two-valued columns, which {name!r} is not. "
                    "Use 'pc' or 'pc_prior' with `test: mixed`."
                )
        elif design.groups is not None and _uncentred(dataset) and len(np.unique(design.groups)) > _MOST_LEVELS:
            name = dataset.names[_uncentred(dataset)[0]]
            raise InputError(
                f"With categories such as {name!r}, this method takes up to {_MOST_LEVELS} groups. Merge some, or use "
                "'pc' or 'pc_prior' with `test: mixed`."
            )

    @property
    def steps(self) -> int:
        """Of each sampler: the two scores share the samples."""
        return (self.samples + 1) // 2

    def shared_work(self) -> str:
        settings = f"{self.score} {self.penalty}"
        return f"evidence {settings} {self.samples}" if self.robust else f"family scores {settings}"

    def resampling(self) -> Resampling:
        return "ordered half" if self.robust else "half"


def calibrated(dataset: Dataset, prior: Prior | None, parameters: CalibratedParameters, context: Context) -> Result:
    """Average over DAGs, and weigh the prior against the data by how well each stands up to checks."""
    names, is_series = dataset.names, dataset.design.steps is not None
    witness = Witness(prior, names, certainty=1e3 * dataset.rows, trust_directions=parameters.robust)
    find = _in_series if is_series else _in_table
    graph, chances, threshold, metrics, notes, lags = find(prior, witness, parameters, context)
    metrics |= {"chosen_threshold": threshold} if parameters.edge_threshold is None else {}
    listed, metrics = listed_probabilities(names, chances, graph), {"expected_edges": float(chances.sum()), **metrics}
    disputed: Sequence[Disagreement] = ()
    every = {(a, b): float(chances[i, j]) for i, a in enumerate(names) for j, b in enumerate(names)}
    if prior is not None:
        disputed = _disagreements(prior, graph, every)
        metrics |= _reliability(prior, every) | {"disagreements": len(disputed)}
        notes += prior_notes(_testimony(prior), disputed, every, threshold) if parameters.robust else []
    notes += graph_notes(graph, every, is_series) if parameters.robust else []
    return Result(graph, listed, metrics, disputed, notes=notes, lags=lags)


class _Found(NamedTuple):
    graph: Graph
    chances: np.ndarray
    threshold: float
    metrics: dict[str, float]
    notes: list[str]
    lags: Sequence[LaggedEdge] = ()


class _Reader(SignalReader):
    """Where experiments have side effects, it reads the table within their `batches`."""

    def __init__(self, dataset: Dataset, parameters: CalibratedParameters, seed: int) -> None:
        settings = parameters.score == "auto", parameters.penalty, parameters.steps, seed
        evidence = Evidence(dataset, *settings)
        self.batches = batches_with_side_effects(evidence)
        super().__init__(
            evidence if self.batches is None else Evidence(within_batches(dataset, self.batches), *settings)
        )


def _in_table(prior: Prior | None, witness: Witness, parameters: CalibratedParameters, context: Context) -> _Found:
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
        make = partial(scores_on_usable_rows, weight=1, rng=stream(0, "gaps")) if dataset.design.keys else FamilyScores
        scores = context.shared(label, lambda: make(dataset, flexible, penalty))
        chances, metrics, notes = edge_probabilities(scores, heard, parameters.samples, rng), {}, []
    chances, feedback = (each[: len(names), : len(names)] for each in (chances, feedback))
    threshold = parameters.edge_threshold or f1_threshold(chances)
    return _Found(likeliest_graph(names, chances, witness, threshold, feedback), chances, threshold, metrics, notes)


def _uncentred(dataset: Dataset) -> tuple[int, ...]:
    return tuple(sorted(set(range(len(dataset.names))).difference(numeric_columns(dataset))))


def _without_groups(dataset: Dataset, prior: Prior | None, witness: Witness, robust: bool) -> tuple[Dataset, Witness]:
    """Numbers are centred. If there are categories too, the group becomes a last variable, which nothing causes."""
    if not (kept := _uncentred(dataset)):
        return within_groups(dataset), witness
    beliefs = [Belief(name, GROUP_COLUMN, constraint="forbidden") for name in dataset.names]
    beliefs += (
        [Belief(GROUP_COLUMN, name, None) for name in dataset.names] if prior and not prior.is_only_constraints else []
    )
    unknown = [Belief(*pair, None) for pair in permutations(dataset.names, 2)] if prior is None and not robust else []
    dataset = with_group_column(replace(dataset, values=centred_in_groups(dataset, kept)))
    widened = Prior((*(prior.beliefs if prior else unknown), *beliefs))
    return dataset, Witness(widened, dataset.names, 1e3 * dataset.rows, robust)


def _in_series(prior: Prior | None, witness: Witness, parameters: CalibratedParameters, context: Context) -> _Found:
    names = context.dataset.names
    reader = series_reader(
        parameters, Constraints(prior, names), context, parameters.score == "auto", parameters.penalty, parameters.steps
    )
    chances, two_way = summary_probabilities(reader.read(witness), witness, parameters.penalty)
    threshold = parameters.edge_threshold or f1_threshold(chances, is_series=True)
    edges = summary_edges(chances, two_way, threshold)
    if not parameters.feedback:
        check_required_edges(prior or Prior(()))
        kept = set(likeliest_graph(names, chances * edges, witness, 0).arrows)
        edges = np.array([[(a, b) in kept for b in names] for a in names])
    graph, lags = summarised(names, lags_of(reader, edges, chances))
    return _Found(graph, chances, threshold, {"max_lag": reader.series.max_lag}, lag_notes(reader, edges), lags)


def compile_kernels() -> None:
    """This takes some seconds the first time after installation. Later it only loads them."""
    rng = np.random.default_rng(0)
    dataset = Dataset(("a", "b"), rng.normal(size=(9, 2)))
    AllGraphs(FamilyScores(dataset)).step(np.zeros((2, 2)), rng)
    series = Dataset(("a", "b"), rng.normal(size=(20, 2)), design=Design(np.arange(20)))
    for each in (dataset, series):
        calibrated(each, None, CalibratedParameters(samples=1), Context(each, 0))


CALIBRATED = Method(
    calibrated,
    CalibratedParameters,
    prior="optional",
    version=2,
    warm_up=compile_kernels,
    handles=(*ANY_DESIGN, "constraints"),
)


def edge_probabilities(scores: FamilyScores, witness: Witness, samples: int, rng: np.random.Generator) -> np.ndarray:
    """Gibbs sampling: a graph given the witness's rates, then its rates given the graph. Causes are in rows."""
    graphs: AllGraphs | LikelyGraphs
    if scores.columns <= _MOST_EXACT:
        graphs = AllGraphs(scores)
    else:
        ranks = rng.permutation(scores.columns)
        order = nx.lexicographical_topological_sort(nx.DiGraph(witness.required), key=ranks.__getitem__)
        graphs = LikelyGraphs(scores, list(order))
    # The data speak first, so that a confident witness cannot talk the search into its own graph.
    weights, total = witness.sceptical_weights(), np.zeros((scores.columns, scores.columns))
    for _ in range(_SEARCHES):
        graphs.explore(weights, rng)
        for _ in range(_STEPS_AFTER_A_SEARCH):
            weights = witness.draw_weights(graphs.step(weights, rng)[0], rng)
    for _ in range(samples):
        graph, chances = graphs.step(weights, rng)
        weights = witness.draw_weights(graph, rng)
        total += chances
    return np.clip(total / samples, 0, 1).round(6)


def _testimony(prior: Prior) -> dict[Pair, float]:
    fixed = prior.constrained("required")
    return {pair: belief for pair, belief in prior.stated(_STATED).items() if pair not in fixed}


def _reliability(prior: Prior, chances: Mapping[Pair, float]) -> dict[str, float]:
    """The posterior expectation of the prior's scores, hard constraints aside."""
    if not (stated := _testimony(prior)):
        return {}
    right, edges = sum(chances[pair] for pair in stated), sum(chances.values()) - len(prior.constrained("required"))
    return {
        "estimated_prior_precision": right / len(stated),
        "estimated_prior_reversed": sum(chances[pair[::-1]] for pair in stated if pair[::-1] not in stated)
        / len(stated),
        **({"estimated_prior_recall": min(right / edges, 1)} if edges > LEAST_LISTED else {}),
    }


def _disagreements(prior: Prior, graph: Graph, chances: Mapping[Pair, float]) -> Sequence[Disagreement]:
    stated, found = _testimony(prior), set(graph.arrows)
    beliefs = {belief[:2]: belief.probability for belief in prior.beliefs}
    verdicts = {pair: "reversed" if pair[::-1] in found else "rejected" for pair in stated if pair not in found}
    for pair in found:
        if (belief := beliefs.get(pair, 0)) is not None and belief < _STATED and pair[::-1] not in stated:
            verdicts[pair] = "added"
    return [Disagreement(*pair, verdicts[pair], beliefs.get(pair) or 0.0, chances[pair]) for pair in sorted(verdicts)]

"""PC (Spirtes, Glymour and Scheines, 2000), alone or guided by a prior."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.lagged_edges import summarised
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import ANY_DESIGN, OnSeries, TestBased, tag_test_based
from causal_tasks.discovery.tags import Tags
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import DIRECTED, Graph
from causal_tasks.independence.counted import CountedTest
from causal_tasks.independence.usable_rows import independence_test
from causal_tasks.methods.constraint_based.directions import direct_edges
from causal_tasks.methods.constraint_based.experiment_directions import shown_directions
from causal_tasks.methods.constraint_based.knowledge import Knowledge, constraints_from, knowledge_from
from causal_tasks.methods.constraint_based.lagged_skeleton import LaggedSkeleton
from causal_tasks.parameters import Share
from causal_tasks.priors.prior import Prior, PriorThreshold
from causal_tasks.search.pruning import links_to_prune
from causal_tasks.search.skeleton import find_skeleton, link, separate_removed


class PcParameters(TestBased, OnSeries):
    prune_fraction: Share = Field(default=0.0, description="the share of edges to drop at the end")
    prune: Literal["highest_p", "lowest_p"] = "highest_p"

    def check_data(self, dataset: Dataset) -> None:
        super().check_data(dataset)
        self.check_series(dataset)


class PcPriorParameters(PcParameters):
    prior_threshold: PriorThreshold = 0.5
    protect: bool = Field(default=True, description="false uses the prior for directions only")
    orient: Literal["prior", "data"] = "prior"
    negative_fraction: Share = Field(default=0.0, description="the share of pairs outside the prior to remove")

    def is_random(self) -> bool:
        return super().is_random() or 0 < self.negative_fraction < 1


def pc(dataset: Dataset, prior: Prior | None, parameters: PcParameters, context: Context) -> Result:
    """PC-stable: remove edges by conditional independence tests, then direct what the colliders imply."""
    return _search(context, parameters, constraints_from(prior, dataset.names), prior_first=False)


def pc_prior(dataset: Dataset, prior: Prior, parameters: PcPriorParameters, context: Context) -> Result:
    """PC in which the prior's edges are never removed, and set directions."""
    knowledge = knowledge_from(
        prior, dataset.names, parameters.prior_threshold, parameters.protect, parameters.negative_fraction, context.seed
    )
    return _search(context, parameters, knowledge, parameters.orient == "prior")


def _search(context: Context, parameters: PcParameters, knowledge: Knowledge, prior_first: bool) -> Result:
    if context.dataset.design.steps is not None:
        return _search_in_series(context, parameters, knowledge, prior_first)
    names, test = context.dataset.names, CountedTest(context.test(parameters.test), context.services.workers)
    skeleton = find_skeleton(test, parameters.alpha, parameters.max_depth, knowledge.protected, knowledge.removed)
    orientation = Orientation(len(names), skeleton.links)
    separations = skeleton.separations
    separations |= separate_removed(test, parameters.alpha, parameters.max_depth, orientation, knowledge.removed)
    shown = shown_directions(context.dataset, skeleton.links)
    refused = direct_edges(orientation, separations, knowledge, prior_first, shown)
    required = {link(*arrow) for arrow in knowledge.required}
    pruned = links_to_prune(orientation, test, parameters.prune_fraction, parameters.prune == "lowest_p", required)
    edges = [(names[a], names[b], mark) for a, b, mark in orientation.edges() if link(a, b) not in pruned]
    return Result(Graph(names, edges), metrics={**refused, "pruned_edges": len(pruned), **test.counts()})


def _search_in_series(context: Context, parameters: PcParameters, knowledge: Knowledge, prior_first: bool) -> Result:
    series, size = parameters.series(context), len(context.dataset.names)
    label = f"{parameters.test} on {parameters.series_label}"
    test = CountedTest(
        context.shared(label, lambda: independence_test(parameters.test, series.windows(), context.seed)),
        context.services.workers,
    )
    found = LaggedSkeleton(test, size, parameters.alpha, parameters.max_depth, knowledge)
    orientation = found.orientation()
    shown = shown_directions(series.windows(0), {pair for pair in found.links if max(pair) < size})
    refused = direct_edges(orientation, found.separations, found.within_a_step(), prior_first, shown)
    own = {(a, b) for a, b in found.links if a == b % size}
    kept = own | {pair for pair in found.links if found.is_required(pair)}
    fraction = parameters.prune_fraction * (1 - len(own) / max(len(found.links), 1))
    pruned = links_to_prune(orientation, test, fraction, parameters.prune == "lowest_p", kept)
    edges = [edge for edge in orientation.edges() if link(*edge[:2]) not in pruned]
    arrows = [(a % size, b, a // size) for a, b, mark in edges if mark == DIRECTED]
    arrows += found.lost_to(arrows)
    graph, lags = summarised(series.names, arrows, [(a, b) for a, b, mark in edges if mark != DIRECTED])
    return Result(graph, metrics={**refused, "pruned_edges": len(pruned), **test.counts()}, lags=lags)


def _tag_pc_prior(parameters: PcPriorParameters, dataset: Dataset) -> Tags:
    tags = tag_test_based(parameters, dataset)
    # Pruning may remove an edge that the tests may not.
    if parameters.protect and not parameters.prune_fraction:
        return replace(tags, keeps_prior_from=parameters.prior_threshold)
    return tags


PC = Method(pc, PcParameters, handles=(*ANY_DESIGN, "constraints", "determined"), tags=tag_test_based)
PC_PRIOR = Method(pc_prior, PcPriorParameters, prior="required", handles=PC.handles, baseline="pc", tags=_tag_pc_prior)

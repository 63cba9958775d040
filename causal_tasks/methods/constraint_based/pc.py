"""This module holds the PC algorithm, alone or guided by a prior, for tables and for time series."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.lagged_edges import summarise_lagged_edges
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import (
    ANY_DESIGN,
    IndependenceTestParameters,
    TimeSeriesParameters,
    tag_test_based,
)
from causal_tasks.discovery.tags import Tags
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import DIRECTED, Graph
from causal_tasks.independence.counting import CountedTest
from causal_tasks.independence.usable_rows import make_dataset_test
from causal_tasks.methods.constraint_based.directions import direct_edges
from causal_tasks.methods.constraint_based.experiment_directions import find_experimental_directions
from causal_tasks.methods.constraint_based.lagged_skeleton import LaggedSkeleton
from causal_tasks.methods.constraint_based.soft_prior import SoftPriorEdges, select_soft_edges
from causal_tasks.parameters import Share
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior, PriorThreshold
from causal_tasks.search.pruning import choose_links_to_prune
from causal_tasks.search.skeleton import find_skeleton, make_link, separate_removed


class PcParameters(IndependenceTestParameters, TimeSeriesParameters):
    """PC takes the settings of the tests and of time series, and these for pruning.

    Args:
        prune_fraction: The share of the edges to drop at the end. Required edges are never dropped.
        prune: The edges to drop: the weakest (`highest_p`) or the strongest (`lowest_p`).
    """

    prune_fraction: Share = Field(default=0.0, description="the share of edges to drop at the end")
    prune: Literal["highest_p", "lowest_p"] = "highest_p"

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` if the test or the settings for series do not suit the data."""
        super().check_data(dataset)
        self.check_series(dataset)


class PcPriorParameters(PcParameters):
    """These settings say how far PC follows its prior.

    Args:
        prior_threshold: The probability from which an edge counts as stated.
        protect: Whether the stated edges are protected from the tests, or only give directions.
        orient: The side that wins where a stated direction and a collider disagree.
        negative_fraction: The share to remove, untested, of the pairs that the prior neither states nor calls unknown.
    """

    prior_threshold: PriorThreshold = 0.5
    protect: bool = Field(default=True, description="false uses the prior for directions only")
    orient: Literal["prior", "data"] = "prior"
    negative_fraction: Share = Field(default=0.0, description="the share of pairs outside the prior to remove")

    def is_random(self) -> bool:
        """Return whether the seed matters, as it does to a random test and to a draw of the pairs to remove."""
        return super().is_random() or 0 < self.negative_fraction < 1


def pc(dataset: Dataset, prior: Prior | None, parameters: PcParameters, context: Context) -> Result:
    """Run PC-stable: remove edges by conditional independence tests, then direct what the colliders imply.

    The search starts from the complete graph, and removes an edge once some subset of either end's neighbours makes
    its ends independent. Constraints, experiments, colliders and Meek's rules then direct edges, in that order. On a
    time series it searches windows in the two stages of PCMCI+, and returns the summary graph.

    It assumes no hidden confounders, no cycles within a row, and data that are faithful to the graph. The algorithm is
    that of Spirtes, Glymour and Scheines (2000), in the order-independent form of Colombo and Maathuis (2014).
    """
    constraints = Constraints(prior, dataset.names)
    return _search(context, parameters, constraints, SoftPriorEdges(), prior_first=False)


def pc_prior(dataset: Dataset, prior: Prior, parameters: PcPriorParameters, context: Context) -> Result:
    """Run PC with a prior, whose stated edges are protected from the tests and set directions.

    By default the stated directions apply before the colliders, the most probable first. A share of the pairs that the
    prior does not mention can also be removed untested.

    It makes the assumptions of PC (Spirtes, Glymour and Scheines, 2000), and it trusts the prior: with a poor one it
    does worse than `pc`.
    """
    constraints = Constraints(prior, dataset.names)
    soft_edges = select_soft_edges(
        prior,
        dataset.names,
        threshold=parameters.prior_threshold,
        protect=parameters.protect,
        negative_fraction=parameters.negative_fraction,
        seed=context.seed,
    )
    return _search(context, parameters, constraints, soft_edges, prior_first=parameters.orient == "prior")


def _search(
    context: Context, parameters: PcParameters, constraints: Constraints, soft_edges: SoftPriorEdges, prior_first: bool
) -> Result:
    if context.dataset.design.steps is None:
        return _search_table(context, parameters, constraints, soft_edges, prior_first)
    return _search_series(context, parameters, constraints, soft_edges, prior_first)


def _search_table(
    context: Context, parameters: PcParameters, constraints: Constraints, soft_edges: SoftPriorEdges, prior_first: bool
) -> Result:
    names = context.dataset.names
    test = CountedTest(context.test(parameters.test), context.services.workers)
    protected = constraints.required_links | {make_link(*arrow) for arrow in soft_edges.protected}
    removed = constraints.forbidden_links | soft_edges.removed
    skeleton = find_skeleton(test, parameters.alpha, parameters.max_depth, protected, removed)

    orientation = Orientation(len(names), skeleton.links)
    separations = skeleton.separations
    separations |= separate_removed(test, parameters.alpha, parameters.max_depth, orientation, removed)
    refusals = direct_edges(
        orientation,
        separations,
        constraints,
        experimental=find_experimental_directions(context.dataset, skeleton.links),
        stated=soft_edges.stated,
        prior_first=prior_first,
    )

    prunes_strongest = parameters.prune == "lowest_p"
    pruned = choose_links_to_prune(
        orientation, test, parameters.prune_fraction, prunes_strongest, constraints.required_links
    )
    edges = [(names[a], names[b], mark) for a, b, mark in orientation.list_edges() if make_link(a, b) not in pruned]
    return Result(Graph(names, edges), metrics={**refusals, "pruned_edges": len(pruned), **test.get_metrics()})


def _search_series(
    context: Context, parameters: PcParameters, constraints: Constraints, soft_edges: SoftPriorEdges, prior_first: bool
) -> Result:
    series = parameters.share_series(context)
    size = len(context.dataset.names)
    shared_test = context.shared(
        f"{parameters.test} on {parameters.series_label}",
        lambda: make_dataset_test(parameters.test, series.build_windows(), context.seed),
    )
    test = CountedTest(shared_test, context.services.workers)
    skeleton = LaggedSkeleton(test, constraints, soft_edges, alpha=parameters.alpha, max_depth=parameters.max_depth)

    orientation = skeleton.make_orientation()
    contemporaneous_links = {pair for pair in skeleton.links if max(pair) < size}
    contemporaneous_constraints, stated = skeleton.select_contemporaneous_directions()
    refusals = direct_edges(
        orientation,
        skeleton.separations,
        contemporaneous_constraints,
        experimental=find_experimental_directions(series.build_windows(0), contemporaneous_links),
        stated=stated,
        prior_first=prior_first,
    )

    # A variable's links to its own past are not in the summary graph, so they are neither pruned nor counted.
    self_links = {(now, other) for now, other in skeleton.links if now == other % size}
    exempt = self_links | {pair for pair in skeleton.links if skeleton.is_required(pair)}
    fraction = parameters.prune_fraction * (1 - len(self_links) / max(len(skeleton.links), 1))
    prunes_strongest = parameters.prune == "lowest_p"
    pruned = choose_links_to_prune(orientation, test, fraction, prunes_strongest, exempt)

    edges = [(a, b, mark) for a, b, mark in orientation.list_edges() if make_link(a, b) not in pruned]
    arrows = [(column % size, effect, column // size) for column, effect, mark in edges if mark == DIRECTED]
    arrows += skeleton.find_lost_required_edges(arrows)
    undirected = [(a, b) for a, b, mark in edges if mark != DIRECTED]
    graph, lags = summarise_lagged_edges(series.names, arrows, undirected)
    return Result(graph, metrics={**refusals, "pruned_edges": len(pruned), **test.get_metrics()}, lags=lags)


def _tag_pc_prior(parameters: PcPriorParameters, dataset: Dataset) -> Tags:
    tags = tag_test_based(parameters, dataset)
    # Pruning may remove an edge that the tests may not.
    if parameters.protect and not parameters.prune_fraction:
        return replace(tags, keeps_prior_from=parameters.prior_threshold)
    return tags


PC = Method(pc, PcParameters, handles=(*ANY_DESIGN, "constraints", "determined"), tags=tag_test_based)
PC_PRIOR = Method(pc_prior, PcPriorParameters, prior="required", handles=PC.handles, baseline="pc", tags=_tag_pc_prior)

"""This module holds the Fast Causal Inference algorithm (FCI), which shares its test results with PC."""

from collections.abc import Iterable, Mapping
from functools import cache

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import IndependenceTestParameters, ReferenceCodeParameters, tag_test_based
from causal_tasks.graphs.algorithms.fci_rules import ARROW, TAIL, PagOrientation, convert_endpoint_matrix
from causal_tasks.graphs.graph import PAG
from causal_tasks.independence.base import Link, Separation
from causal_tasks.independence.counting import CountedTest
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior
from causal_tasks.search.possible_d_sep import separate_by_possible_d_sep
from causal_tasks.search.skeleton import find_skeleton, make_link


class FciParameters(IndependenceTestParameters, ReferenceCodeParameters):
    """FCI takes the settings of the tests, and `reference` to run a published implementation."""


def fci(dataset: Dataset, prior: Prior | None, parameters: FciParameters, context: Context) -> Result:
    """Run FCI, which allows hidden confounders and returns a partial ancestral graph (PAG).

    FCI finds PC's skeleton and its colliders. It then tests the remaining edges given subsets of Possible-D-Sep,
    marks the colliders afresh, and applies Zhang's orientation rules. A forbidden edge puts an arrowhead at its cause,
    which in a PAG says that the cause is no ancestor of the effect.

    It assumes that the causal graph is acyclic and that the data are faithful to it. The algorithm is that of Spirtes,
    Glymour and Scheines (2000), with the rules of Zhang (2008).
    """
    test = CountedTest(context.test(parameters.test), context.services.workers)
    constraints = Constraints(prior, dataset.names)
    if parameters.reference:
        # This import loads causal-learn.
        from causal_tasks.methods.constraint_based.reference_fci import run_reference_fci

        graph = run_reference_fci(dataset, constraints, parameters, test)
        return Result(graph, metrics=test.get_metrics())
    return find_pag(test, constraints, parameters, {})


def find_pag(
    test: CountedTest,
    constraints: Constraints,
    parameters: IndependenceTestParameters,
    known: Mapping[Link, Separation],
) -> Result:
    """Run the stages of FCI. The pairs in `known` are not tested, and keep the separating sets that it gives them."""
    # A pair that is forbidden both ways is tested all the same, since a hidden cause may join it.
    protected = constraints.required_links
    skeleton = find_skeleton(test, parameters.alpha, parameters.max_depth, protected, removed=known, union=True)
    skeleton.separations.update(known)
    marks = _mark_colliders(skeleton.links, skeleton.separations, constraints).marks
    removable = skeleton.links - constraints.required_links
    new_separations, unfinished = separate_by_possible_d_sep(
        test, parameters.alpha, parameters.max_depth, marks, removable, skeleton.separations
    )
    links = skeleton.links.difference(new_separations)
    orientation = _mark_colliders(links, skeleton.separations | new_separations, constraints)
    orientation.propagate()
    orientation.reopen_cycles(constraints.required_arrows)

    notes = []
    if unfinished:
        notes.append(f"For {len(unfinished):,} edges Possible-D-Sep has too many subsets, so only some were tried.")
    graph = convert_endpoint_matrix(constraints.names, orientation.to_endpoint_matrix(), PAG)
    return Result(graph, metrics=test.get_metrics(), notes=notes)


def _mark_colliders(
    links: Iterable[Link], separations: Mapping[Link, Separation], constraints: Constraints
) -> PagOrientation:
    """Return the skeleton with the marks that the constraints and the unshielded colliders give it."""

    @cache
    def get_separating_set(a: int, b: int) -> tuple[int, ...] | None:
        separation = separations.get(make_link(a, b))
        return None if separation is None else separation.given

    orientation = PagOrientation(len(constraints.names), links, get_separating_set)
    # The entry `marks[a][b]` is the mark at a, on its edge with b.
    for cause, effect in constraints.forbidden_arrows:
        if effect in orientation.marks[cause]:
            orientation.marks[cause][effect] = ARROW
    for cause, effect in constraints.required_arrows:
        orientation.marks[cause][effect] = TAIL
        orientation.marks[effect][cause] = ARROW
    orientation.mark_colliders()
    return orientation


FCI = Method(
    fci, FciParameters, version=2, tags=tag_test_based, handles=("group", "missing", "constraints", "determined")
)

"""FCI on our tests. It shares their results with PC."""

from collections.abc import Iterable, Mapping
from functools import cache

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import TestBased, WithReference, tag_test_based
from causal_tasks.graphs.algorithms.fci_rules import ARROW, TAIL, PagOrientation, from_endpoints
from causal_tasks.graphs.graph import PAG
from causal_tasks.independence.base import Link, Separation
from causal_tasks.independence.counted import CountedTest
from causal_tasks.methods.constraint_based.knowledge import Knowledge, constraints_from
from causal_tasks.priors.prior import Prior
from causal_tasks.search.possible_d_sep import separate_by_possible_d_sep
from causal_tasks.search.skeleton import find_skeleton, link


class FciParameters(TestBased, WithReference):
    pass


def fci(dataset: Dataset, prior: Prior | None, parameters: FciParameters, context: Context) -> Result:
    """FCI (Spirtes et al., 2000; Zhang, 2008), which allows hidden confounders and returns a PAG."""
    test = CountedTest(context.test(parameters.test), context.services.workers)
    if parameters.reference:
        from causal_tasks.methods.constraint_based.reference_fci import reference_fci

        return Result(reference_fci(dataset, prior, parameters, test), metrics=test.counts())
    known = constraints_from(prior, dataset.names)
    size = len(dataset.names)
    # A pair that is forbidden both ways is tested all the same, since a hidden cause may join it.
    skeleton = find_skeleton(test, parameters.alpha, parameters.max_depth, known.protected, union=True)
    links = skeleton.links
    separations = skeleton.separations
    marks = _with_colliders(size, links, separations, known).marks
    found, unfinished = separate_by_possible_d_sep(
        test, parameters.alpha, parameters.max_depth, marks, links - known.protected, separations
    )
    orientation = _with_colliders(size, links.difference(found), separations | found, known)
    orientation.propagate()
    orientation.reopen_cycles(known.required)
    notes = []
    if unfinished:
        notes.append(f"For {len(unfinished):,} edges Possible-D-Sep has too many subsets, so only some were tried.")
    return Result(from_endpoints(dataset.names, orientation.matrix(), PAG), metrics=test.counts(), notes=notes)


def _with_colliders(
    size: int, links: Iterable[Link], separations: Mapping[Link, Separation], known: Knowledge
) -> PagOrientation:
    @cache
    def separating_set(a: int, b: int) -> tuple[int, ...] | None:
        return found.given if (found := separations.get(link(a, b))) else None

    orientation = PagOrientation(size, links, separating_set)
    for cause, effect in known.forbidden:
        if effect in orientation.marks[cause]:
            orientation.marks[cause][effect] = ARROW
    for cause, effect in known.required:
        orientation.marks[cause][effect], orientation.marks[effect][cause] = TAIL, ARROW
    orientation.mark_colliders()
    return orientation


FCI = Method(
    fci, FciParameters, version=2, tags=tag_test_based, handles=("group", "missing", "constraints", "determined")
)

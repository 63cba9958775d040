"""This module holds Greedy FCI (GFCI), which joins the search of `ges` to the tests and rules of `fci`."""

from dataclasses import replace
from itertools import combinations
from typing import Self

from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import Alpha, IndependenceTestParameters, tag_test_based
from causal_tasks.discovery.tags import Tags
from causal_tasks.graphs.algorithms.equivalence import extend_to_dag
from causal_tasks.graphs.graph import Graph
from causal_tasks.independence.base import Link, Separation
from causal_tasks.independence.counting import CountedTest
from causal_tasks.methods.constraint_based.fci import find_pag
from causal_tasks.methods.score_based.ges import run_ges
from causal_tasks.methods.score_based.parameters import (
    PENALTY_DESCRIPTION,
    GesParameters,
    ScoreParameters,
    tag_score_based,
)
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior
from causal_tasks.search.skeleton import make_link


class GfciParameters(IndependenceTestParameters, ScoreParameters):
    """GFCI takes the settings of a score and those of the tests. The defaults are Tetrad's."""

    penalty: float = Field(default=2.0, gt=0, description=PENALTY_DESCRIPTION)
    alpha: Alpha = 0.01

    def adapt_to(self, dataset: Dataset) -> Self:
        """Return the parameters with a score and a test that suit the columns, unless they were chosen."""
        with_test = IndependenceTestParameters.adapt_to(self, dataset)
        return ScoreParameters.adapt_to(with_test, dataset)

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` if the score or the test does not suit the data."""
        ScoreParameters.check_data(self, dataset)
        IndependenceTestParameters.check_data(self, dataset)


def gfci(dataset: Dataset, prior: Prior | None, parameters: GfciParameters, context: Context) -> Result:
    """Run GFCI, which allows hidden confounders and returns a partial ancestral graph (PAG).

    GES first finds an equivalence class, in which a hidden cause shows as extra edges. FCI then starts from that
    class's skeleton and colliders, and tests only the edges that it has. The assumptions are those of FCI, and that
    the score suits the data (Ogarrio, Spirtes and Ramsey, 2016).
    """
    constraints = Constraints(prior, dataset.names)
    ges_parameters = GesParameters(score=parameters.score, penalty=parameters.penalty)
    separations = read_separations(run_ges(dataset, prior, ges_parameters, context).graph, dataset.names)
    # GES may not join a pair that is forbidden both ways, but a hidden cause may. So the tests decide.
    for link in constraints.forbidden_links:
        separations.pop(link, None)
    test = CountedTest(context.test(parameters.test), context.services.workers)
    return find_pag(test, constraints, parameters, separations)


def read_separations(equivalence_class: Graph, names: tuple[str, ...]) -> dict[Link, Separation]:
    """Return a separating set, by column numbers, for each pair that an equivalence class does not join.

    In a DAG of the class, the parents of the later of two such nodes separate them. That set holds the middle of an
    unshielded triple exactly if the triple is no collider, so FCI copies the colliders of the class.
    """
    positions = {name: position for position, name in enumerate(names)}
    parents = extend_to_dag(equivalence_class, names)
    # No test is behind these separations, so they get the largest p-value.
    by_parents = {name: Separation(tuple(sorted(map(positions.__getitem__, parents[name]))), 0.0) for name in names}
    separations = {}
    # The extension lists every node before its parents.
    for later, earlier in combinations(parents, 2):
        if earlier not in parents[later]:
            separations[make_link(positions[later], positions[earlier])] = by_parents[later]
    return separations


def _tag_gfci(parameters: GfciParameters, dataset: Dataset) -> Tags:
    test_tags = tag_test_based(parameters, dataset)
    score_tags = tag_score_based(parameters, dataset)
    if score_tags.resampling == "half":
        # A kernel score costs more than the tests, and must not meet repeated rows.
        return replace(score_tags, versions=test_tags.versions, is_parallel=test_tags.is_parallel)
    return test_tags


GFCI = Method(gfci, GfciParameters, tags=_tag_gfci, handles=("constraints", "determined"))

"""This module runs the GRaSP of the andrey package on a `LocalScore`."""

from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.adapters.andrey_internals import run_grasp
from causal_tasks.methods.score_based.parameters import PENALTY_DESCRIPTION, ScoreParameters, tag_score_based
from causal_tasks.methods.score_based.shared_scores import get_shared_score
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior


class GraspParameters(ScoreParameters):
    """These are the parameters of GRaSP. The defaults are causal-learn's, whose `lambda_value` is half our penalty."""

    penalty: float = Field(default=4.0, gt=0, description=PENALTY_DESCRIPTION)
    depth: int = Field(default=3, ge=1, le=100, description="the most tucks in a row to try before the score must rise")


def grasp(dataset: Dataset, prior: Prior | None, parameters: GraspParameters, context: Context) -> Result:
    """Run the greedy relaxation of the sparsest permutation (Lam, Andrews and Ramsey, 2022).

    The search starts from a random order, in which each node takes its best parents among the nodes before it. A tuck
    moves a node, with its ancestors, in front of one of its parents. The search keeps any short chain of tucks that
    raises the score, until none does. It assumes no hidden confounders and no cycles.
    """
    constraints = Constraints(prior, dataset.names)
    seed = int(context.stream("grasp").integers(2**63))
    edges = run_grasp(get_shared_score(parameters, context), constraints, depth=parameters.depth, seed=seed)
    return Result(constraints.find_equivalence_class(Graph(dataset.names, constraints.name_edges(edges))))


GRASP = Method(grasp, GraspParameters, tags=tag_score_based, handles=("constraints", "determined"))

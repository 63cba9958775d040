"""This module runs the hill climbing of the andrey package on a `LocalScore`."""

from typing import Literal

from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import DeterministicParameters
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.adapters.andrey_internals import run_hill_climbing
from causal_tasks.methods.score_based.parameters import ScoreParameters, tag_score_based
from causal_tasks.methods.score_based.shared_scores import get_shared_score
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior


class HillClimbingParameters(ScoreParameters, DeterministicParameters):
    """Hill climbing takes a score and its penalty. As in bnlearn, the default is BIC on every kind of table."""

    score_for_categories = "multinomial"

    # The search takes it that equivalent DAGs score the same, which is not so under `kernel`.
    score: Literal["bic", "bdeu", "multinomial", "mixed"] = Field(
        default="bic", description="the default is multinomial if all columns are categories, and mixed if some are"
    )


def hill_climb(dataset: Dataset, prior: Prior | None, parameters: HillClimbingParameters, context: Context) -> Result:
    """Run hill climbing over DAGs, and return the equivalence class of the DAG that it reaches.

    The search starts from the required edges. It then adds, removes or reverses the edge that raises the score most,
    until none does (Heckerman, Geiger and Chickering, 1995). It assumes no hidden confounders and no cycles, and even
    with unlimited rows it can stop at a local optimum.
    """
    constraints = Constraints(prior, dataset.names)
    edges = run_hill_climbing(get_shared_score(parameters, context), dataset.rows, constraints)
    return Result(constraints.find_equivalence_class(Graph(dataset.names, constraints.name_edges(edges))))


HC = Method(hill_climb, HillClimbingParameters, tags=tag_score_based, handles=("constraints", "determined"))

"""DirectLiNGAM, through the andrey package. It needs linear effects and non-Gaussian noise."""

from andrey.lingam import adjacency, pwling

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.coefficients import with_coefficients
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import Deterministic, ScaleSensitive, WithReference
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.adapters.andrey import fix_andrey_settings
from causal_tasks.methods.adapters.third_party import quietly
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior


class DirectLingamParameters(ScaleSensitive, WithReference, Deterministic):
    pass


def direct_lingam(
    dataset: Dataset, prior: Prior | None, parameters: DirectLingamParameters, context: Context
) -> Result:
    """DirectLiNGAM (Shimizu et al., 2011)."""
    if parameters.reference:
        from causal_tasks.methods.functional.lingam import reference_direct_lingam

        return reference_direct_lingam(dataset, prior, parameters)
    constraints, values = Constraints(prior, dataset.names), parameters.values(dataset)
    with quietly(), fix_andrey_settings():
        order = pwling.find_causal_order(values, precedence=constraints.precedence() if constraints else None)
        weights = adjacency.estimate(values, order, forbidden=constraints.forbidden, required=constraints.required)
    # Its rows are effects.
    edges = constraints.pairs((weights.T != 0) | constraints.required)
    return with_coefficients(Result(Graph(dataset.names, edges)), dataset)


DIRECT_LINGAM = Method(direct_lingam, DirectLingamParameters, handles=("constraints",))

"""This module runs DirectLiNGAM through the andrey package."""

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.coefficients import add_coefficients
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import DeterministicParameters, ReferenceCodeParameters, ScalingParameters
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.adapters.andrey_internals import fit_direct_lingam
from causal_tasks.methods.adapters.third_party import check_has_lingam
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior


class DirectLingamParameters(ScalingParameters, ReferenceCodeParameters, DeterministicParameters):
    """DirectLiNGAM takes `standardise`, and `reference` to run the lingam package's implementation."""

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` for data that the method cannot take, or if it needs a package that is missing."""
        super().check_data(dataset)
        if self.reference:
            check_has_lingam()


def direct_lingam(
    dataset: Dataset, prior: Prior | None, parameters: DirectLingamParameters, context: Context
) -> Result:
    """Run DirectLiNGAM, which finds a causal order from linear effects with non-Gaussian noise.

    It repeatedly takes the variable that is most independent of the others' residuals on it, and regresses that
    variable out. Each variable's causes are then selected among the allowed ones that come before it.

    It assumes a DAG with linear effects, non-Gaussian noise and no hidden confounders (Shimizu et al., 2011).
    """
    constraints = Constraints(prior, dataset.names)
    values = parameters.scale_values(dataset)
    if parameters.reference:
        # This import loads the lingam package.
        from causal_tasks.methods.functional.lingam import run_reference_direct_lingam

        edges = run_reference_direct_lingam(values, constraints)
    else:
        edges = fit_direct_lingam(values, constraints) != 0
    graph = Graph(dataset.names, constraints.name_edges(edges | constraints.required))
    return add_coefficients(Result(graph), dataset)


DIRECT_LINGAM = Method(direct_lingam, DirectLingamParameters, handles=("constraints",))

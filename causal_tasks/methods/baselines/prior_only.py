"""This module holds the baseline that returns the prior itself."""

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import ANY_DESIGN, DataFreeParameters
from causal_tasks.discovery.tags import Tags
from causal_tasks.graphs.graph import Graph
from causal_tasks.priors.prior import Prior, PriorThreshold


class PriorOnlyParameters(DataFreeParameters):
    """This baseline takes the probability from which an edge counts as stated."""

    prior_threshold: PriorThreshold = 0.5


def prior_only(dataset: Dataset, prior: Prior, parameters: PriorOnlyParameters, context: Context) -> Result:
    """Return the prior's stated edges as they are, cycles included, without looking at the data."""
    stated = prior.stated(parameters.prior_threshold)
    return Result(Graph(dataset.variables, stated), probabilities=stated)


def _tag(parameters: PriorOnlyParameters, dataset: Dataset) -> Tags:
    return Tags(keeps_prior_from=parameters.prior_threshold)


PRIOR_ONLY = Method(
    prior_only,
    PriorOnlyParameters,
    prior="required",
    takes_images=True,
    role="prior_alone",
    tags=_tag,
    handles=(*ANY_DESIGN, "constraints", "cycles", "determined"),
)

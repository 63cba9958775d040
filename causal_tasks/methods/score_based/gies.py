"""Greedy interventional equivalence search, through the andrey package."""

import andrey
import numpy as np
from pydantic import Field

from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import Deterministic
from causal_tasks.errors import InputError, quoted
from causal_tasks.methods.adapters.andrey import fix_andrey_settings, graph_of, knowledge_of
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior


class GiesParameters(Deterministic):
    penalty: float = Field(default=1.0, gt=0, description="a multiple of BIC's penalty; larger gives fewer edges")

    def check_data(self, dataset: Dataset) -> None:
        super().check_data(dataset)
        for at, name in enumerate(dataset.names):
            if len(np.unique(dataset.values[dataset.design.usable(dataset.rows, (), [at]), at])) < 2:
                raise InputError(f"This method needs rows in which {name!r} is not set, and varies. Use 'calibrated'.")


@fix_andrey_settings()
def gies(dataset: Dataset, prior: Prior | None, parameters: GiesParameters, context: Context) -> Result:
    """GIES (Hauser and Bühlmann, 2012): GES for rows of which some are experiments."""
    knowledge = knowledge_of(Constraints(prior, dataset.names))
    values, is_set = standardised(dataset.values), dataset.design.intervened
    try:
        found = andrey.gies(values, is_set, lambda_value=parameters.penalty, knowledge=knowledge)
    except ValueError as error:
        raise InputError(f"GIES cannot score these rows: {error}. Its columns are {quoted(dataset.names)}.") from None
    return Result(graph_of(dataset.names, found.structure))


GIES = Method(gies, GiesParameters, handles=("intervened", "constraints"))

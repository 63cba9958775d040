"""This module runs greedy interventional equivalence search, through the andrey package."""

import andrey
import numpy as np
from pydantic import Field

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import DeterministicParameters
from causal_tasks.errors import InputError, quote_names
from causal_tasks.methods.adapters.andrey import convert_andrey_graph, fix_andrey_settings, make_andrey_knowledge
from causal_tasks.methods.score_based.parameters import PENALTY_DESCRIPTION
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior


class GiesParameters(DeterministicParameters):
    """These are the parameters of GIES, whose score is always the linear Gaussian BIC."""

    penalty: float = Field(default=1.0, gt=0, description=PENALTY_DESCRIPTION)

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` unless the data suit GIES. Each column must vary in the rows in which it was not set."""
        super().check_data(dataset)
        for column, name in enumerate(dataset.names):
            usable_rows = dataset.design.find_usable_rows(dataset.rows, (), [column])
            if len(np.unique(dataset.values[usable_rows, column])) < 2:
                raise InputError(
                    f"This method needs rows in which {name!r} is not set by an experiment, and in which it varies. "
                    "Use 'calibrated'."
                )


@fix_andrey_settings()
def run_gies(dataset: Dataset, prior: Prior | None, parameters: GiesParameters, context: Context) -> Result:
    """Run GIES (Hauser and Bühlmann, 2012), which is GES for a table in which some rows are experiments."""
    knowledge = make_andrey_knowledge(Constraints(prior, dataset.names))
    values = standardise(dataset.values)
    try:
        output = andrey.gies(values, dataset.design.intervened, lambda_value=parameters.penalty, knowledge=knowledge)
    except ValueError as error:
        raise InputError(
            f"GIES cannot score these rows: {error}. The columns, in order, are {quote_names(dataset.names)}."
        ) from None
    return Result(convert_andrey_graph(dataset.names, output.structure))


GIES = Method(run_gies, GiesParameters, handles=("intervened", "constraints"))

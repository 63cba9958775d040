"""This module runs a published implementation of FCI on our independence tests.

That is causal-learn's, or Andrey's where there are constraints, because causal-learn's does not keep them.
"""

import math
from collections.abc import Iterable

import numpy as np
from causallearn.search.ConstraintBased.FCI import fci as causal_learn_fci
from causallearn.utils.cit import CIT_Base, register_ci_test

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.shared_parameters import IndependenceTestParameters
from causal_tasks.errors import InputError
from causal_tasks.graphs.algorithms.fci_rules import convert_endpoint_matrix
from causal_tasks.graphs.graph import PAG, Graph
from causal_tasks.independence.base import Query, make_query
from causal_tasks.independence.counting import CountedTest
from causal_tasks.methods.adapters.third_party import silence_output
from causal_tasks.priors.constraints import Constraints

_TEST_NAME = "causal_sweeps"


class _Adapter(CIT_Base):
    """An `_Adapter` presents one of our tests as a function from two columns and a conditioning set to a p-value."""

    def __init__(self, data: np.ndarray, test: CountedTest, parameters: IndependenceTestParameters) -> None:
        self.method = _TEST_NAME
        self._test = test
        self._parameters = parameters
        self._p_values: dict[Query, float] = {}

    def __call__(self, x: int, y: int, condition_set: Iterable[int] = ()) -> float:
        given = set(map(int, condition_set)) - {x, y}
        # causal-learn applies its depth to the first stage only.
        if self._parameters.max_depth is not None and len(given) > self._parameters.max_depth:
            return 0.0
        key = make_query(int(x), int(y), given)
        if key not in self._p_values:
            (log_p,) = self._test.log_p_values([key], floor=math.log(self._parameters.alpha))
            self._p_values[key] = math.exp(log_p)
        return self._p_values[key]


register_ci_test(_TEST_NAME, _Adapter)


class _NodeName(str):
    """A `_NodeName` is a number written as text, which hashes as that number.

    causal-learn walks sets of nodes in the order of their names' hashes, and those of text change with the process.
    """

    def __hash__(self) -> int:
        return int(self)


def run_reference_fci(
    dataset: Dataset, constraints: Constraints, parameters: IndependenceTestParameters, test: CountedTest
) -> Graph:
    """Return the PAG that the published implementation finds with this test."""
    if constraints:
        return _run_andrey_fci(dataset, _Adapter(dataset.values, test, parameters), parameters, constraints)
    with silence_output():
        general_graph, _ = causal_learn_fci(
            np.asarray(dataset.values),
            _TEST_NAME,
            parameters.alpha,
            depth=-1 if parameters.max_depth is None else parameters.max_depth + 1,
            show_progress=False,
            node_names=[_NodeName(f"{column:04}") for column in range(len(dataset.names))],
            test=test,
            parameters=parameters,
        )
    return convert_endpoint_matrix(dataset.names, general_graph.graph, PAG)


def _run_andrey_fci(
    dataset: Dataset, adapter: _Adapter, parameters: IndependenceTestParameters, constraints: Constraints
) -> Graph:
    """Return the PAG that Andrey's FCI finds, or raise `InputError` if the constraints contradict the tests."""
    # This import loads Andrey, which only a run with constraints needs.
    from causal_tasks.methods.adapters.andrey_internals import run_fci

    try:
        graph = run_fci(dataset.values, adapter, constraints, alpha=parameters.alpha, max_depth=parameters.max_depth)
    except ValueError as error:
        raise InputError(f"No PAG fits both the tests and the constraints: {error}") from None
    return Graph(dataset.names, graph.edges, kind=PAG)

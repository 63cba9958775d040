"""FCI on our tests: causal-learn's, or andrey's where there are constraints, which causal-learn's does not keep."""

import math
from collections.abc import Iterable

import numpy as np
from causallearn.search.ConstraintBased.FCI import fci as causal_learn_fci
from causallearn.utils.cit import CIT_Base, register_ci_test

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.shared_parameters import TestBased
from causal_tasks.errors import InputError
from causal_tasks.graphs.algorithms.fci_rules import from_endpoints
from causal_tasks.graphs.graph import PAG, Graph
from causal_tasks.independence.base import Query, query
from causal_tasks.independence.counted import CountedTest
from causal_tasks.methods.adapters.third_party import quietly
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior

_ADAPTER = "causal_sweeps"


class _Adapter(CIT_Base):
    def __init__(self, data: np.ndarray, test: CountedTest, parameters: TestBased) -> None:
        self.method = _ADAPTER
        self._test, self._parameters = test, parameters
        self._p_values: dict[Query, float] = {}

    def __call__(self, x: int, y: int, condition_set: Iterable[int] = ()) -> float:
        asked = query(int(x), int(y), set(map(int, condition_set)) - {x, y})
        # causal-learn applies its depth to the first stage only.
        if self._parameters.max_depth is not None and len(asked[2]) > self._parameters.max_depth:
            return 0.0
        if asked not in self._p_values:
            self._p_values[asked] = math.exp(self._test.log_p_values([asked], math.log(self._parameters.alpha))[0])
        return self._p_values[asked]


register_ci_test(_ADAPTER, _Adapter)


class _NodeName(str):
    """causal-learn walks sets of nodes in the order of their names' hashes, which for text change with the process."""

    def __hash__(self) -> int:
        return int(self)


def reference_fci(dataset: Dataset, prior: Prior | None, parameters: TestBased, test: CountedTest) -> Graph:
    """The library's PAG."""
    if constraints := Constraints(prior, dataset.names):
        return _under_constraints(dataset, _Adapter(dataset.values, test, parameters), parameters, constraints)
    with quietly():
        found, _ = causal_learn_fci(
            np.asarray(dataset.values),
            _ADAPTER,
            parameters.alpha,
            depth=-1 if parameters.max_depth is None else parameters.max_depth + 1,
            show_progress=False,
            node_names=[_NodeName(f"{i:04}") for i in range(len(dataset.names))],
            test=test,
            parameters=parameters,
        )
    return from_endpoints(dataset.names, found.graph, PAG)


def _under_constraints(dataset: Dataset, adapter: _Adapter, parameters: TestBased, constraints: Constraints) -> Graph:
    from andrey.constraint.fci import fci as andrey_fci
    from andrey.core.ci import register_indep_test
    from andrey.core.knowledge import resolve

    from causal_tasks.methods.adapters.andrey import fix_andrey_settings, graph_of, knowledge_of

    register_indep_test(_ADAPTER, lambda _: adapter)
    try:
        with fix_andrey_settings():
            found = andrey_fci(
                dataset.values,
                alpha=parameters.alpha,
                indep_test=_ADAPTER,
                # The other choice asks by column numbers of its own.
                possible_dsep="fast",
                max_depth=parameters.max_depth,
                constraints=resolve(knowledge_of(constraints), len(dataset.names), None, method="fci"),
                workers=1,
            )
    except ValueError as error:
        raise InputError(f"No PAG fits both the tests and the constraints: {error}") from None
    finally:
        # Its registry would keep the data alive.
        register_indep_test(_ADAPTER, _Adapter)
    return Graph(dataset.names, graph_of(dataset.names, found).edges, kind=PAG)

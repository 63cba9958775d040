"""This module holds CD-NOD, which is PC on a table to which each row's context is added as a cause.

The context is the row's group or experiment, or its time. Each is a column after the data's own.
"""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import IndependenceTestParameters, tag_test_based
from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import Graph
from causal_tasks.independence import TestName, make_test
from causal_tasks.independence.base import IndependenceTest
from causal_tasks.independence.counting import CountedTest
from causal_tasks.io.cells import escape_formula, format_csv_rows
from causal_tasks.methods.constraint_based.directions import direct_edges
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior
from causal_tasks.search.skeleton import find_skeleton, separate_removed

CHANGES_FILE = "changing_mechanisms.csv"
_TIME = "time"


class CdnodParameters(IndependenceTestParameters):
    """CD-NOD takes the settings of the tests. Its authors use KCI, since a linear test sees only shifts in the mean."""

    test: TestName = Field(default="kci", description="on a table with categories the default is mixed")

    def adapt_to(self, dataset: Dataset) -> Self:
        """Return the parameters with the test `mixed`, if the data have categories and no test was chosen."""
        if dataset.levels and "test" not in self.model_fields_set:
            return self.model_copy(update={"test": "mixed"})
        return self

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` if the rows have no context, or if the test suits neither the columns nor the context."""
        contexts = _build_context_columns(dataset)
        if not contexts:
            raise InputError(
                "CD-NOD needs rows from several contexts. Set the table's `group`, `intervened` or `time`, or use 'pc'."
            )
        super().check_data(dataset)
        for name, column in contexts.items():
            if name == _TIME and self.test in ("chisq", "gsq"):
                raise InputError(f"The test {self.test!r} cannot take time as a context. Use `test: mixed`.")
            if name != _TIME and self.test == "fisherz" and len(np.unique(column)) > 2:
                raise InputError(
                    f"The test 'fisherz' would take the {name} for a quantity, since there are more than two. "
                    "Use `test: mixed`, which is also linear, or `kci`."
                )


def cdnod(dataset: Dataset, prior: Prior | None, parameters: CdnodParameters, context: Context) -> Result:
    """Run CD-NOD, which finds a graph and the mechanisms that change between groups, experiments or times.

    PC runs on the columns together with the context, which nothing may cause. A variable that stays adjacent to the
    context has a changing mechanism, and that helps to direct its other edges. The context is left out of the graph.

    It assumes that any hidden confounder is a function of the context, and that rows are independent given it. These
    are the first two phases of Huang et al. (2020), as in causal-learn. An edge between two changing variables is not
    directed by the independence of their changes.
    """
    size = len(dataset.names)
    contexts = _build_context_columns(dataset)
    constraints = _add_contexts(Constraints(prior, dataset.names), list(contexts))
    shared_test = context.shared(
        f"{parameters.test} with contexts", lambda: _make_test(parameters.test, dataset, contexts, context.seed)
    )
    test = CountedTest(shared_test, context.services.workers)

    removed = constraints.forbidden_links
    skeleton = find_skeleton(test, parameters.alpha, parameters.max_depth, constraints.required_links, removed)
    orientation = Orientation(test.columns, skeleton.links)
    separations = skeleton.separations
    separations |= separate_removed(test, parameters.alpha, parameters.max_depth, orientation, removed)
    refusals = direct_edges(orientation, separations, constraints, experimental=(), stated=(), prior_first=False)

    edges = [(dataset.names[a], dataset.names[b], mark) for a, b, mark in orientation.list_edges() if max(a, b) < size]
    changes = {
        name: sorted(dataset.names[column] for column in orientation.neighbours[position] if column < size)
        for position, name in enumerate(contexts, start=size)
    }
    changing_count = len(set().union(*changes.values()))
    return Result(
        Graph(dataset.names, edges),
        metrics={"changing_mechanisms": changing_count, **refusals, **test.get_metrics()},
        notes=[_describe_changes(name, variables) for name, variables in changes.items()],
        files={CHANGES_FILE: _format_changes_csv(changes).encode()},
    )


def _build_context_columns(dataset: Dataset) -> dict[str, np.ndarray]:
    """Return each kind of context that varies among the rows, by the name that messages give it."""
    design = dataset.design
    columns = {}
    batches = design.number_batches()
    if batches is not None:
        parts = {"group": design.groups, "experiment": design.intervened}
        name = " or ".join(name for name, part in parts.items() if part is not None)
        # A kernel test reads these numbers. They follow the rows, so that renaming a group changes nothing.
        first_rows = np.unique(batches, return_index=True)[1]
        columns[name] = np.argsort(np.argsort(first_rows))[batches]
    if design.steps is not None:
        columns[_TIME] = design.steps
    return {name: column for name, column in columns.items() if np.ptp(column) > 0}


def _add_contexts(constraints: Constraints, contexts: Sequence[str]) -> Constraints:
    """Return the constraints with a further column for each context, which no variable may cause."""
    size = len(constraints.names)
    extended = Constraints(None, [*constraints.names, *contexts])
    extended.required[:size, :size] = constraints.required
    extended.forbidden[:size, :size] = constraints.forbidden
    extended.forbidden[:size, size:] = True
    # The design of the study may tie two contexts together, so they stay joined whatever a test would say.
    extended.required[size:, size:] = np.tri(len(contexts), k=-1, dtype=bool)
    return extended


def _make_test(name: str, dataset: Dataset, contexts: Mapping[str, np.ndarray], seed: int) -> IndependenceTest:
    """Build a test on the data's columns followed by the contexts."""
    is_categorical = [column in dataset.levels for column in dataset.names] + [kind != _TIME for kind in contexts]
    values = np.column_stack([dataset.values, *contexts.values()])
    return make_test(name, values, categorical=np.flatnonzero(is_categorical).tolist(), seed=seed)


def _describe_changes(context_name: str, variables: Sequence[str]) -> str:
    if not variables:
        return f"No mechanism was found to change with the {context_name}."
    return f"The mechanisms of these variables change with the {context_name}: {quote_names(variables)}."


def _format_changes_csv(changes: Mapping[str, Sequence[str]]) -> str:
    rows = [(escape_formula(variable), name) for name, variables in changes.items() for variable in variables]
    return format_csv_rows([("variable", "context"), *rows])


CDNOD = Method(
    cdnod, CdnodParameters, tags=tag_test_based, handles=("time", "group", "intervened", "constraints", "determined")
)

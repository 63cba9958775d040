"""This module makes one data set, once for all the trials that need it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from causal_tasks.data.dataset import Dataset, split_rows
from causal_tasks.data.diagnostics import diagnose
from causal_tasks.discovery.running import sort_columns_canonically
from causal_tasks.evaluation.controls.columns import Controls, add_controls
from causal_tasks.graphs.graph import Graph
from cluster.task import Services, Task
from sweeps.spec.recipes import DataRecipe


@dataclass(frozen=True)
class TrialData:
    """`TrialData` hold the data of a trial, and what its result is scored against.

    Attributes:
        dataset: The real columns, without any held-out rows.
        truth: The true graph, if it is known.
        diagnostics: Metrics that describe simulated data.
        held_out: The rows that the method does not see.
        controls: The wider table with the control columns. A discovery method sees it in place of `dataset`.
    """

    dataset: Dataset
    truth: Graph | None
    diagnostics: Mapping[str, float]
    held_out: Dataset | None = None
    controls: Controls | None = None


class DataTask(Task):
    """A `DataTask` makes the data that a recipe describes."""

    def __init__(self, recipe: DataRecipe) -> None:
        self.key = recipe.key
        self._recipe = recipe

    def run(self, services: Services) -> TrialData:
        """Load or simulate the rows, hold some out, and then add the control columns."""
        recipe = self._recipe
        seed = recipe.seed or 0
        truth = recipe.compute_truth()
        dataset = sort_columns_canonically(services.table(recipe.table) if recipe.table else recipe.simulate())

        diagnostics = {}
        is_plain_simulation = not (recipe.table or dataset.levels or dataset.images or dataset.design.keys)
        if truth and is_plain_simulation and truth == recipe.build_full_graph():
            diagnostics = diagnose(dataset, truth)
        held_out = None
        if recipe.held_out is not None:
            dataset, held_out = split_rows(dataset, recipe.held_out, seed)
        controls = None
        if recipe.controls is not None:
            controls = add_controls(dataset, recipe.controls.decoys, recipe.controls.planted, seed)
            controls = replace(controls, dataset=sort_columns_canonically(controls.dataset))
        return TrialData(dataset, truth, diagnostics, held_out, controls)

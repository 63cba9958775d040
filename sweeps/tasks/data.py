"""Making one data set."""

from collections.abc import Mapping
from dataclasses import dataclass

from causal_tasks.data.dataset import Dataset, split_rows
from causal_tasks.data.diagnostics import diagnose
from causal_tasks.discovery.run import in_canonical_order
from causal_tasks.graphs.graph import Graph
from cluster.task import Services, Task
from sweeps.spec.recipes import DataRecipe


@dataclass(frozen=True)
class TrialData:
    dataset: Dataset
    truth: Graph | None
    diagnostics: Mapping[str, float]
    held_out: Dataset | None = None


class DataTask(Task):
    def __init__(self, recipe: DataRecipe) -> None:
        self.key, self._recipe = recipe.key, recipe

    def run(self, services: Services) -> TrialData:
        recipe, truth = self._recipe, self._recipe.truth()
        dataset = in_canonical_order(services.table(recipe.table) if recipe.table else recipe.simulated())
        is_diagnosable = not recipe.table and not dataset.levels and not dataset.images and not dataset.design.keys
        diagnostics = diagnose(dataset, truth) if truth and truth == recipe.whole_graph() and is_diagnosable else {}
        if recipe.held_out is None:
            return TrialData(dataset, truth, diagnostics)
        fitted, later = split_rows(dataset, recipe.held_out, recipe.seed or 0)
        return TrialData(fitted, truth, diagnostics, later)

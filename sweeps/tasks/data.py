"""Making one data set."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from causal_tasks.data.dataset import Dataset, split_rows
from causal_tasks.data.diagnostics import diagnose
from causal_tasks.discovery.running import in_canonical_order
from causal_tasks.evaluation.controls.columns import Controls, add_controls
from causal_tasks.graphs.graph import Graph
from cluster.task import Services, Task
from sweeps.spec.recipes import DataRecipe


@dataclass(frozen=True)
class TrialData:
    """`dataset` has only the real columns. A discovery method sees the wider table of `controls`, if there is one."""

    dataset: Dataset
    truth: Graph | None
    diagnostics: Mapping[str, float]
    held_out: Dataset | None = None
    controls: Controls | None = None


class DataTask(Task):
    def __init__(self, recipe: DataRecipe) -> None:
        self.key, self._recipe = recipe.key, recipe

    def run(self, services: Services) -> TrialData:
        recipe, truth = self._recipe, self._recipe.truth()
        dataset = in_canonical_order(services.table(recipe.table) if recipe.table else recipe.simulated())
        is_diagnosable = not recipe.table and not dataset.levels and not dataset.images and not dataset.design.keys
        diagnostics = diagnose(dataset, truth) if truth and truth == recipe.whole_graph() and is_diagnosable else {}
        held_out = controls = None
        if recipe.held_out is not None:
            dataset, held_out = split_rows(dataset, recipe.held_out, recipe.seed or 0)
        if recipe.controls is not None:
            controls = add_controls(dataset, recipe.controls.decoys, recipe.controls.planted, recipe.seed or 0)
            controls = replace(controls, dataset=in_canonical_order(controls.dataset))
        return TrialData(dataset, truth, diagnostics, held_out, controls)

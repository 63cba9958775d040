"""A data set of a spec, once it has been read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from causal_tasks.data.checks import check_shape
from causal_tasks.data.dataset import Dataset, count_held_out_rows
from causal_tasks.data.loading.variables import Variables
from causal_tasks.errors import InputError, suggest_name
from causal_tasks.evaluation.controls.columns import ControlCounts, add_controls
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.io.yaml_files import locate
from causal_tasks.llm.prompts.topic import Topic, build_topic
from causal_tasks.priors.combination import build_tier_prior
from causal_tasks.priors.prior import Prior
from sweeps.spec.recipes import ControlsRecipe, DataRecipe


@dataclass(frozen=True)
class DataSource:
    """One cell of the data grid, before seeds."""

    name: str
    parameters: Mapping[str, Any]
    recipe: DataRecipe
    # The table, or some simulated rows, for checks at planning.
    sample: Dataset
    graph_name: str = ""
    excluded: tuple[str, ...] = ()
    forbidden: tuple[Pair, ...] | None = None
    reference: ReferenceGraph | None = None
    variables: Variables = field(default_factory=Variables)
    # A table's file, as the spec writes it.
    path: str | None = None
    # Its name with a number, if others that it differs from only in a column have that name too.
    numbered_name: str = ""
    # Tables that stand for seeds 0, 1, ..., of which it is the first.
    replicates: tuple["DataSource", ...] = ()
    # Of a table of the catalogue: its name there, and the file of recorded answers that comes with it.
    catalogue_name: str = ""
    answers: Path | None = None

    @property
    def names(self) -> set[str]:
        """What `only` may call it."""
        return {self.name, self.graph_name, self.numbered_name} - {""}

    @property
    def table(self) -> Dataset | None:
        return None if self.recipe.table is None else self.sample

    @property
    def rows(self) -> int:
        return (self.recipe.simulation or self.recipe.scm or self.sample).rows

    @cached_property
    def truth(self) -> Graph | None:
        """Of a random graph, one draw."""
        return self.recipe.truth()

    @property
    def is_random(self) -> bool:
        is_drawn = self.recipe.held_out is not None or self.recipe.controls is not None
        return self.table is None or is_drawn or bool(self.replicates)

    @property
    def has_fixed_columns(self) -> bool:
        """Not where each seed draws the nodes to hide."""
        return not (
            self.recipe.simulation and self.recipe.simulation.hidden and isinstance(self.recipe.simulation.hidden, int)
        )

    def topic(self) -> Topic:
        if self.recipe.random is not None:
            raise InputError("The nodes of a random graph mean nothing, so an LLM has nothing to go on.")
        is_series = self.sample.design.steps is not None
        return build_topic(self.sample.variables, self.variables, self.reference, self.excluded, is_series)

    @cached_property
    def tiers(self) -> Prior | None:
        """What the tiers of its variables file forbid."""
        return build_tier_prior(self.variables.tiers, self.sample.variables, self.excluded)

    def holding_out(self, share: float | None) -> "DataSource":
        if share is None:
            return self
        for key in self.sample.design.keys:
            raise InputError(f"Held-out rows are scored as complete and independent, which with `{key}` they are not.")
        count_held_out_rows(self.rows, len(self.sample.names), share)
        column = f"{'simulate' if self.table is None else 'table'}.held_out"
        return replace(self, recipe=self._recipe_with(held_out=share), parameters={**self.parameters, column: share})

    def add_controls(self, counts: ControlCounts | None) -> "DataSource":
        """Return this table with those control columns. Raises `InputError` if it is too small for them."""
        if counts is None:
            return self
        held_out = (
            count_held_out_rows(self.rows, len(self.sample.names), share) if (share := self.recipe.held_out) else 0
        )
        check_shape(self.rows - held_out, len(self.sample.variables) + counts.decoys + counts.planted)
        columns = {"table.controls.decoys": counts.decoys, "table.controls.planted": counts.planted}
        recipe = self._recipe_with(controls=ControlsRecipe(decoys=counts.decoys, planted=counts.planted))
        return replace(self, recipe=recipe, parameters={**self.parameters, **columns})

    @cached_property
    def method_sample(self) -> Dataset:
        """The sample as a method will see it, which is with one draw of its control columns."""
        if (counts := self.recipe.controls) is None:
            return self.sample
        return add_controls(self.sample, counts.decoys, counts.planted).dataset

    def for_seed(self, seed: int) -> DataRecipe:
        if self.replicates:
            if seed >= len(self.replicates):
                raise InputError(
                    f"{self.name!r} has files for seeds 0 to {len(self.replicates) - 1}, and none for seed {seed}."
                )
            replicate = self.replicates[seed].holding_out(self.recipe.held_out)
            return replicate.add_controls(self.recipe.controls).for_seed(seed)
        return self._recipe_with(seed=seed) if self.is_random else self.recipe

    def _recipe_with(self, **changes: Any) -> DataRecipe:
        """A copy would keep the old key."""
        return DataRecipe(**{name: getattr(self.recipe, name) for name in DataRecipe.model_fields} | changes)


def check_only(entry: Mapping[str, Any], only: Iterable[str] | None, sources: Iterable[DataSource]) -> None:
    """Raise `InputError` if an entry's `only` names a data set that the spec lacks."""
    names = sorted({name for source in sources for name in source.names})
    for wanted in (name for name in only or () if name not in names):
        hint = suggest_name(wanted, names)
        raise InputError(f"{locate(entry, 'only')}{wanted!r} is not one of the spec's data sets. {hint}")

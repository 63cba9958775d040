"""This module holds a data set of a spec, once it has been read."""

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
    """A `DataSource` is one cell of the grid of data sets. It gives a data set for each seed.

    Attributes:
        name: The name that the results show.
        parameters: The result columns that describe the data.
        recipe: The recipe of the data, without a seed.
        sample: The whole table, or some simulated rows, for the checks at planning.
        graph_name: The name of the reference graph, or else the table's name in the catalogue.
        excluded: The columns or hidden nodes that are not variables, though a prior may mention them.
        forbidden: The edges that the reference graph lists as forbidden.
        reference: The reference graph, with its metadata.
        variables: The content of the variables file.
        path: The table's file, as the spec writes it.
        numbered_name: The name with a number, if other sources that differ only in a column have that name too.
        replicates: The tables that stand for seeds 0, 1 and so on, if there are several. This source is the first.
        catalogue_name: The table's name in the catalogue, if it comes from there.
        answers: The file of recorded LLM answers that comes with a table of the catalogue.
    """

    name: str
    parameters: Mapping[str, Any]
    recipe: DataRecipe
    sample: Dataset
    graph_name: str = ""
    excluded: tuple[str, ...] = ()
    forbidden: tuple[Pair, ...] | None = None
    reference: ReferenceGraph | None = None
    variables: Variables = field(default_factory=Variables)
    path: str | None = None
    numbered_name: str = ""
    replicates: tuple["DataSource", ...] = ()
    catalogue_name: str = ""
    answers: Path | None = None

    @property
    def names(self) -> set[str]:
        """The key `only` may refer to the source by any of these names."""
        return {self.name, self.graph_name, self.numbered_name} - {""}

    @property
    def table(self) -> Dataset | None:
        """This is the real table, or None for simulated data."""
        return None if self.recipe.table is None else self.sample

    @property
    def rows(self) -> int:
        """The whole data set has this many rows, though the sample may have fewer."""
        return (self.recipe.simulation or self.recipe.scm or self.sample).rows

    @cached_property
    def truth(self) -> Graph | None:
        """This is the true graph, if it is known. For a random graph it is one draw."""
        return self.recipe.compute_truth()

    @property
    def is_random(self) -> bool:
        """A source is random if its data depend on the seed."""
        is_drawn = self.recipe.held_out is not None or self.recipe.controls is not None
        return self.table is None or is_drawn or bool(self.replicates)

    @property
    def has_fixed_columns(self) -> bool:
        """The columns are fixed unless each seed draws the nodes to hide."""
        simulation = self.recipe.simulation
        return not (simulation and simulation.hidden and isinstance(simulation.hidden, int))

    @cached_property
    def tiers(self) -> Prior | None:
        """This prior forbids the edges that go against the tiers of the variables file."""
        return build_tier_prior(self.variables.tiers, self.sample.variables, self.excluded)

    @cached_property
    def method_sample(self) -> Dataset:
        """This is the sample as a method will see it, with one draw of any control columns."""
        counts = self.recipe.controls
        if counts is None:
            return self.sample
        return add_controls(self.sample, counts.decoys, counts.planted).dataset

    def is_selected_by(self, only: Iterable[str] | None) -> bool:
        """Return whether an entry with this value of `only` applies to the source."""
        return only is None or not self.names.isdisjoint(only)

    def check_has_meaning(self) -> None:
        """Raise `InputError` if an LLM could know nothing about the variables."""
        if self.recipe.random is not None:
            raise InputError("The nodes of a random graph mean nothing, so an LLM has nothing to go on.")

    def build_topic(self) -> Topic:
        """Return what an LLM is told about the variables. Raise `InputError` for a random graph."""
        self.check_has_meaning()
        is_series = self.sample.design.steps is not None
        return build_topic(self.sample.variables, self.variables, self.reference, self.excluded, is_series)

    def hold_out(self, share: float | None) -> "DataSource":
        """Return this source with that share of its rows held out. Raise `InputError` if its rows do not allow that."""
        if share is None:
            return self
        if design_key := next(iter(self.sample.design.keys), None):
            raise InputError(
                f"Held-out rows are scored as complete and independent, which with `{design_key}` they are not."
            )
        # This raises an error if there are too few rows.
        count_held_out_rows(self.rows, len(self.sample.names), share)
        column = "simulate.held_out" if self.table is None else "table.held_out"
        return replace(self, recipe=self._change_recipe(held_out=share), parameters={**self.parameters, column: share})

    def add_controls(self, counts: ControlCounts | None) -> "DataSource":
        """Return this table with those control columns. Raise `InputError` if it is too small for them."""
        if counts is None:
            return self
        rows = self.rows
        if self.recipe.held_out:
            rows -= count_held_out_rows(self.rows, len(self.sample.names), self.recipe.held_out)
        check_shape(rows, len(self.sample.variables) + counts.decoys + counts.planted)
        columns = {"table.controls.decoys": counts.decoys, "table.controls.planted": counts.planted}
        recipe = self._change_recipe(controls=ControlsRecipe(decoys=counts.decoys, planted=counts.planted))
        return replace(self, recipe=recipe, parameters={**self.parameters, **columns})

    def make_recipe(self, seed: int) -> DataRecipe:
        """Return the recipe of the data under one seed. Data that no seed changes have one recipe for all seeds."""
        if self.replicates:
            if seed >= len(self.replicates):
                raise InputError(
                    f"{self.name!r} has files for seeds 0 to {len(self.replicates) - 1}, and none for seed {seed}."
                )
            replicate = self.replicates[seed].hold_out(self.recipe.held_out)
            return replicate.add_controls(self.recipe.controls).make_recipe(seed)
        return self._change_recipe(seed=seed) if self.is_random else self.recipe

    def _change_recipe(self, **changes: Any) -> DataRecipe:
        """Build a new recipe with those changes. `model_copy` would keep the old recipe's cached key."""
        fields = {name: getattr(self.recipe, name) for name in DataRecipe.model_fields}
        return DataRecipe(**(fields | changes))


def check_only(entry: Mapping[str, Any], only: Iterable[str] | None, sources: Iterable[DataSource]) -> None:
    """Raise `InputError` if an entry's `only` names a data set that the spec lacks."""
    valid_names = sorted({name for source in sources for name in source.names})
    for name in only or ():
        if name not in valid_names:
            hint = suggest_name(name, valid_names)
            raise InputError(f"{locate(entry, 'only')}{name!r} is not one of the spec's data sets. {hint}")

"""This module reads the `priors` of a spec, and makes their recipes for its data sets."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from causal_tasks.errors import InputError, quote_names, suggest_name
from causal_tasks.io.yaml_files import locate, replace_items
from causal_tasks.llm.settings import Llm
from causal_tasks.parameters import validate
from causal_tasks.records import MEMBER_SOURCES_COLUMN, SWAPPED_NAMES_COLUMN
from sweeps.spec.checks import require_key, require_mapping
from sweeps.spec.data.source import DataSource, check_only
from sweeps.spec.document import Spec
from sweeps.spec.grid import check_size, expand
from sweeps.spec.labels import flatten_columns
from sweeps.spec.prior_kinds import PRIOR_KINDS, EnsembleEntry, PriorContext, PriorEntry, PriorVariant
from sweeps.spec.recipes import PriorRecipe, average_recipes, combine_recipes

# For each of these columns of an ensemble's members, the ensemble has one that joins their values.
_SUMMARY_COLUMNS = {"prior.source": MEMBER_SOURCES_COLUMN, "llm.name": "llm.name", "llm.model": "llm.model"}


@dataclass(frozen=True)
class PriorSource:
    """A `PriorSource` is one cell of a prior's grid, before it meets a data set.

    Attributes:
        name: The prior's key in `priors`. It is empty for a prior that a method asks for by itself.
        entry: The cell as the spec writes it.
        settings: The checked keys of that entry.
        variant: One of the priors that the entry stands for.
        parts: The priors that this one is made of, if it is an ensemble or several that a method takes together.
    """

    name: str
    entry: Mapping[str, Any]
    settings: PriorEntry
    variant: PriorVariant
    parts: tuple["PriorSource", ...] = ()

    @property
    def parameters(self) -> dict[str, Any]:
        """These result columns describe the prior."""
        settings = self.settings.model_dump(mode="json", exclude={"only"}, exclude_defaults=True)
        return flatten_columns("prior", settings) | dict(self.variant.columns)

    @property
    def llm(self) -> str:
        """The prior asks the LLM of this name. The name is empty if it asks none."""
        return self.variant.llm

    @property
    def embedder(self) -> str:
        """The plan knows the prior's embedder, and keeps its caps, under this name. It is empty if there is none."""
        return f"embedder {self.variant.embedder.model}" if self.variant.embedder else ""

    def list_origins(self) -> list["PriorSource"]:
        """Return the priors, at any depth, that this one is made of. One that has no parts is its own origin."""
        return [origin for part in self.parts for origin in part.list_origins()] or [self]

    def is_for(self, data: DataSource) -> bool:
        """Return whether the prior is to be used on that data set."""
        return data.is_selected_by(self.settings.only) and self.variant.is_for(data)

    def make_recipe(self, data: DataSource) -> PriorRecipe:
        """Return the prior's recipe for a data set. Raise `InputError` if the prior does not fit it."""
        try:
            if self.settings.add_forbidden and not data.forbidden:
                raise InputError("`add_forbidden` needs a graph that lists forbidden edges.")
            recipe = PriorRecipe(**self.variant.make_fields(data))
            if self.settings.swap_names:
                recipe = recipe.swap_names(data.sample.variables)
            return recipe.replace(forbidden=data.forbidden) if self.settings.add_forbidden else recipe
        except InputError as error:
            if not self.name:
                raise InputError(f"{locate(self.entry)}on {data.name!r}: {error}") from None
            raise InputError(
                f"{locate(self.entry)}the prior {self.name!r} does not fit the data set {data.name!r}. {error}\n"
                "To use a prior on some data sets, list them in it: `only: {value: [NAME, ...]}`."
            ) from None


@dataclass(frozen=True)
class CombinedPriorSource(PriorSource):
    """A `CombinedPriorSource` holds several priors that a method takes together.

    Its entry, settings and variant are those of the part that asks an LLM, or else of the first part.
    """

    @property
    def parameters(self) -> dict[str, Any]:
        """A column that several parts have holds all their values, joined by plus signs."""
        columns: dict[str, Any] = {}
        for part in self.parts:
            for column, value in part.parameters.items():
                columns[column] = f"{columns[column]} + {value}" if column in columns else value
        return columns

    def is_for(self, data: DataSource) -> bool:
        """Return whether every part is to be used on that data set."""
        return all(part.is_for(data) for part in self.parts)

    def make_recipe(self, data: DataSource) -> PriorRecipe:
        """Return the parts' recipes for a data set, combined into one."""
        recipes = _make_part_recipes(self.parts, data)
        expert_count = sum(bool(recipe.expert) for recipe in recipes.values())
        llm_count = sum(bool(recipe.asked) for recipe in recipes.values())
        if expert_count > 1 or llm_count > 1:
            # The joined columns would not say which setting belongs to which of them.
            raise InputError(
                "Priors that are combined may have one LLM and one simulated expert among them. "
                "For the mean of more, add a prior `{source: ensemble, of: {value: [a, b]}}`."
            )
        return combine_recipes(recipes)


def combine_prior_sources(parts: Sequence[PriorSource]) -> PriorSource | None:
    """Return several priors as one. A single prior is returned as it is, and no priors give None."""
    if not parts:
        return None
    if len(parts) == 1:
        return parts[0]
    leader = next((part for part in parts if part.llm), parts[0])
    name = " + ".join(part.name for part in parts)
    return CombinedPriorSource(name, leader.entry, leader.settings, leader.variant, tuple(parts))


def read_prior_sources(spec: Spec, data: Sequence[DataSource], llms: Mapping[str, Llm]) -> dict[str, list[PriorSource]]:
    """Return the cells of each of a spec's priors, by the prior's name."""
    reader = _PriorReader(PriorContext(spec, llms, data))
    return {name: reader.read(name) for name in spec.settings.priors}


def read_method_prior(
    spec: Spec, llms: Mapping[str, Llm], entry: Mapping[str, Any], other_prompts: Sequence[str]
) -> PriorSource:
    """Return the nameless prior that a method asks an LLM for by itself.

    Args:
        spec: The spec that holds the method.
        llms: The spec's LLMs, by name.
        entry: The keys of a prior with the source `llm`. They must name one LLM.
        other_prompts: The names of the method's own prompts, which the same file of templates may hold.
    """
    settings = validate(PRIOR_KINDS["llm"], replace_items(entry, {"source": "llm", **entry}), "the method's own prior")
    (variant,) = settings.list_variants(entry, PriorContext(spec, llms, other_prompts=other_prompts))
    return PriorSource("", entry, settings, variant)


class _PriorReader:
    """A `_PriorReader` expands each of a spec's priors once, and the members of an ensemble before the ensemble."""

    def __init__(self, context: PriorContext) -> None:
        self._context = context
        self._grids = context.spec.settings.priors
        self._sources: dict[str, list[PriorSource]] = {}

    def read(self, name: str, ensembles: Sequence[str] = ()) -> list[PriorSource]:
        """Return the cells of a prior. `ensembles` are the names of those that are being read and contain it."""
        if name not in self._sources:
            self._sources[name] = list(self._expand(name, ensembles))
        return self._sources[name]

    def _expand(self, name: str, ensembles: Sequence[str]) -> Iterator[PriorSource]:
        context = self._context
        for cell in expand(self._grids[name]):
            entry = require_mapping(cell, "priors", "NAME: {source: bundled}", context.spec.document)
            require_key(entry, ["source"], f"the prior {name!r} needs a `source`: one of {quote_names(PRIOR_KINDS)}.")
            kind = str(entry["source"])
            if kind not in PRIOR_KINDS:
                raise InputError(f"{locate(entry, 'source')}unknown source {kind!r}. {suggest_name(kind, PRIOR_KINDS)}")
            settings = validate(PRIOR_KINDS[kind], entry, f"the prior {name!r}")
            check_only(entry, settings.only, context.data)
            if isinstance(settings, EnsembleEntry):
                grids = [self._read_member(member, entry, [*ensembles, name]) for member in settings.of]
                check_size(math.prod(map(len, grids)), locate(entry, "of"))
                for members in product(*grids):
                    yield PriorSource(name, entry, settings, _make_ensemble_variant(settings, members), members)
            else:
                for variant in settings.list_variants(entry, context):
                    yield PriorSource(name, entry, settings, variant)

    def _read_member(self, name: str, entry: Mapping[str, Any], ensembles: Sequence[str]) -> list[PriorSource]:
        if name not in self._grids:
            raise InputError(f"{locate(entry, 'of')}`priors` has no {name!r}. {suggest_name(name, self._grids)}")
        if name in ensembles:
            circle = " contains ".join(map(repr, [*ensembles[ensembles.index(name) :], name]))
            raise InputError(f"{locate(entry, 'of')}an ensemble cannot contain itself, but {circle}. Remove one.")
        return self.read(name, ensembles)


def _make_ensemble_variant(settings: EnsembleEntry, members: Sequence[PriorSource]) -> PriorVariant:
    """Return the mean of one cell of each member. It is for the data sets that all of them are for."""
    weights = dict(zip(map(_describe_part, members), settings.weights or [1] * len(members), strict=True))

    def make_fields(data: DataSource) -> dict[str, Any]:
        recipe = average_recipes(_make_part_recipes(members, data), weights)
        return {"fixed": recipe.fixed, "mean": recipe.mean, "forbidden": recipe.forbidden}

    return PriorVariant(
        make_fields, _make_member_columns(members), is_for=lambda data: all(member.is_for(data) for member in members)
    )


def _make_member_columns(members: Sequence[PriorSource]) -> dict[str, Any]:
    """Return each member's columns under its number, as in `prior.1.recall`, and a few that sum all the members up."""
    columns: dict[str, Any] = {}
    for number, member in enumerate(members, 1):
        for column, value in member.parameters.items():
            columns[f"prior.{number}.{column.removeprefix('prior.')}"] = value
        if member.parameters.get(SWAPPED_NAMES_COLUMN):
            columns[SWAPPED_NAMES_COLUMN] = True
    origins = [origin.parameters for member in members for origin in member.list_origins()]
    for column, summary in _SUMMARY_COLUMNS.items():
        if values := dict.fromkeys(origin[column] for origin in origins if origin.get(column)):
            columns[summary] = " + ".join(values)
    return columns


def _describe_part(part: PriorSource) -> str:
    return f"the prior {part.name!r}"


def _make_part_recipes(parts: Sequence[PriorSource], data: DataSource) -> dict[str, PriorRecipe]:
    """Return the recipes of several priors for a data set, by what to call each in an error."""
    recipes = {}
    for part in parts:
        recipe = part.make_recipe(data)
        if part.variant.is_only_constraints and recipe.fixed and not recipe.fixed.beliefs:
            # Constraints on excluded columns alone leave an empty prior, which would deny every edge of the others.
            recipe = PriorRecipe(forbidden=recipe.forbidden)
        recipes[_describe_part(part)] = recipe
    return recipes

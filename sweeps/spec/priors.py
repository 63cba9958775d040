"""This module reads the `priors` of a spec, and makes their recipes for its data sets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from causal_tasks.errors import InputError, quote_names, suggest_name
from causal_tasks.io.yaml_files import locate, replace_items
from causal_tasks.llm.settings import Llm
from causal_tasks.parameters import validate
from sweeps.spec.checks import require_key, require_mapping
from sweeps.spec.data.source import DataSource, check_only
from sweeps.spec.document import Spec
from sweeps.spec.grid import expand
from sweeps.spec.labels import flatten_columns
from sweeps.spec.prior_kinds import PRIOR_KINDS, PriorContext, PriorEntry, PriorVariant
from sweeps.spec.recipes import PriorRecipe, combine_recipes


@dataclass(frozen=True)
class PriorSource:
    """A `PriorSource` is one cell of a prior's grid, before it meets a data set.

    Attributes:
        name: The prior's key in `priors`. It is empty for a prior that a method asks for by itself.
        entry: The cell as the spec writes it.
        settings: The checked keys of that entry.
        variant: One of the priors that the entry stands for.
    """

    name: str
    entry: Mapping[str, Any]
    settings: PriorEntry
    variant: PriorVariant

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

    def is_for(self, data: DataSource) -> bool:
        """Return whether the prior is to be used on that data set."""
        return data.is_selected_by(self.settings.only) and self.variant.is_for(data)

    def make_recipe(self, data: DataSource) -> PriorRecipe:
        """Return the prior's recipe for a data set. Raise `InputError` if the prior does not fit it."""
        try:
            if self.settings.add_forbidden and not data.forbidden:
                raise InputError("`add_forbidden` needs a graph that lists forbidden edges.")
            forbidden = data.forbidden if self.settings.add_forbidden else None
            return PriorRecipe(**self.variant.make_fields(data), forbidden=forbidden)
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

    parts: tuple[PriorSource, ...] = ()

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
        return combine_recipes({f"the prior {part.name!r}": part.make_recipe(data) for part in self.parts})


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
    context = PriorContext(spec, llms, data)
    return {name: list(_expand_prior(name, grid, context)) for name, grid in spec.settings.priors.items()}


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


def _expand_prior(name: str, grid: Any, context: PriorContext) -> Iterator[PriorSource]:
    for cell in expand(grid):
        entry = require_mapping(cell, "priors", "NAME: {source: bundled}", context.spec.document)
        require_key(entry, ["source"], f"the prior {name!r} needs a `source`: one of {quote_names(PRIOR_KINDS)}.")
        kind = str(entry["source"])
        if kind not in PRIOR_KINDS:
            raise InputError(f"{locate(entry, 'source')}unknown source {kind!r}. {suggest_name(kind, PRIOR_KINDS)}")
        settings = validate(PRIOR_KINDS[kind], entry, f"the prior {name!r}")
        check_only(entry, settings.only, context.data)
        for variant in settings.list_variants(entry, context):
            yield PriorSource(name, entry, settings, variant)

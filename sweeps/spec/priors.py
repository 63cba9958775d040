"""The `priors` of a spec, read and fitted to its data sets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from causal_tasks.errors import InputError, quote_names, suggest_name
from causal_tasks.io.yaml_files import locate, replace_items
from causal_tasks.llm.settings import Llm
from causal_tasks.parameters import validate
from sweeps.spec.data.source import DataSource, check_only
from sweeps.spec.document import Spec, dotted, entry_mapping, require_key
from sweeps.spec.grid import expand
from sweeps.spec.prior_kinds import SOURCES, Entry, Inputs, Variant
from sweeps.spec.recipes import PriorRecipe, joined


@dataclass(frozen=True)
class PriorSource:
    """One cell of a prior's grid."""

    name: str
    entry: Mapping[str, Any]
    settings: Entry
    variant: Variant

    @property
    def parameters(self) -> dict[str, Any]:
        given = self.settings.model_dump(mode="json", exclude={"only"}, exclude_defaults=True)
        return dotted("prior", given) | dict(self.variant.columns)

    @property
    def llm(self) -> str:
        return self.variant.llm

    @property
    def embedder(self) -> str:
        """The plan's name for it, which caps are kept under; empty if it has none."""
        return f"embedder {self.variant.embedder.model}" if self.variant.embedder else ""

    def is_for(self, data: DataSource) -> bool:
        is_listed = self.settings.only is None or not data.names.isdisjoint(self.settings.only)
        return is_listed and self.variant.is_for(data)

    def fitted_to(self, data: DataSource) -> PriorRecipe:
        try:
            if self.settings.add_forbidden and not data.forbidden:
                raise InputError("`add_forbidden` needs a graph that lists forbidden edges.")
            return PriorRecipe(
                **self.variant.fit(data), forbidden=data.forbidden if self.settings.add_forbidden else None
            )
        except InputError as error:
            if not self.name:
                raise InputError(f"{locate(self.entry)}on {data.name!r}: {error}") from None
            raise InputError(
                f"{locate(self.entry)}the prior {self.name!r} does not fit the data set {data.name!r}. {error}\n"
                "To use a prior on some data sets, list them in it: `only: {value: [NAME, ...]}`."
            ) from None


@dataclass(frozen=True)
class SeveralPriors(PriorSource):
    """Cells that a method takes together. Its own fields are those of the one that asks an LLM, or of the first."""

    parts: tuple[PriorSource, ...] = ()

    @classmethod
    def of(cls, parts: Sequence[PriorSource]) -> PriorSource:
        """A lone cell as it is."""
        lead = next((part for part in parts if part.llm), parts[0])
        name = " + ".join(part.name for part in parts)
        return lead if len(parts) == 1 else cls(name, lead.entry, lead.settings, lead.variant, tuple(parts))

    @property
    def parameters(self) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        for column, value in (item for part in self.parts for item in part.parameters.items()):
            columns[column] = f"{columns[column]} + {value}" if column in columns else value
        return columns

    def is_for(self, data: DataSource) -> bool:
        return all(part.is_for(data) for part in self.parts)

    def fitted_to(self, data: DataSource) -> PriorRecipe:
        return joined({f"the prior {part.name!r}": part.fitted_to(data) for part in self.parts})


def prior_sources(spec: Spec, data: Sequence[DataSource], llms: Mapping[str, Llm]) -> dict[str, list[PriorSource]]:
    inputs = Inputs(spec, llms, data)
    return {name: list(_cells(inputs, name, grid)) for name, grid in spec.settings.priors.items()}


def asked_prior(
    spec: Spec, llms: Mapping[str, Llm], entry: Mapping[str, Any], other_prompts: Sequence[str]
) -> PriorSource:
    """One that a method asks for by itself, and so has no name. `entry` must name its LLM."""
    settings = validate(SOURCES["llm"], replace_items(entry, {"source": "llm", **entry}), "the method's own prior")
    return PriorSource("", entry, settings, *settings.variants(entry, Inputs(spec, llms, (), other_prompts)))


def _cells(inputs: Inputs, name: str, grid: Any) -> Iterator[PriorSource]:
    for cell in expand(grid):
        entry = entry_mapping(cell, "priors", "NAME: {source: bundled}", inputs.spec.document)
        require_key(entry, ["source"], f"the prior {name!r} needs a `source`: one of {quote_names(SOURCES)}.")
        if (kind := str(entry["source"])) not in SOURCES:
            raise InputError(f"{locate(entry, 'source')}unknown source {kind!r}. {suggest_name(kind, SOURCES)}")
        settings = validate(SOURCES[kind], entry, f"the prior {name!r}")
        check_only(entry, settings.only, inputs.data)
        for variant in settings.variants(entry, inputs):
            yield PriorSource(name, entry, settings, variant)

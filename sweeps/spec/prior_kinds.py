"""This module defines each `source` of a prior: the keys that it takes, and how it gives a prior for a data set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveFloat, model_validator

from causal_tasks.data.catalogue.cache import TABLE_WITH_ANSWERS
from causal_tasks.errors import InputError
from causal_tasks.evaluation.catalogue_tables import MODEL_LABELLED
from causal_tasks.llm.prompts.templates import read_templates
from causal_tasks.llm.providers.prices import check_cap_can_hold
from causal_tasks.llm.retrieval import Retrieval, RetrievalSettings
from causal_tasks.llm.settings import Llm
from causal_tasks.parameters import Parameters, Text, Texts
from causal_tasks.priors.conversion import PriorLike, convert_to_prior
from causal_tasks.priors.elicitation.recipe import Elicitation
from causal_tasks.priors.elicitation.strategy import Strategy
from causal_tasks.priors.files.prior_files import list_bundled_priors, read_bundled_prior
from causal_tasks.priors.files.recordings import read_recording, read_run_ids
from causal_tasks.priors.simulated_expert import SimulatedExpert
from sweeps.spec.checks import locate_errors
from sweeps.spec.data.catalogue_tables import find_catalogue_table
from sweeps.spec.data.source import DataSource
from sweeps.spec.data.table_folders import find_prior_files, find_recordings
from sweeps.spec.document import Spec
from sweeps.spec.labels import flatten_columns
from sweeps.spec.llms import make_llm_columns, select_llm_names


@dataclass(frozen=True)
class PriorContext:
    """A `PriorContext` holds what a prior's entry may refer to.

    Attributes:
        spec: The spec that holds the entry.
        llms: The spec's LLMs, by name.
        data: The spec's data sets.
        other_prompts: The prompts, besides the prior's own, for which its file of templates may be meant.
    """

    spec: Spec
    llms: Mapping[str, Llm]
    data: Sequence[DataSource] = ()
    other_prompts: Sequence[str] = ()


@dataclass(frozen=True)
class PriorVariant:
    """A `PriorVariant` is one of the priors that an entry stands for, such as one for each LLM or for each file.

    Attributes:
        make_fields: A function that returns the fields of the `PriorRecipe` for a data set.
        columns: Result columns to add to those of the entry.
        llm: The name of the LLM that the prior asks, if any.
        embedder: The model that embeds documents for retrieval, if any.
        is_for: A function that says whether the prior is for a data set. Methods skip the other data sets.
        is_bundled: Whether this is one of the model-labelled priors that ship with the package.
        is_only_constraints: Whether the prior is written with only required and forbidden edges.
    """

    make_fields: Callable[[DataSource], dict[str, Any]]
    columns: Mapping[str, Any] = field(default_factory=dict)
    llm: str = ""
    embedder: Llm | None = None
    is_for: Callable[[DataSource], bool] = lambda data: True
    is_bundled: bool = False
    is_only_constraints: bool = False


class PriorEntry(Parameters):
    """A `PriorEntry` holds the keys that every prior takes. Each `source` has a subclass."""

    source: str
    only: Texts | None = None
    add_forbidden: bool = False
    swap_names: bool = Field(default=False, description="makes a control, whose beliefs go to other columns by seed")

    def list_variants(self, entry: Mapping[str, Any], context: PriorContext) -> list[PriorVariant]:
        """Return the priors that this entry stands for. `entry` is its written form, to which errors point."""
        raise NotImplementedError


class _BundledEntry(PriorEntry):
    def list_variants(self, entry: Mapping[str, Any], context: PriorContext) -> list[PriorVariant]:
        """Return the model-labelled prior that ships for each data set's graph."""
        return [PriorVariant(lambda data: _make_bundled_fields(data.graph_name, data), is_bundled=True)]


class _FileEntry(PriorEntry):
    path: Text

    def list_variants(self, entry: Mapping[str, Any], context: PriorContext) -> list[PriorVariant]:
        """Return the prior in the file, or the object that was given in place of a file."""
        spec = context.spec
        with locate_errors(entry, "path"):
            source = spec.objects[self.path] if self.path in spec.objects else spec.resolve_path(self.path)
            return [_read_file_variant(source)]


class _RecordedEntry(PriorEntry):
    path: Text
    run: Texts | None = None

    def list_variants(self, entry: Mapping[str, Any], context: PriorContext) -> list[PriorVariant]:
        """Return the prior that an LLM's recorded answers give. `path` is their file, or a table of the catalogue."""
        with locate_errors(entry, "path"):
            table = find_catalogue_table(context.spec, self.path)
            path = table.answers if table else context.spec.resolve_path(self.path)
            if path is None:
                raise InputError(f"The catalogue has recorded answers only for {TABLE_WITH_ANSWERS!r}.")
            return [_read_recorded_variant(path, self.run)]


class _FolderEntry(PriorEntry):
    def list_variants(self, entry: Mapping[str, Any], context: PriorContext) -> list[PriorVariant]:
        """Return each prior file and recorded run that lies beside a table, or comes with one in the catalogue."""
        table_paths = dict.fromkeys(data.path for data in context.data if data.path)
        catalogue_answers = {data.catalogue_name: data.answers for data in context.data if data.catalogue_name}
        variants = []
        with locate_errors(entry, "source"):
            if not table_paths and not catalogue_answers:
                raise InputError("The source 'folder' reads the priors beside a table, but the spec has no table.")
            for table_path in table_paths:
                variants += _list_folder_variants(context.spec, table_path)
            for name, answers in catalogue_answers.items():
                variants += _list_catalogue_variants(name, answers)
        return variants


class _ExpertEntry(PriorEntry, SimulatedExpert):
    skip_unfit: bool = Field(default=False, description="skips data sets whose graphs cannot give such an expert")

    def list_variants(self, entry: Mapping[str, Any], context: PriorContext) -> list[PriorVariant]:
        """Return the expert, which is simulated from each data set's true graph."""
        return [PriorVariant(self._make_fields, is_for=self._is_for)]

    def _is_for(self, data: DataSource) -> bool:
        if self.skip_unfit:
            try:
                self._make_fields(data)
            except InputError:
                return False
        return True

    def _make_fields(self, data: DataSource) -> dict[str, Any]:
        if data.truth is None:
            raise InputError("A simulated expert needs the true `graph`.")
        expert = SimulatedExpert(**self.model_dump(include=set(SimulatedExpert.model_fields)))
        expert.check_fits(data.truth)
        return {"expert": expert}


class _LlmEntry(PriorEntry, Strategy):
    llm: Text | None = None
    descriptions: bool = True
    prompt: Text | None = Field(default=None, description="a file of templates, or `default`")
    retrieval: RetrievalSettings | None = Field(default=None, exclude=True)

    def list_variants(self, entry: Mapping[str, Any], context: PriorContext) -> list[PriorVariant]:
        """Return one prior for each LLM that the entry is for."""
        spec = context.spec
        columns: dict[str, Any] = {"prior.strategy": self.strategy, "prior.repeats": self.repeats}
        documents = None
        embedder = self.retrieval.embedder if self.retrieval else None
        if self.retrieval and embedder:
            with locate_errors(entry, "retrieval"):
                self.check_retrieval()
                check_cap_can_hold(embedder)
                documents = self.retrieval.read(spec.resolve_path(self.retrieval.folder))
            retrieval_settings = {
                "retrieval": self.retrieval.folder,
                "passages": self.retrieval.passages,
                "embedder": embedder.model,
            }
            columns |= flatten_columns("prior", retrieval_settings)
        with locate_errors(entry, "prompt"):
            templates = read_templates(self.prompt, [*self.prompts, *context.other_prompts], spec.resolve_path)

        variants = []
        for name in select_llm_names(entry, self.llm, context.llms):
            llm = context.llms[name]
            make_fields = partial(self._make_fields, llm, documents, templates)
            llm_columns = make_llm_columns(name, llm)
            variants.append(PriorVariant(make_fields, columns | llm_columns, llm=name, embedder=embedder))
        return variants

    def _make_fields(
        self, llm: Llm, documents: Retrieval | None, templates: Mapping[str, str], data: DataSource
    ) -> dict[str, Any]:
        self.check_size(len(data.sample.variables))
        topic = data.build_topic().select_templates(templates, self.prompts)
        if not self.descriptions:
            topic = topic.model_copy(update={"variables": dict.fromkeys(topic.variables, "")})
        strategy = Strategy(**self.model_dump(include=set(Strategy.model_fields)))
        return {"asked": Elicitation(model=llm.to_model(), topic=topic, strategy=strategy, retrieval=documents)}


class EnsembleEntry(PriorEntry):
    """An `EnsembleEntry` names the priors whose mean it is. It lists no variants, since its members give those."""

    of: Texts = Field(description="the names of other priors, as {value: [a, b]}")
    weights: tuple[PositiveFloat, ...] | None = Field(default=None, description="a weight for each, as {value: [2, 1]}")

    @model_validator(mode="before")
    @classmethod
    def _check_weights_are_a_list(cls, entry: Any) -> Any:
        if isinstance(entry.get("weights"), int | float):
            raise ValueError("a plain list is an axis of the grid, so write the `weights` as {value: [2, 1]}")
        return entry

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        if len(self.of) < 2:
            raise ValueError("`of` needs two or more priors. A plain list is an axis, so write `of: {value: [a, b]}`")
        if len(set(self.of)) < len(self.of):
            raise ValueError("`of` names a prior twice. Name it once, and give it a higher weight in `weights`")
        if self.weights is not None and len(self.weights) != len(self.of):
            raise ValueError(f"`weights` needs a number for each of the {len(self.of)} priors in `of`")
        return self


PRIOR_KINDS: dict[str, type[PriorEntry]] = {
    "bundled": _BundledEntry,
    "file": _FileEntry,
    "simulated_expert": _ExpertEntry,
    "llm": _LlmEntry,
    "recorded": _RecordedEntry,
    "folder": _FolderEntry,
    "ensemble": EnsembleEntry,
}


def _make_bundled_fields(name: str, data: DataSource) -> dict[str, Any]:
    return {"fixed": read_bundled_prior(name).for_columns(data.sample.variables, data.excluded)}


def _read_file_variant(source: PriorLike) -> PriorVariant:
    prior = convert_to_prior(source)
    return PriorVariant(
        lambda data: {"fixed": prior.for_columns(data.sample.variables, data.excluded)},
        is_only_constraints=prior.is_only_constraints,
    )


def _read_recorded_variant(path: Path, runs: Sequence[str] | None) -> PriorVariant:
    recording = read_recording(path, runs)
    columns = {"prior.run": " + ".join(recording.runs), "llm.model": recording.model}
    return PriorVariant(lambda data: {"fixed": recording.build_prior(data.sample.variables, data.excluded)}, columns)


def _list_folder_variants(spec: Spec, table_path: str) -> list[PriorVariant]:
    """Return the priors that lie beside a table's file. They are for that table alone."""
    variants = []
    for written_path in find_prior_files(spec, table_path):
        path = spec.resolve_path(written_path)
        variants.append(_add_path_column(_read_file_variant(path), path.name))
    for written_path in find_recordings(spec, table_path):
        variants += _list_run_variants(spec.resolve_path(written_path))
    return [replace(variant, is_for=lambda data: data.path == table_path) for variant in variants]


def _list_catalogue_variants(name: str, answers: Path | None) -> list[PriorVariant]:
    """Return the priors that come with a table of the catalogue. They are for that table alone."""
    variants = []
    if name in list_bundled_priors():
        bundled = PriorVariant(partial(_make_bundled_fields, name), is_bundled=True)
        variants.append(_add_path_column(bundled, MODEL_LABELLED))
    if answers:
        variants += _list_run_variants(answers)
    return [replace(variant, is_for=lambda data: data.catalogue_name == name) for variant in variants]


def _list_run_variants(recording: Path) -> list[PriorVariant]:
    """Return one prior for each run in a file of recorded answers."""
    variants = [_read_recorded_variant(recording, [run]) for run in read_run_ids(recording)]
    return [_add_path_column(variant, recording.name) for variant in variants]


def _add_path_column(variant: PriorVariant, path: str) -> PriorVariant:
    return replace(variant, columns={"prior.path": path, **variant.columns})

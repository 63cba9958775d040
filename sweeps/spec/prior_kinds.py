"""Each `source` of a prior: its keys, and how it gives a prior for a data set."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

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
from sweeps.spec.data.catalogue_tables import find_catalogue_table
from sweeps.spec.data.source import DataSource
from sweeps.spec.data.table_folders import priors_beside, recordings_beside
from sweeps.spec.document import Spec, blame, dotted
from sweeps.spec.llms import llm_columns, llms_named


@dataclass(frozen=True)
class Inputs:
    """What a prior's entry may refer to. Its `prompt` may be meant for `other_prompts` than its own."""

    spec: Spec
    llms: Mapping[str, Llm]
    data: Sequence[DataSource] = ()
    other_prompts: Sequence[str] = ()


@dataclass(frozen=True)
class Variant:
    """`fit` gives the fields of a `PriorRecipe`. `columns` add to the entry's own; `llm` is the one it asks,
    and `embedder` serves its retrieval. Methods skip the data sets that it is not for."""

    fit: Callable[[DataSource], dict[str, Any]]
    columns: Mapping[str, Any] = field(default_factory=dict)
    llm: str = ""
    embedder: Llm | None = None
    is_for: Callable[[DataSource], bool] = lambda data: True
    # Whether it is one of the model-labelled priors that are shipped.
    is_bundled: bool = False


class Entry(Parameters):
    source: str
    only: Texts | None = None
    add_forbidden: bool = False

    def variants(self, entry: Mapping[str, Any], inputs: Inputs) -> Iterator[Variant]:
        raise NotImplementedError


class _Bundled(Entry):
    def variants(self, entry: Mapping[str, Any], inputs: Inputs) -> Iterator[Variant]:
        yield Variant(lambda data: _fit_bundled(data.graph_name, data), is_bundled=True)


class _File(Entry):
    path: Text

    def variants(self, entry: Mapping[str, Any], inputs: Inputs) -> Iterator[Variant]:
        with blame(entry, "path"):
            objects = inputs.spec.objects
            variant = _from_file(objects[self.path] if self.path in objects else inputs.spec.path(self.path))
        yield variant


class _Recorded(Entry):
    path: Text
    run: Texts | None = None

    def variants(self, entry: Mapping[str, Any], inputs: Inputs) -> Iterator[Variant]:
        with blame(entry, "path"):
            table = find_catalogue_table(inputs.spec, self.path)
            path = table.answers if table else inputs.spec.path(self.path)
            if path is None:
                raise InputError(f"The catalogue has recorded answers only for {TABLE_WITH_ANSWERS!r}.")
            variant = _from_recording(path, self.run)
        yield variant


class _Folder(Entry):
    """Each prior file, and each recorded run, that lies beside a table or comes with a table of the catalogue."""

    def variants(self, entry: Mapping[str, Any], inputs: Inputs) -> Iterator[Variant]:
        with blame(entry, "source"):
            tables = dict.fromkeys(data.path for data in inputs.data if data.path)
            published = {data.catalogue_name: data.answers for data in inputs.data if data.catalogue_name}
            if not tables and not published:
                raise InputError("The source 'folder' reads the priors beside a table, but the spec has no table.")
            variants = [variant for table in tables for variant in self._beside(inputs.spec, table)]
            variants += [variant for name, answers in published.items() for variant in self._list_own(name, answers)]
        yield from variants

    @staticmethod
    def _list_own(name: str, answers: Path | None) -> Iterator[Variant]:
        def is_for(data: DataSource) -> bool:
            return data.catalogue_name == name

        if name in list_bundled_priors():
            yield Variant(partial(_fit_bundled, name), {"prior.path": MODEL_LABELLED}, is_for=is_for, is_bundled=True)
        if answers:
            for run in read_run_ids(answers):
                variant = _from_recording(answers, [run])
                yield replace(variant, columns={"prior.path": answers.name, **variant.columns}, is_for=is_for)

    @staticmethod
    def _beside(spec: Spec, table: str) -> Iterator[Variant]:
        found = [(path, _from_file(path)) for path in map(spec.path, priors_beside(spec, table))]
        for path in map(spec.path, recordings_beside(spec, table)):
            found += [(path, _from_recording(path, [run])) for run in read_run_ids(path)]
        for path, variant in found:
            columns = {"prior.path": path.name, **variant.columns}
            yield replace(variant, columns=columns, is_for=lambda data: data.path == table)


def _fit_bundled(name: str, data: DataSource) -> dict[str, Any]:
    return {"fixed": read_bundled_prior(name).for_columns(data.sample.variables, data.excluded)}


def _from_file(source: PriorLike) -> Variant:
    prior = convert_to_prior(source)
    return Variant(lambda data: {"fixed": prior.for_columns(data.sample.variables, data.excluded)})


def _from_recording(path: Path, runs: Sequence[str] | None) -> Variant:
    recording = read_recording(path, runs)
    columns = {"prior.run": " + ".join(recording.runs), "llm.model": recording.model}
    return Variant(lambda data: {"fixed": recording.build_prior(data.sample.variables, data.excluded)}, columns)


class _Expert(Entry, SimulatedExpert):
    skip_unfit: bool = Field(default=False, description="skips data sets whose graphs cannot give such an expert")

    def variants(self, entry: Mapping[str, Any], inputs: Inputs) -> Iterator[Variant]:
        yield Variant(self._fit, is_for=self._is_for)

    def _is_for(self, data: DataSource) -> bool:
        try:
            return not self.skip_unfit or bool(self._fit(data))
        except InputError:
            return False

    def _fit(self, data: DataSource) -> dict[str, Any]:
        if data.truth is None:
            raise InputError("A simulated expert needs the true `graph`.")
        expert = SimulatedExpert(**self.model_dump(include=set(SimulatedExpert.model_fields)))
        expert.check_fits(data.truth)
        return {"expert": expert}


class _Asked(Entry, Strategy):
    llm: Text | None = None
    descriptions: bool = True
    prompt: Text | None = Field(default=None, description="a file of templates, or `default`")
    retrieval: RetrievalSettings | None = Field(default=None, exclude=True)

    def variants(self, entry: Mapping[str, Any], inputs: Inputs) -> Iterator[Variant]:
        columns: dict[str, Any] = {"prior.strategy": self.strategy, "prior.repeats": self.repeats}
        documents, embedder = None, self.retrieval.embedder if self.retrieval else None
        if self.retrieval and embedder:
            with blame(entry, "retrieval"):
                self.check_retrieval()
                check_cap_can_hold(embedder)
                documents = self.retrieval.read(inputs.spec.path(self.retrieval.folder))
            shown = {
                "retrieval": self.retrieval.folder,
                "passages": self.retrieval.passages,
                "embedder": embedder.model,
            }
            columns |= dotted("prior", shown)
        with blame(entry, "prompt"):
            templates = read_templates(self.prompt, [*self.prompts, *inputs.other_prompts], inputs.spec.path)
        for name in llms_named(entry, self.llm, inputs.llms):
            llm = inputs.llms[name]
            fit = partial(self._fit, llm, documents, templates)
            yield Variant(fit, columns | llm_columns(name, llm), name, embedder)

    def _fit(
        self, llm: Llm, documents: Retrieval | None, templates: Mapping[str, str], data: DataSource
    ) -> dict[str, Any]:
        self.check_size(len(data.sample.variables))
        topic = data.topic().select_templates(templates, self.prompts)
        if not self.descriptions:
            topic = topic.model_copy(update={"variables": dict.fromkeys(topic.variables, "")})
        strategy = Strategy(**self.model_dump(include=set(Strategy.model_fields)))
        return {"asked": Elicitation(model=llm.to_model(), topic=topic, strategy=strategy, retrieval=documents)}


SOURCES: dict[str, type[Entry]] = {
    "bundled": _Bundled,
    "file": _File,
    "simulated_expert": _Expert,
    "llm": _Asked,
    "recorded": _Recorded,
    "folder": _Folder,
}

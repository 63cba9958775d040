"""This module pairs a method with a data source. It checks that the two fit, and works out their key and labels."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from causal_tasks.discovery.preparation import PreparedRun, prepare_run
from causal_tasks.errors import InputError
from causal_tasks.evaluation.contamination import BUNDLED_CUTOFF, NONE, POSSIBLE, UNKNOWN, assess_contamination
from causal_tasks.evaluation.data_metrics import make_metric_label
from causal_tasks.io.yaml_files import locate
from causal_tasks.llm.credential_finder import list_named_variables
from causal_tasks.llm.prompts.topic import Consultation
from causal_tasks.llm.settings import Llm
from causal_tasks.methods.command.parameters import CommandParameters
from causal_tasks.methods.registry import BUILTIN_METHODS, compute_method_version, find_method
from causal_tasks.priors.combination import TIERS_LABEL
from causal_tasks.records import Labels
from sweeps.spec.checks import locate_errors
from sweeps.spec.data.source import DataSource
from sweeps.spec.document import Spec
from sweeps.spec.labels import flatten_columns
from sweeps.spec.llms import make_llm_columns
from sweeps.spec.priors import PriorSource
from sweeps.spec.recipes import KEY_FORMAT, DataRecipe, PriorRecipe, combine_recipes, compute_content_key
from sweeps.tasks.discovery.method_grid import MethodCell
from sweeps.tasks.discovery.mismatches import check_suits_source, find_mismatch
from sweeps.tasks.discovery.resources import read_resources
from sweeps.tasks.discovery.trial import DiscoveryTrial
from sweeps.tasks.omissions import Omissions, Refusal
from sweeps.tasks.prior import PriorTask


@dataclass(frozen=True)
class Configuration:
    """A `Configuration` is a method on a data source. It gives a trial for each seed, or one if no seed can matter.

    Attributes:
        key: A key for all that determines the trials, apart from their data and seeds.
        labels: The labels of the trials, which differ only in their seeds.
        is_random: Whether the seed can change the result.
        shared_work: The name of the work that trials on the same data can share, if any.
        shared_variant: The label of the settings on which that work depends, if any.
        shares_across_seeds: Whether trials with different seeds can share that work.
        prior_tasks: The tasks that ask LLMs for the trials' prior.
        trial_fields: The other fields of the trials. All the trials hold the same objects, which saves memory.
    """

    key: str
    labels: Labels
    is_random: bool
    shared_work: str
    shared_variant: str
    shares_across_seeds: bool
    prior_tasks: tuple[PriorTask, ...]
    trial_fields: Mapping[str, Any]

    def compute_trial_key(self, data: DataRecipe, seed: int) -> str:
        """Return the content key of the trial on these data. The seed is part of it only if it can matter."""
        return compute_content_key(self.key, data.key, seed if self.is_random else None)

    def make_trial(self, key: str, data: DataRecipe, seed: int) -> DiscoveryTrial:
        """Return the trial on these data under this seed."""
        labels = replace(self.labels, seed=seed)
        scope = data.key + self.shared_variant + ("" if self.shares_across_seeds else f"/{seed}")
        shared_work = sys.intern(f"{scope} {self.shared_work}") if self.shared_work else ""
        return DiscoveryTrial(
            key=key,
            labels=labels,
            data=data,
            seed=seed,
            shared_work=shared_work,
            prior_tasks=self.prior_tasks,
            **self.trial_fields,
        )


class ConfigurationBuilder:
    """A `ConfigurationBuilder` makes the configurations of one spec.

    Attributes:
        llms: The spec's LLMs by name, and the embedders that the configurations made so far need.
    """

    def __init__(self, spec: Spec, llms: Mapping[str, Llm]) -> None:
        self.llms = dict(llms)
        self._spec = spec
        metric_names = dict.fromkeys(spec.settings.metrics)
        with locate_errors(spec.document, "metrics"):
            self._metrics = tuple(make_metric_label(name, spec.find_plug_in_folder(name)) for name in metric_names)
        self._find_folder = cache(lambda method: spec.find_plug_in_folder(method, *metric_names))
        self._secret_variables = tuple(list_named_variables(f"{spec.text} {spec.settings.llms}"))
        self._compute_version = cache(compute_method_version)
        # The keys are the ids of a prior and a source. Each value holds its source, so that the id cannot be reused.
        self._prior_recipes: dict[tuple[int, int], tuple[PriorRecipe | None, DataSource]] = {}

    def list_configurations(
        self, source: DataSource, cells: Sequence[MethodCell], omissions: Omissions | None = None
    ) -> list[Configuration]:
        """Return the configuration of each cell that is for this source. Cells with the same labels count once.

        Args:
            source: The data set.
            cells: The methods.
            omissions: The record of the cells that cannot be planned. Without it, such a cell raises `InputError`.
        """
        distinct: dict[str, Configuration] = {}
        for cell in cells:
            if not cell.is_for(source):
                continue
            try:
                configuration = self._build(source, cell)
            except InputError as error:
                if omissions is None:
                    raise
                omissions.record_refusal(self.describe_refusal(source, cell, str(error)))
                continue
            if omissions is not None:
                omissions.record_planned(cell.settings_key)
            labels = configuration.labels
            distinct.setdefault(compute_content_key(cell.name, labels.prior, labels.parameters), configuration)
        return list(distinct.values())

    def describe_refusal(self, source: DataSource, cell: MethodCell, message: str = "") -> Refusal:
        """Return the columns of a cell on a source, and any mismatch between the two.

        Args:
            source: The data set.
            cell: The method.
            message: The error that planning the cell gave. A mismatch takes its place.
        """
        about = f"{cell.name!r} on {source.name!r}: "
        with locate_errors(cell.entry, about=about):
            mismatch = find_mismatch(source, cell)
        if mismatch is not None:
            message = f"{locate(cell.entry)}{about}{mismatch}"
        parameters = cell.parameters
        # A method of the user's own may refuse the data even as it adapts its parameters to them.
        with suppress(InputError):
            parameters = parameters.adapt_to(source.method_sample)
        labels = self._make_labels(source, cell, parameters.model_dump(mode="json"))
        return Refusal(labels.get_configuration(), cell.settings_key, message, mismatch)

    def _make_labels(self, source: DataSource, cell: MethodCell, values: Mapping[str, Any]) -> Labels:
        """Return the labels of a cell on a source, given the `values` of its parameters there."""
        method = find_method(cell.name)
        method_columns = flatten_columns("method", {**values, "oracle": method.oracle or None})
        return Labels(
            dataset=source.name,
            seed=0,
            method=cell.name,
            prior=cell.prior.name if cell.prior else "",
            parameters={**source.parameters, **method_columns, **self._make_cell_columns(cell)},
            contamination=self._assess_contamination(source, cell),
            role=method.role,
            baseline=method.baseline,
        )

    def _build(self, source: DataSource, cell: MethodCell) -> Configuration:
        method = find_method(cell.name)
        prior = self._get_prior_recipe(source, cell)
        prior_tasks = self._make_prior_tasks(cell.prior, prior) if cell.prior and prior else ()
        with locate_errors(cell.entry, about=f"{cell.name!r} on {source.name!r}: "):
            run = prepare_run(
                cell.name,
                method,
                cell.parameters,
                source.method_sample,
                prior=prior.fixed if prior else None,
                expects_beliefs=bool(prior and not prior.is_only_constraints),
                truth=source.truth,
            )
            check_suits_source(source, cell, run)
            consultation = self._make_consultation(source, cell) if cell.llm else None
        # A method of the user's own may want its CPUs on one node, for threads.
        is_parallel = cell.name in BUILTIN_METHODS and run.is_parallel
        limits = self._spec.settings.limits
        resources = read_resources(cell.entry, method, limits, asks_llm=bool(cell.llm), is_parallel=is_parallel)
        expert = cell.expert.make_recipe(source) if cell.expert and not cell.llm else None

        values = run.parameters.model_dump(mode="json")
        labels = replace(self._make_labels(source, cell, values), keeps_prior_from=run.tags.keeps_prior_from)
        key = self._compute_key(source, cell, run, values, prior=prior, expert=expert, consultation=consultation)
        is_random = source.is_random or run.parameters.is_random() or run.parameters.bootstrap
        has_random_prior = prior and prior.is_random
        trial_fields: dict[str, Any] = {
            "method": cell.name,
            "parameters": values,
            "resources": resources,
            "llms": (cell.llm,) if cell.llm else (),
            "prior": prior,
            "expert": expert,
            "consultation": consultation,
            "folder": self._find_folder(cell.name),
            "metrics": self._metrics,
        }
        if isinstance(run.parameters, CommandParameters):
            trial_fields["program"] = run.parameters.program
            trial_fields["folder"] = str(self._spec.folder)
            trial_fields["secret_variables"] = self._secret_variables
        return Configuration(
            key=key,
            labels=labels,
            is_random=bool(is_random or has_random_prior),
            shared_work=run.tags.shared_work,
            shared_variant=run.tags.shared_variant,
            shares_across_seeds=run.tags.shares_across_seeds,
            prior_tasks=prior_tasks,
            trial_fields=trial_fields,
        )

    def _compute_key(
        self,
        source: DataSource,
        cell: MethodCell,
        run: PreparedRun,
        values: Mapping[str, Any],
        *,
        prior: PriorRecipe | None,
        expert: PriorRecipe | None,
        consultation: Consultation | None,
    ) -> str:
        """Hash the method, its version and the `values` of its parameters, with all that it is told or may ask."""
        settings = {name: value for name, value in values.items() if value is not None}
        if isinstance(run.parameters, CommandParameters):
            settings = run.parameters.describe_for_key()
        if cell.llm_use.expert:
            # The key depends on what the expert is, and not on its name.
            settings["ask"] = {**settings["ask"], "expert": expert.key if expert else None}
        version: object = self._compute_version(cell.name)
        if part_versions := {**run.tags.versions, **source.method_sample.design.versions}:
            version = [version, part_versions]
        key = compute_content_key("discovery", KEY_FORMAT, cell.name, version, settings, prior.key if prior else None)
        if consultation:
            key = compute_content_key(key, consultation.model_dump(mode="json", exclude_none=True))
        return key

    def _make_cell_columns(self, cell: MethodCell) -> dict[str, Any]:
        """Return the result columns of a cell's prior, LLM and expert, and those that the cell itself holds."""
        columns = cell.prior.parameters if cell.prior else {}
        if cell.llm:
            # If the prior rests on another model, the `llm.` columns describe that one.
            if ("llm.model" in columns and columns.get("llm.name") != cell.llm) or "prior.run" in columns:
                columns["method.llm"] = cell.llm
            else:
                columns |= make_llm_columns(cell.llm, self.llms[cell.llm])
        columns |= cell.columns
        if cell.expert and not cell.llm:
            for column, value in cell.expert.parameters.items():
                columns[f"method.ask.{column.partition('.')[2]}"] = value
        return columns

    def _make_consultation(self, source: DataSource, cell: MethodCell) -> Consultation:
        topic = source.build_topic().select_templates(cell.templates, cell.llm_use.prompts)
        return Consultation(model=self.llms[cell.llm].to_model(), topic=topic)

    def _assess_contamination(self, source: DataSource, cell: MethodCell) -> str:
        """Return the worst verdict on whether a model that the cell rests on was trained on the true graph."""
        if source.truth is None:
            return ""
        priors = [origin for prior in (cell.prior, cell.expert) if prior for origin in prior.list_origins()]
        cutoffs = [self.llms[cell.llm].training_cutoff] if cell.llm else []
        for prior in priors:
            if prior.llm:
                cutoffs.append(self.llms[prior.llm].training_cutoff)
            if prior.variant.is_bundled:
                cutoffs.append(BUNDLED_CUTOFF)
            if "prior.run" in prior.variant.columns:
                # The cutoff of the model behind recorded answers is unknown.
                cutoffs.append(None)
        published = source.reference.published if source.reference else None
        verdicts = {assess_contamination(cutoff, published) for cutoff in cutoffs}
        return next((verdict for verdict in (POSSIBLE, UNKNOWN, NONE) if verdict in verdicts), "")

    def _get_prior_recipe(self, source: DataSource, cell: MethodCell) -> PriorRecipe | None:
        """Return the recipe of a cell's prior for a source. Each is made once, and shared by all its trials."""
        ids = (id(cell.prior), id(source))
        if ids not in self._prior_recipes:
            self._prior_recipes[ids] = (_make_prior_recipe(source, cell), source)
        recipe, _ = self._prior_recipes[ids]
        return recipe

    def _make_prior_tasks(self, prior: PriorSource, recipe: PriorRecipe) -> tuple[PriorTask, ...]:
        """Return the tasks that ask LLMs for this prior, and add their embedders to `llms`."""
        asking_origins = [origin for origin in prior.list_origins() if origin.llm]
        tasks: dict[str, PriorTask] = {}
        for origin, (key, elicitation) in zip(asking_origins, recipe.list_elicitations(), strict=True):
            embedder = origin.variant.embedder
            if embedder and self.llms.setdefault(origin.embedder, embedder) != embedder:
                raise InputError(
                    f"{locate(origin.entry, 'retrieval')}{embedder.model} is given other settings elsewhere. Use one."
                )
            llm_names = tuple(name for name in (origin.llm, origin.embedder) if name)
            tasks.setdefault(key, PriorTask(key, elicitation, llm_names, threads=self.llms[origin.llm].max_concurrency))
        return tuple(tasks.values())


def _make_prior_recipe(source: DataSource, cell: MethodCell) -> PriorRecipe | None:
    """Return the cell's prior for these data, combined with their tiers. It is None if there is neither."""
    recipes = {}
    if cell.prior:
        recipes[f"the prior {cell.prior.name!r}"] = cell.prior.make_recipe(source)
    with locate_errors(cell.entry, about=f"on {source.name!r}: "):
        if source.tiers:
            recipes[TIERS_LABEL] = PriorRecipe(fixed=source.tiers)
        if not recipes:
            return None
        if not source.has_fixed_columns:
            raise InputError("Each seed hides other nodes, so no prior fits all. Name them: `hidden: {value: [A, B]}`.")
        return combine_recipes(recipes)

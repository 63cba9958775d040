"""The `methods` of a spec, crossed with its priors, data sets and seeds."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice, product
from typing import Any

from causal_tasks.discovery.expert_settings import ME
from causal_tasks.discovery.llm_options import NEEDS_LLM, RETRIEVAL_AND_PRIOR
from causal_tasks.discovery.method import MethodParameters
from causal_tasks.discovery.preparation import (
    check_has_prior,
    check_takes_beliefs,
    prepare_run,
)
from causal_tasks.discovery.tags import LlmUse
from causal_tasks.errors import InputError, quote_names, suggest_name
from causal_tasks.evaluation.contamination import BUNDLED_CUTOFF, NONE, POSSIBLE, UNKNOWN, assess_contamination
from causal_tasks.evaluation.data_metrics import make_metric_label
from causal_tasks.io.yaml_files import locate, replace_items, restore_written_text
from causal_tasks.llm.prompts.templates import STRATEGY_PROMPTS, read_templates
from causal_tasks.llm.prompts.topic import Consultation
from causal_tasks.llm.settings import Llm
from causal_tasks.methods.registry import BUILTIN_METHODS, compute_method_version, find_method
from causal_tasks.parameters import validate
from causal_tasks.priors.combination import TIERS_LABEL
from causal_tasks.records import METHOD_LABEL_COLUMN, Labels
from sweeps.spec.data.source import DataSource
from sweeps.spec.document import Spec, blame, dotted, entry_mapping, require_key
from sweeps.spec.grid import MAX_TRIALS, check_size, expand_section
from sweeps.spec.labels import distinct_key
from sweeps.spec.llms import llm_columns, llms_named
from sweeps.spec.priors import PriorSource, SeveralPriors, asked_prior, prior_sources
from sweeps.spec.recipes import KEY_FORMAT, PriorRecipe, content_key, joined
from sweeps.tasks import resources
from sweeps.tasks.discovery import DiscoveryTrial
from sweeps.tasks.prior import PriorTask


@dataclass(frozen=True)
class MethodCell:
    """`columns` are labels of the caller's own. As it runs, the method asks `llm` or `expert`, in its `templates`."""

    name: str
    parameters: MethodParameters
    prior: PriorSource | None
    entry: Mapping[str, Any]
    columns: Mapping[str, Any] = field(default_factory=dict)
    llm: str = ""
    expert: PriorSource | None = None
    templates: Mapping[str, str] = field(default_factory=dict)

    @property
    def llm_use(self) -> LlmUse:
        """This says what the method asks of an LLM or an expert under these parameters."""
        return find_method(self.name).get_llm_use(self.parameters)


@dataclass(frozen=True)
class _Configuration:
    """A method on a data source: a trial for each seed, or one in all if no seed can matter."""

    key: str
    # Each trial has these labels, with its own seed.
    labels: Labels
    is_random: bool
    shared_work: str
    # The rest of a trial's fields.
    details: Mapping[str, Any]


class Planner:
    """`sources` are all the data sets that it may be asked about. `llms` gains the embedders that trials need."""

    def __init__(self, spec: Spec, sources: Sequence[DataSource], llms: Mapping[str, Llm]) -> None:
        self.spec, self.sources, self._priors = spec, sources, prior_sources(spec, sources, llms)
        self.chat_llms, self.llms = llms, dict(llms)
        self._own_priors: dict[str, PriorSource] = {}
        self._together: dict[tuple[str, ...], list[PriorSource | None]] = {}
        with blame(spec.document, "metrics"):
            self._metrics = tuple(
                make_metric_label(name, str(spec.folder)) for name in dict.fromkeys(spec.settings.metrics)
            )
        self._version = cache(compute_method_version)
        # By identity; the entry holds the source, so that its number cannot be reused.
        self._fitted: dict[tuple[int, int], tuple[PriorRecipe | None, DataSource]] = {}

    def entries(self, methods: list[Any]) -> Iterator[Mapping[str, Any]]:
        """Each cell of the grid, once its method is known to exist."""
        for cell in expand_section(methods):
            entry = entry_mapping(cell, "methods", "{method: pc}", self.spec.document)
            require_key(entry, ["method"], "each of `methods` needs the key `method`.")
            with blame(entry, "method"):
                find_method(str(entry["method"]), str(self.spec.folder))
            yield entry

    def cells(self, methods: list[Any]) -> list[MethodCell]:
        return list(islice((cell for entry in self.entries(methods) for cell in self.cells_of(entry)), MAX_TRIALS + 1))

    def cells_of(self, entry: Mapping[str, Any], columns: Mapping[str, Any] | None = None) -> list[MethodCell]:
        """One for each cell of its prior's grid."""
        name, given_priors = str(entry["method"]), entry.get("prior")
        listed = given_priors if isinstance(given_priors, list | tuple) else [given_priors]
        prior_names = list(dict.fromkeys(str(restore_written_text(each)) for each in listed if each is not None))
        method, priors = find_method(name), self._priors
        planned = ("method", "prior", *(("llm", "retrieval") if method.waits else ()))
        planned += ("prompt",) if method.takes_prompt else ()
        planned += (resources.KEY,) if resources.is_ours(method) else ()
        if "label" not in method.parameters.model_fields:
            planned, columns = (*planned, "label"), {**(columns or {}), **_label_of(entry)}
        given = replace_items(entry, {key: value for key, value in entry.items() if key not in planned})
        parameters = validate(method.parameters, given, f"method {name!r}")
        with blame(entry, "prior"):
            if prior_names and "constraints" not in method.handles:
                check_takes_beliefs(name, method)
            for unknown in (each for each in prior_names if each not in priors):
                raise InputError(f"`priors` has no {unknown!r}. {suggest_name(unknown, priors)}")
            check_has_prior(name, method, bool(prior_names) or all(source.tiers for source in self.sources))
        if (key := tuple(prior_names)) not in self._together:
            cells_of_each = product(*(priors[each] for each in prior_names))
            self._together[key] = [SeveralPriors.of(parts) if parts else None for parts in cells_of_each]
        variants = self._together[key]
        cells = [MethodCell(name, parameters, prior, entry, columns or {}) for prior in variants]
        if method.get_llm_use(parameters).expert:
            return [each for cell in cells for each in self._with_experts(cell)]
        return [each for cell in cells for each in self._with_llms(cell)] if method.waits else cells

    def _with_experts(self, cell: MethodCell) -> Iterator[MethodCell]:
        """One for each cell of its expert's grid. A prior that asks an LLM stands for that LLM, and its `prompt`."""
        key = str(cell.llm_use.expert)
        with blame(cell.entry, "ask"):
            if key in self._priors and key in self.chat_llms:
                raise InputError(f"The expert {key!r} is both a prior and an LLM. Rename one.")
            if key == ME and key not in (*self._priors, *self.chat_llms):
                raise InputError(
                    "A sweep's workers have no terminal. Answer with `discover --method calibrated --ask expert=me`, "
                    "and give the file of answers as a prior."
                )
            if key not in self._priors and key not in self.chat_llms:
                raise InputError(
                    f"`priors` and `llms` have no {key!r}. {suggest_name(key, [*self._priors, *self.chat_llms])}"
                )
        experts: Sequence[PriorSource | None] = self._priors.get(key) or (None,)
        for expert in experts:
            if not (llm := expert.llm if expert else key):
                yield replace(cell, expert=expert)
                continue
            if expert and (unused := set(expert.entry) - {"source", "llm", "prompt", "only", "strategy"}):
                raise InputError(
                    f"{locate(expert.entry)}an expert is asked pair by pair, without {quote_names(sorted(unused))}."
                )
            yield self._worded(
                replace(cell, llm=llm, expert=expert),
                expert.entry if expert and "prompt" in expert.entry else cell.entry,
            )

    def _worded(self, cell: MethodCell, entry: Mapping[str, Any], other_prompts: Sequence[str] = ()) -> MethodCell:
        """With the templates of that entry's `prompt`."""
        if (prompt := entry.get("prompt")) is None or not (used := cell.llm_use.prompts):
            return cell
        with blame(entry, "prompt"):
            templates = read_templates(str(prompt), [*used, *other_prompts], self.spec.path)
        return replace(cell, templates=templates, columns={**cell.columns, "method.prompt": str(prompt)})

    def _with_llms(self, cell: MethodCell) -> Iterator[MethodCell]:
        """One for each LLM that its entry means, with the prior that it asks for if it was given none."""
        entry, asks = cell.entry, cell.llm_use.max_calls(2) > 0
        strategy, retrieval = None if cell.prior else cell.llm_use.own_prior, entry.get("retrieval") or None
        prompts = cell.llm_use.prompts
        if cell.prior and retrieval:
            raise InputError(f"{locate(entry, 'retrieval')}{RETRIEVAL_AND_PRIOR}")
        if not asks and not strategy:
            yield cell
            return
        if not self.chat_llms:
            raise InputError(
                f"{locate(entry)}{cell.name!r} needs an LLM: add one under `llms`, or with --llm. {NEEDS_LLM}"
            )
        for llm in llms_named(entry, restore_written_text(entry.get("llm")), self.chat_llms):
            prior = cell.prior
            if strategy:
                own = replace_items(
                    entry, {**strategy, "llm": llm, "retrieval": retrieval, "prompt": entry.get("prompt")}
                )
                if (label := json.dumps([own, prompts], default=str)) not in self._own_priors:
                    self._own_priors[label] = asked_prior(self.spec, self.chat_llms, own, prompts)
                prior = self._own_priors[label]
            of_prior = STRATEGY_PROMPTS[strategy.get("strategy", "bfs")] if strategy else ()
            yield self._worded(replace(cell, prior=prior, llm=llm if asks else ""), entry, of_prior)

    def trials(
        self, cells: Sequence[MethodCell], sources: Sequence[DataSource], seeds: Sequence[int], repeat: bool = False
    ) -> list[DiscoveryTrial]:
        """With `repeat`, a trial that no seed can change is listed under every seed, each time with the same key."""
        check_size(len(sources) * len(cells))
        configured = [(source, self._configurations(source, cells)) for source in sources]
        check_size(sum(len(seeds) if each.is_random else 1 for _, found in configured for each in found))
        trials, seen = [], Counter[str]()
        for source, configurations in configured:
            for position, seed in enumerate(seeds):
                data = source.for_seed(seed)
                for each in configurations:
                    if position and not each.is_random and not repeat:
                        continue
                    labels = replace(each.labels, seed=seed)
                    key = content_key(each.key, data.key, seed if each.is_random else None)
                    key = key if repeat else distinct_key(key, seen)
                    work = sys.intern(each.shared_work and f"{data.key} {each.shared_work}")
                    trials.append(
                        DiscoveryTrial(key=key, labels=labels, data=data, seed=seed, shared_work=work, **each.details)
                    )
        return trials

    def _configurations(self, source: DataSource, cells: Sequence[MethodCell]) -> list[_Configuration]:
        found: dict[str, _Configuration] = {}
        for cell in cells:
            if all(each.is_for(source) for each in (cell.prior, cell.expert) if each):
                each = self._configuration(source, cell)
                found.setdefault(content_key(cell.name, each.labels.prior, each.labels.parameters), each)
        return list(found.values())

    def _configuration(self, source: DataSource, cell: MethodCell) -> _Configuration:
        method = find_method(cell.name)
        prior_name, prior_columns, consultation = "", {}, None
        details: dict[str, Any] = {"method": cell.name, "folder": str(self.spec.folder), "metrics": self._metrics}
        if (pair := (id(cell.prior), id(source))) not in self._fitted:
            self._fitted[pair] = self._fit(cell, source), source
        details["prior"] = prior = self._fitted[pair][0]
        if cell.prior is not None and prior is not None:
            prior_name, prior_columns = cell.prior.name, cell.prior.parameters
            details["asking"] = self._asking(cell.prior, prior)
        with blame(cell.entry, about=f"{cell.name!r} on {source.name!r}: "):
            known = prior.fixed if prior else None
            expects_beliefs = bool(prior and not prior.is_only_constraints)
            run = prepare_run(
                cell.name, method, cell.parameters, source.method_sample, known, expects_beliefs, source.truth
            )
            if cell.llm and source.recipe.controls:
                raise InputError(
                    "It asks an LLM as it runs, and an LLM is never asked about control columns. "
                    "Remove `controls`, or give the LLM's answers as a prior."
                )
            if cell.llm:
                topic = source.topic().select_templates(cell.templates, cell.llm_use.prompts)
                consultation = Consultation(model=self.llms[cell.llm].to_model(), topic=topic)
                details |= {"llms": (cell.llm,), "consultation": consultation}
                has_other = bool(cell.prior and cell.prior.llm not in ("", cell.llm)) or "prior.run" in prior_columns
                prior_columns |= {"method.llm": cell.llm} if has_other else llm_columns(cell.llm, self.llms[cell.llm])
            if source.recipe.held_out and run.tags.resampling == "blocks":
                raise InputError("Holding out rows at random would break the time order that this method needs.")
        parameters = run.parameters
        # A method of the user's own may want its CPUs on one node, for threads.
        is_parallel, limits = cell.name in BUILTIN_METHODS and run.is_parallel, self.spec.settings.limits
        details["resources"] = resources.resources_of(cell.entry, method, limits, bool(cell.llm), is_parallel)
        values = parameters.model_dump(mode="json")
        method_columns = dotted("method", {**values, "oracle": method.oracle or None})
        columns = {**source.parameters, **method_columns, **prior_columns, **cell.columns}
        settings = {name: value for name, value in values.items() if value is not None}
        if cell.llm_use.expert:
            # It goes by what it is, and not by its name.
            details["expert"] = expert = cell.expert.fitted_to(source) if cell.expert and not cell.llm else None
            settings["ask"] = {**settings["ask"], "expert": expert and expert.key}
            of_expert = cell.expert.parameters if cell.expert and expert else {}
            columns |= {f"method.ask.{name.partition('.')[2]}": value for name, value in of_expert.items()}
        version: object = self._version(cell.name)
        if parts := {**run.tags.versions, **source.method_sample.design.versions}:
            version = [version, parts]
        key = content_key("discovery", KEY_FORMAT, cell.name, version, settings, prior and prior.key)
        key = content_key(key, consultation.model_dump(mode="json", exclude_none=True)) if consultation else key
        is_random = bool(source.is_random or parameters.is_random() or parameters.bootstrap or (prior and prior.expert))
        details["parameters"] = values
        labels = Labels(
            dataset=source.name,
            seed=0,
            method=cell.name,
            prior=prior_name,
            parameters=columns,
            contamination=self._contamination(source, cell),
            role=method.role,
            baseline=method.baseline,
            keeps_prior_from=run.tags.keeps_prior_from,
        )
        return _Configuration(key, labels, is_random, run.tags.shared_work, details)

    def _contamination(self, source: DataSource, cell: MethodCell) -> str:
        """The worst over all the models that it rests on."""
        if source.truth is None:
            return ""
        priors = [part for each in (cell.prior, cell.expert) if each for part in getattr(each, "parts", [each])]
        cutoffs = [self.llms[name].training_cutoff for name in (cell.llm, *(each.llm for each in priors)) if name]
        cutoffs += [BUNDLED_CUTOFF for each in priors if each.variant.is_bundled]
        cutoffs += [None for each in priors if "prior.run" in each.variant.columns]
        found = {
            assess_contamination(cutoff, source.reference.published if source.reference else None) for cutoff in cutoffs
        }
        return next((kind for kind in (POSSIBLE, UNKNOWN, NONE) if kind in found), "")

    @staticmethod
    def _fit(cell: MethodCell, source: DataSource) -> PriorRecipe | None:
        """Its prior for these data, with their tiers."""
        recipes = {f"the prior {cell.prior.name!r}": cell.prior.fitted_to(source)} if cell.prior else {}
        with blame(cell.entry, about=f"on {source.name!r}: "):
            recipes |= {TIERS_LABEL: PriorRecipe(fixed=source.tiers)} if source.tiers else {}
            if recipes and not source.has_fixed_columns:
                raise InputError(
                    "Each seed hides other nodes, so no prior fits all. Name them: `hidden: {value: [A, B]}`."
                )
            return joined(recipes) if recipes else None

    def _asking(self, source: PriorSource, prior: PriorRecipe) -> PriorTask | None:
        if (embedder := source.variant.embedder) and self.llms.setdefault(source.embedder, embedder) != embedder:
            raise InputError(
                f"{locate(source.entry, 'retrieval')}{embedder.model} is given other settings elsewhere. Use one."
            )
        if prior.asked is None:
            return None
        llms = tuple(filter(None, (source.llm, source.embedder)))
        return PriorTask(prior.asked_key, prior.asked, llms, self.llms[source.llm].max_concurrency)


def _label_of(entry: Mapping[str, Any]) -> dict[str, str]:
    if (label := entry.get("label")) is None:
        return {}
    if isinstance(label, Mapping | list | tuple) or not (text := str(restore_written_text(label)).strip()):
        raise InputError(f"{locate(entry, 'label')}`label` takes a name for the method, got {label!r}.")
    return {METHOD_LABEL_COLUMN: text}


def discovery_trials(planner: Planner) -> list[DiscoveryTrial]:
    settings = planner.spec.settings
    return planner.trials(planner.cells(settings.methods), planner.sources, settings.seeds)

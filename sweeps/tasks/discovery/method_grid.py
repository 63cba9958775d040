"""This module expands the `methods` of a spec, and crosses each with its priors, experts and LLMs."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, product
from typing import Any

from causal_tasks.discovery.expert_settings import USER_EXPERT
from causal_tasks.discovery.llm_options import RETRIEVAL_WITH_PRIOR_MESSAGE, describe_missing_llm
from causal_tasks.discovery.method import Method, MethodParameters
from causal_tasks.discovery.preparation import check_has_prior, check_takes_beliefs
from causal_tasks.discovery.tags import LlmUse
from causal_tasks.errors import InputError, quote_names, suggest_name
from causal_tasks.io.yaml_files import locate, replace_items, restore_written_text
from causal_tasks.llm.prompts.templates import STRATEGY_PROMPTS, read_templates
from causal_tasks.llm.settings import Llm
from causal_tasks.methods.command.parameters import CommandParameters
from causal_tasks.methods.registry import find_method
from causal_tasks.parameters import Parameters, Texts, validate
from causal_tasks.plug_ins.command_line import LIST_KEYS, is_program_entry
from causal_tasks.records import METHOD_LABEL_COLUMN, SWAPPED_NAMES_COLUMN
from sweeps.spec.checks import locate_errors, require_key, require_mapping
from sweeps.spec.data.source import DataSource, check_only
from sweeps.spec.document import Spec
from sweeps.spec.grid import MAX_TRIALS, expand, expand_section, is_literal
from sweeps.spec.llms import select_llm_names
from sweeps.spec.priors import PriorSource, combine_prior_sources, read_method_prior, read_prior_sources
from sweeps.tasks.discovery.programs import attach_program
from sweeps.tasks.discovery.resources import RESOURCES_KEY, takes_resources

# A prior that stands for an LLM expert may have only these keys.
_LLM_EXPERT_KEYS = {"source", "llm", "prompt", "only", "strategy"}


class _DataSelection(Parameters):
    """A `_DataSelection` holds the names of the data sets that a method meets."""

    only: Texts


@dataclass(frozen=True)
class MethodCell:
    """A `MethodCell` is one method with one choice of parameters, prior, expert and LLM, before it meets any data.

    Attributes:
        name: The method's name.
        parameters: The method's checked parameters.
        prior: The prior that the method is given.
        entry: The cell as the spec writes it.
        columns: Result columns besides those of the parameters, such as the method's label.
        llm: The name of the LLM that the method asks as it runs, if any.
        expert: The prior that answers the method's questions, or that stands for the LLM that does.
        templates: The templates that replace the method's default prompts.
        only: The names of the data sets that the method meets, or None if it meets all.
    """

    name: str
    parameters: MethodParameters
    prior: PriorSource | None
    entry: Mapping[str, Any]
    columns: Mapping[str, Any] = field(default_factory=dict)
    llm: str = ""
    expert: PriorSource | None = None
    templates: Mapping[str, str] = field(default_factory=dict)
    only: tuple[str, ...] | None = None

    @property
    def llm_use(self) -> LlmUse:
        """This says what the method asks of an LLM or an expert under these parameters."""
        return find_method(self.name).get_llm_use(self.parameters)

    @cached_property
    def settings_key(self) -> str:
        """This text is equal for cells that have the same method and parameters, whatever their priors and LLMs."""
        return f"{self.name} {self.parameters.model_dump_json(exclude_unset=True)}"

    def is_for(self, source: DataSource) -> bool:
        """Return whether the method, and its prior and expert if it has any, are to be used on that data set."""
        if not source.is_selected_by(self.only):
            return False
        return all(prior.is_for(source) for prior in (self.prior, self.expert) if prior)


class MethodGrid:
    """A `MethodGrid` turns entries of `methods` into cells.

    Cells with the same prior share one `PriorSource`, so that its recipe is made only once for each data set.

    Args:
        spec: The spec whose priors the entries refer to.
        sources: All the data sets that the methods may meet.
        llms: The spec's LLMs, by name.
    """

    def __init__(self, spec: Spec, sources: Sequence[DataSource], llms: Mapping[str, Llm]) -> None:
        self._spec = spec
        self._sources = sources
        self._llms = llms
        self._priors = read_prior_sources(spec, sources, llms)
        self._method_priors: dict[str, PriorSource] = {}
        self._combined_priors: dict[tuple[str, ...], list[PriorSource | None]] = {}

    def iterate_entries(self) -> Iterator[Mapping[str, Any]]:
        """Yield each combination of the lists in the spec's `methods`, having checked that its method exists."""
        for cell in expand_section(protect_only(self._spec.settings.methods)):
            entry = require_mapping(cell, "methods", "{method: pc}", self._spec.document)
            require_key(entry, ["method"], "each of `methods` needs the key `method`.")
            name = str(entry["method"])
            with locate_errors(entry, "method"):
                method = find_method(name, self._spec.find_plug_in_folder(name))
            if "only" in entry and "only" not in _list_planning_keys(method):
                # The method has a parameter of that name, whose list is an axis like any other.
                yield from (replace_items(entry, {**entry, "only": value}) for value in expand(entry["only"]))
            else:
                yield entry

    def list_cells(self) -> list[MethodCell]:
        """Return the cells of all the spec's methods. The list ends as soon as it is too long for a sweep."""
        cells = (cell for entry in self.iterate_entries() for cell in self.expand_entry(entry))
        return list(islice(cells, MAX_TRIALS + 1))

    def expand_entry(self, entry: Mapping[str, Any], columns: Mapping[str, Any] | None = None) -> list[MethodCell]:
        """Return a cell for each combination of the priors, experts and LLMs that an entry refers to.

        Args:
            entry: An entry of `methods` whose own lists have been expanded.
            columns: Result columns to add to each cell.
        """
        name = str(entry["method"])
        method = find_method(name)
        planning_keys = _list_planning_keys(method)
        columns = dict(columns or {})
        if "label" in planning_keys:
            columns |= _make_label_column(entry)
        parameter_keys = {key: value for key, value in entry.items() if key not in planning_keys}
        parameters = validate(method.parameters, replace_items(entry, parameter_keys), f"method {name!r}")
        if isinstance(parameters, CommandParameters):
            with locate_errors(entry):
                parameters = attach_program(parameters, self._spec)
            columns.setdefault(METHOD_LABEL_COLUMN, parameters.label)

        only = self._read_only(entry) if "only" in planning_keys else None
        prior_names = _read_prior_names(entry)
        with locate_errors(entry, "prior"):
            self._check_priors(name, method, prior_names, only)
        priors = self._combine_priors(prior_names)
        cells = [MethodCell(name, parameters, prior, entry, columns, only=only) for prior in priors]
        if method.get_llm_use(parameters).expert:
            return [variant for cell in cells for variant in self._expand_experts(cell)]
        if method.waits:
            return [variant for cell in cells for variant in self._expand_llms(cell)]
        return cells

    def _read_only(self, entry: Mapping[str, Any]) -> tuple[str, ...] | None:
        """Return the names in an entry's `only`, having checked that each is one of the data sets."""
        names = entry.get("only")
        if names is None:
            return None
        selection = replace_items(entry, {"only": names["value"] if is_literal(names) else names})
        only = validate(_DataSelection, selection, f"method {entry['method']!r}").only
        if not only:
            raise InputError(f"{locate(entry, 'only')}an empty list gives no trials. Name a data set, or remove it.")
        check_only(entry, only, self._sources)
        return only

    def _check_priors(self, name: str, method: Method, prior_names: Sequence[str], only: Sequence[str] | None) -> None:
        if prior_names and "constraints" not in method.handles:
            check_takes_beliefs(name, method)
        for prior_name in prior_names:
            if prior_name not in self._priors:
                raise InputError(f"`priors` has no {prior_name!r}. {suggest_name(prior_name, self._priors)}")
        has_prior = bool(prior_names) or all(source.tiers for source in self._sources if source.is_selected_by(only))
        check_has_prior(name, method, has_prior)

    def _combine_priors(self, names: tuple[str, ...]) -> list[PriorSource | None]:
        """Return each way to take one cell from each of these priors. No names give the single choice None."""
        if names not in self._combined_priors:
            grids = [self._priors[name] for name in names]
            self._combined_priors[names] = [combine_prior_sources(parts) for parts in product(*grids)]
        return self._combined_priors[names]

    def _expand_experts(self, cell: MethodCell) -> Iterator[MethodCell]:
        """Yield a cell for each cell of the expert's grid. A prior that asks an LLM stands for that LLM."""
        name = str(cell.llm_use.expert)
        with locate_errors(cell.entry, "ask"):
            self._check_expert_name(name)
        if not self._priors.get(name):
            yield self._add_templates(replace(cell, llm=name), cell.entry)
            return
        for expert in self._priors[name]:
            asks_as_ensemble = expert.parts and any(origin.llm for origin in expert.list_origins())
            if asks_as_ensemble or expert.parameters.get(SWAPPED_NAMES_COLUMN):
                raise InputError(
                    f"{locate(cell.entry, 'ask')}an expert can be neither an ensemble of LLMs nor a prior with "
                    f"`swap_names`. Give {name!r} as the method's `prior`, or name another expert."
                )
            if not expert.llm:
                yield replace(cell, expert=expert)
                continue
            if unused_keys := set(expert.entry) - _LLM_EXPERT_KEYS:
                names = quote_names(sorted(unused_keys))
                raise InputError(f"{locate(expert.entry)}an expert is asked pair by pair, without {names}.")
            prompt_entry = expert.entry if "prompt" in expert.entry else cell.entry
            yield self._add_templates(replace(cell, llm=expert.llm, expert=expert), prompt_entry)

    def _check_expert_name(self, name: str) -> None:
        if name in self._priors and name in self._llms:
            raise InputError(f"The expert {name!r} is both a prior and an LLM. Rename one.")
        valid_names = [*self._priors, *self._llms]
        if name in valid_names:
            return
        if name == USER_EXPERT:
            raise InputError(
                "A sweep's workers have no terminal. Answer with `discover --method calibrated --ask expert=me`, "
                "and give the file of answers as a prior."
            )
        raise InputError(f"`priors` and `llms` have no {name!r}. {suggest_name(name, valid_names)}")

    def _expand_llms(self, cell: MethodCell) -> Iterator[MethodCell]:
        """Yield a cell for each LLM that the entry is for, with the prior that the method asks for if it has none."""
        entry = cell.entry
        llm_use = cell.llm_use
        # A method that calls an LLM at all does so even for the smallest table.
        asks_while_running = llm_use.max_calls(2) > 0
        strategy = None if cell.prior else llm_use.own_prior
        if cell.prior and entry.get("retrieval"):
            raise InputError(f"{locate(entry, 'retrieval')}{RETRIEVAL_WITH_PRIOR_MESSAGE}")
        if not asks_while_running and not strategy:
            yield cell
            return
        if not self._llms:
            message = describe_missing_llm(cell.name, llm_use, "add one under `llms`, or with --llm")
            raise InputError(f"{locate(entry)}{message}")
        for llm in select_llm_names(entry, restore_written_text(entry.get("llm")), self._llms):
            prior = cell.prior
            prior_prompts: Sequence[str] = ()
            if strategy:
                prior = self._read_method_prior(cell, strategy, llm)
                prior_prompts = STRATEGY_PROMPTS[strategy.get("strategy", "bfs")]
            variant = replace(cell, prior=prior, llm=llm if asks_while_running else "")
            yield self._add_templates(variant, entry, prior_prompts)

    def _read_method_prior(self, cell: MethodCell, strategy: Mapping[str, Any], llm: str) -> PriorSource:
        """Return the prior that a method asks that LLM for. Cells that ask in the same way share it."""
        retrieval = cell.entry.get("retrieval") or None
        keys = {**strategy, "llm": llm, "retrieval": retrieval, "prompt": cell.entry.get("prompt")}
        prior_entry = replace_items(cell.entry, keys)
        prompts = cell.llm_use.prompts
        cache_key = json.dumps([prior_entry, prompts], default=str)
        if cache_key not in self._method_priors:
            self._method_priors[cache_key] = read_method_prior(self._spec, self._llms, prior_entry, prompts)
        return self._method_priors[cache_key]

    def _add_templates(
        self, cell: MethodCell, entry: Mapping[str, Any], other_prompts: Sequence[str] = ()
    ) -> MethodCell:
        """Return the cell with the templates in that entry's `prompt`. The file may also hold `other_prompts`."""
        prompt = entry.get("prompt")
        if prompt is None or not cell.llm_use.prompts:
            return cell
        with locate_errors(entry, "prompt"):
            templates = read_templates(str(prompt), [*cell.llm_use.prompts, *other_prompts], self._spec.resolve_path)
        return replace(cell, templates=templates, columns={**cell.columns, "method.prompt": str(prompt)})


def protect_only(entries: Sequence[Any]) -> list[Any]:
    """Return entries of `methods` whose `only`, and a program's lists, pass through the grid, as they are no axes."""
    protected: list[Any] = []
    for entry in entries:
        if isinstance(entry, list | tuple):
            protected.append(protect_only(entry))
        elif isinstance(entry, Mapping):
            keys = [key for key in LIST_KEYS if not is_literal(entry.get(key))] if is_program_entry(entry) else []
            literals = {key: {"value": entry[key]} for key in ("only", *keys) if key in entry}
            protected.append(replace_items(entry, {**entry, **literals}))
        else:
            protected.append(entry)
    return protected


def _list_planning_keys(method: Method) -> list[str]:
    """Return the keys of a method's entry that planning reads, and that are not parameters of the method."""
    keys = ["method", "prior"]
    if method.waits:
        keys += ["llm", "retrieval"]
    if method.takes_prompt:
        keys.append("prompt")
    if takes_resources(method):
        keys.append(RESOURCES_KEY)
    keys += [key for key in ("label", "only") if key not in method.parameters.model_fields]
    return keys


def _read_prior_names(entry: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the distinct priors that an entry takes together."""
    value = entry.get("prior")
    names = value if isinstance(value, list | tuple) else [value]
    return tuple(dict.fromkeys(str(restore_written_text(name)) for name in names if name is not None))


def _make_label_column(entry: Mapping[str, Any]) -> dict[str, str]:
    label = entry.get("label")
    if label is None:
        return {}
    text = str(restore_written_text(label)).strip()
    if isinstance(label, Mapping | list | tuple) or not text:
        raise InputError(f"{locate(entry, 'label')}`label` takes a name for the method, got {label!r}.")
    return {METHOD_LABEL_COLUMN: text}

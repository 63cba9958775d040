"""This module crosses the `fits` of a spec with its data sets and seeds."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, NamedTuple

from causal_tasks.data.simulation.builtin_scms import SCMS
from causal_tasks.dscm.family import DSCM_VERSION
from causal_tasks.dscm.fitting import check_fit, check_plain_design, check_splits
from causal_tasks.dscm.interventions import check_interventions
from causal_tasks.dscm.settings import TRAINING_SETTING_NAMES, Training
from causal_tasks.dscm.structure.description import Description
from causal_tasks.dscm.structure.description_files import read_description
from causal_tasks.dscm.verdict.results import VERDICT_VERSION
from causal_tasks.errors import InputError, suggest_name
from causal_tasks.graphs.builtin_graphs import list_builtin_graphs
from causal_tasks.io.yaml_files import locate, replace_items
from causal_tasks.names import derive_name_from_path
from causal_tasks.parameters import Parameters, Text, Texts, validate
from causal_tasks.records import Labels
from cluster.resources import Resources
from sweeps.spec.checks import locate_errors, require_mapping
from sweeps.spec.data.source import DataSource, check_only
from sweeps.spec.document import Spec
from sweeps.spec.grid import check_size, count_section_cells, expand_section, is_literal
from sweeps.spec.labels import NamedItem, disambiguate, flatten_columns, make_distinct_key
from sweeps.spec.recipes import KEY_FORMAT, compute_content_key
from sweeps.tasks.discovery.planner import Planner
from sweeps.tasks.fit.trial import COUNTERFACTUALS_VERSION, FitTrial
from sweeps.tasks.omissions import Omissions, Refusal

_METHOD_NAME = "dscm"
# As a value of `graph`, this stands for each data set's true graph.
_TRUTH = "truth"
# The lists under these keys describe one graph, and are not axes of the grid.
_LITERAL_KEYS = ("edges", "nodes")


class FitEntry(Parameters):
    """A `FitEntry` holds the keys of one of `fits`, other than the settings of training."""

    graph: Text | None = None
    edges: list[Any] | None = None
    nodes: Any = None
    name: Text | None = None
    undirected: Literal["chain", "orient"] | None = None
    do: Texts = ()
    extrapolate: bool = False
    only: Texts | None = None
    verdict: bool = True


class _Configuration(NamedTuple):
    """A `_Configuration` is a fit on a data source. It holds the result columns and the parameters of its trials."""

    columns: dict[str, Any]
    parameters: dict[str, Any]


class _FitCell:
    """A `_FitCell` is one cell of `fits`, checked and with its graph read, before it meets any data.

    Attributes:
        entry: The cell as the spec writes it.
        settings: The checked keys, other than the settings of training.
        name: The name that the results give to the graph.
        origin: A result column that says where the graph comes from.
    """

    def __init__(self, spec: Spec, entry: Mapping[str, Any]) -> None:
        _check_keys(entry)
        training_keys = {key: value for key, value in entry.items() if key in TRAINING_SETTING_NAMES}
        other_keys = {key: value for key, value in entry.items() if key not in TRAINING_SETTING_NAMES}
        self.entry = entry
        self.settings = validate(FitEntry, replace_items(entry, other_keys), "a fit")
        self._training = Training(**training_keys)

        structure_key = _find_structure_key(entry)
        graph = self.settings.graph
        default_name = graph or structure_key
        structure: Any = {"nodes": entry["nodes"]} if structure_key == "nodes" else self.settings.edges
        if graph and graph != _TRUTH:
            is_builtin = graph in list_builtin_graphs() or graph in SCMS
            structure = graph if is_builtin else spec.resolve_path(graph)
            default_name = derive_name_from_path(Path(structure))
        self.name = self.settings.name or default_name
        if graph:
            self.origin = {"fit.path": graph}
        else:
            self.origin = {f"fit.{structure_key}": json.dumps(entry[structure_key], default=str)}

        # A cell that fits each data set's true graph has no description of its own.
        self._description: Description | None = None
        self._lists_all_nodes = False
        if structure is not None:
            with locate_errors(entry, structure_key):
                self._description, self._lists_all_nodes = read_description(structure, self.settings.undirected)

    def configure(self, source: DataSource) -> _Configuration:
        """Check the fit against a data source, and return its configuration. The columns lack the graph's name."""
        sample = source.sample
        interventions = self.settings.do
        with locate_errors(self.entry, about=f"the fit {self.name!r} on {source.name!r}: "):
            self._check_suits(source)
            description = self._match_description(source).apply_table_types(source.variables.types)
            check_fit(sample, description, self._training, source.rows)
            if source.table is not None:
                check_splits(sample, description, self._training)
            check_interventions(interventions, sample, description)

        training = asdict(self._training)
        has_images = not set(sample.images).isdisjoint(description.names)
        shown_training = training if has_images else self._training.select_relevant(to_image=False)
        fit_columns = flatten_columns("fit", {**shown_training, "do": "; ".join(interventions) or None})

        # A random graph differs under each seed, so each trial finds its own nodes.
        is_random_truth = source.recipe.random and self._description is None
        nodes = None if is_random_truth else [asdict(node) for node in description.nodes]
        parameters: dict[str, Any] = {"nodes": nodes, "training": training, "do": list(interventions)}
        versions = {}
        if interventions:
            versions["counterfactuals"] = COUNTERFACTUALS_VERSION
        if self.settings.verdict:
            versions["verdict"] = VERDICT_VERSION
        # These parameters are present only where they have a value, so that other trials keep their keys.
        if description.guessed:
            parameters["guessed"] = description.guessed
        if interventions and self.settings.extrapolate:
            parameters["extrapolate"] = True
            fit_columns["fit.extrapolate"] = True
        if versions:
            parameters["versions"] = versions
        return _Configuration({**source.parameters, **fit_columns}, parameters)

    def describe_refusal(self, source: DataSource, message: str) -> Refusal:
        """Return the columns of the fit on a source that `configure` refused with this message, and any mismatch."""
        mismatch = None
        try:
            self._check_suits(source)
        except InputError as error:
            mismatch = str(error)
        settings = {"graph": self.name, **asdict(self._training), "do": "; ".join(self.settings.do) or None}
        columns = {"dataset": source.name, "method": _METHOD_NAME, "prior": "", **source.parameters}
        return Refusal(columns | flatten_columns("fit", settings), self, message, mismatch)

    def _check_suits(self, source: DataSource) -> None:
        """Raise `InputError` for data that the fit cannot take, however its graph is written."""
        if self._description is None and source.truth is None:
            raise InputError("`graph: truth` needs a data set with a true graph.")
        check_plain_design(source.sample)

    def _match_description(self, source: DataSource) -> Description:
        """Return the model's structure over the columns of a data source."""
        if self._description is None:
            assert source.truth is not None
            return Description.from_graph(source.truth, self.settings.undirected)
        description = self._description.for_columns(source.sample.variables)
        if self._lists_all_nodes:
            return description
        return description.add_missing_nodes(source.sample.variables)


def plan_fit_trials(planner: Planner) -> list[FitTrial]:
    """Return the trials of all the spec's fits, on all its data sets and under all its seeds."""
    spec = planner.spec
    seeds = spec.settings.seeds
    cells = _read_cells(spec, planner.sources)
    resources = Resources(cpus=0, seconds=spec.settings.limits.trial_seconds)
    trials = []
    key_counts = Counter[str]()
    for source in planner.sources:
        configurations = _list_configurations(source, cells, planner.omissions)
        # Trials go seed by seed, so that the graphs that share families ask for them together.
        for seed in seeds:
            data = source.make_recipe(seed)
            for columns, parameters in configurations:
                key = compute_content_key(FitTrial.kind, DSCM_VERSION, KEY_FORMAT, parameters, data.key, seed)
                trial = FitTrial(
                    key=make_distinct_key(key, key_counts),
                    labels=Labels(dataset=source.name, seed=seed, method=_METHOD_NAME, prior="", parameters=columns),
                    data=data,
                    method=_METHOD_NAME,
                    parameters=parameters,
                    seed=seed,
                    resources=resources,
                    has_pictures=seed == seeds[0],
                )
                trials.append(trial)
    return trials


def _read_cells(spec: Spec, sources: Sequence[DataSource]) -> list[_FitCell]:
    entries = [_mark_literal_lists(entry) for entry in spec.settings.fits]
    check_size(count_section_cells(entries) * len(sources) * len(spec.settings.seeds))
    cells = []
    for entry in expand_section(entries):
        cells.append(_FitCell(spec, require_mapping(entry, "fits", "{graph: truth}", spec.document)))
    for cell in cells:
        check_only(cell.entry, cell.settings.only, sources)
    return cells


def _mark_literal_lists(entry: Any) -> Any:
    """Write `edges` and `nodes` as `{value: ...}`, so that the grid does not expand them."""
    if isinstance(entry, list | tuple):
        return [_mark_literal_lists(member) for member in entry]
    if not isinstance(entry, Mapping):
        return entry
    literals = {key: {"value": entry[key]} for key in _LITERAL_KEYS if key in entry and not is_literal(entry[key])}
    return replace_items(entry, {**entry, **literals})


def _check_keys(entry: Mapping[str, Any]) -> None:
    """Refuse an unknown key or a bad setting of training. Each is checked alone, so that the error has its line."""
    valid_keys = [*FitEntry.model_fields, *TRAINING_SETTING_NAMES]
    for key, value in entry.items():
        if key not in valid_keys:
            raise InputError(f"{locate(entry, key)}unknown key {key!r} in a fit. {suggest_name(key, valid_keys)}")
        if key in TRAINING_SETTING_NAMES:
            with locate_errors(entry, key):
                Training(**{key: value})


def _find_structure_key(entry: Mapping[str, Any]) -> str:
    keys = [key for key in ("graph", *_LITERAL_KEYS) if entry.get(key) is not None]
    if len(keys) != 1:
        raise InputError(f"{locate(entry)}a fit needs exactly one of `graph`, `edges` and `nodes`.")
    return keys[0]


def _list_configurations(
    source: DataSource, all_cells: Sequence[_FitCell], omissions: Omissions
) -> list[_Configuration]:
    """Return each distinct fit on a source once. Different graphs of one name are numbered, so that none are pooled."""
    cells = []
    configurations = []
    for cell in all_cells:
        if not source.is_selected_by(cell.settings.only):
            continue
        try:
            configurations.append(cell.configure(source))
        except InputError as error:
            omissions.record_refusal(cell.describe_refusal(source, str(error)))
        else:
            omissions.record_planned(cell)
            cells.append(cell)
    graphs = []
    for cell, configuration in zip(cells, configurations, strict=True):
        graphs.append(NamedItem(cell.name, compute_content_key(configuration.parameters["nodes"]), cell.origin))

    distinct = {}
    for cell, configuration, (suffix, origin) in zip(cells, configurations, disambiguate(graphs), strict=True):
        columns = {"fit.graph": cell.name + suffix, **origin, **configuration.columns}
        distinct[compute_content_key(columns)] = _Configuration(columns, configuration.parameters)
    return list(distinct.values())

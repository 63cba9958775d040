"""One fit of a graph, and the `fits` of a spec. It only waits for its families, which others train."""

import json
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.simulation.builtin_scms import SCMS, find_scm
from causal_tasks.dscm.family import DSCM_VERSION
from causal_tasks.dscm.fitting import Fit, Fitter, check_fit, check_plain_design
from causal_tasks.dscm.interventions import (
    check_interventions,
    encode_interventions,
    parse_interventions,
    split_assignment,
)
from causal_tasks.dscm.settings import TRAINING_SETTING_NAMES, Training
from causal_tasks.dscm.storage.serialisation import MODEL_FILE, serialise_model
from causal_tasks.dscm.structure.description import Description, Node
from causal_tasks.dscm.structure.description_files import read_description
from causal_tasks.dscm.structure.variables import list_node_versions
from causal_tasks.errors import InputError, suggest_name
from causal_tasks.evaluation.metrics import Scores, score
from causal_tasks.graphs.builtin_graphs import list_builtin_graphs
from causal_tasks.io.cells import format_frame_csv
from causal_tasks.io.yaml_files import locate, replace_items
from causal_tasks.libraries import find_version, list_loaded_versions
from causal_tasks.names import derive_name_from_path
from causal_tasks.parameters import Parameters, Text, Texts, validate
from causal_tasks.records import Labels, Outcome
from cluster.resources import Resources
from cluster.task import Services
from sweeps.spec.data.source import DataSource, check_only
from sweeps.spec.document import Spec, blame, dotted, entry_mapping
from sweeps.spec.grid import check_size, expand_section, is_literal, section_size
from sweeps.spec.labels import Named, distinct_key, told_apart
from sweeps.spec.recipes import KEY_FORMAT, content_key
from sweeps.tasks.data import TrialData
from sweeps.tasks.discovery_plan import Planner
from sweeps.tasks.trial import Trial

METHOD = "dscm"
# Raise this when a fit with `do` reports other figures.
_COUNTERFACTUALS_VERSION = 2
_TRUTH = "truth"
# A graph's own lists are no axes.
_LITERAL_KEYS = ("edges", "nodes")
_MOST_SAMPLED = 2000
# Fits share a process, and Matplotlib's fonts serve one thread at a time.
_drawing = threading.Lock()


class FitEntry(Parameters):
    graph: Text | None = None
    edges: list[Any] | None = None
    nodes: Any = None
    name: Text | None = None
    undirected: Literal["chain", "orient"] | None = None
    do: Texts = ()
    only: Texts | None = None


@dataclass(slots=True, eq=False, kw_only=True)
class FitTrial(Trial):
    """Only the first seed's `is_drawn`, since pictures can take longer than the fit."""

    kind = "fit"
    is_drawn: bool = False

    def outcome(self, services: Services) -> Outcome:
        data: TrialData = services.get_value(self.needs[0])
        # The first fit in a process would otherwise be charged the seconds that torch takes to load.
        with services.untimed():
            import_module("causal_tasks.dscm.model")
        started, nodes = time.time(), self.parameters["nodes"]
        if nodes is None and data.truth is not None:
            description = Description.from_graph(data.truth)
        else:
            description = Description(tuple(Node(**node) for node in nodes), tuple(self.parameters.get("guessed", ())))
        fitter = Fitter(data.dataset, Training(**self.parameters["training"]), self.seed, services.train)
        fit, graph = fitter.fit(description), description.graph()
        is_scorable = data.truth is not None and data.truth.nodes == graph.nodes
        scores = score(graph, data.truth) if data.truth and is_scorable else Scores({}, {})
        metrics = fit.likelihoods() | scores.values | fitter.metrics()
        metrics |= {"rows": data.dataset.rows, "seconds": time.time() - started}
        files, notes = {MODEL_FILE: serialise_model(fit)}, list[str]()
        changed = None
        if self.parameters["do"]:
            figures, files["effects.csv"], changed = _counterfactuals(fit, data.dataset, self)
            metrics |= figures
            set_nodes = [split_assignment(text, description.names)[0] for text in self.parameters["do"]]
            notes += filter(None, [description.describe_guessed_directions(set_nodes)])
        if self.is_drawn:
            with services.untimed():
                files |= _pictures(fit, data.dataset, changed, self)
        versions = list_loaded_versions() | {"torch": find_version("torch")}
        finished = time.time()
        return Outcome(
            "ok",
            started,
            finished,
            metrics,
            scores.undefined,
            graph,
            steps=fit.list_epoch_losses(),
            software=versions,
            files=files,
            notes=notes,
        )


def _counterfactuals(fit: Fit, dataset: Dataset, trial: Trial) -> tuple[dict[str, float], bytes, pd.DataFrame]:
    from causal_tasks.dscm.model import Model
    from causal_tasks.evaluation.counterfactual_effects import tabulate_effects

    frame, variables = dataset.to_frame(), [fitted.child for fitted in fit.mechanisms.values()]
    do = parse_interventions(trial.parameters["do"], frame, fit.description.names)
    changed = Model(fit).counterfactual(frame, do, trial.seed)
    table = tabulate_effects(frame, changed, variables)
    metrics = {
        f"effect.{node}{measure.replace('share of ', '.') if measure.startswith('share') else ''}": float(effect)
        for node, measure, effect in zip(table.node, table.measure, table.effect, strict=True)
    }
    if (scm := trial.data.scm) and trial.data.held_out is None:
        true = (
            find_scm(scm.name)
            .sample(scm.rows, trial.seed, encode_interventions(do, dataset, fit.description))
            .to_frame()
        )
        for name in (variable.name for variable in variables if not variable.levels and variable.name not in do):
            errors = np.stack(changed[name].to_list()) - np.stack(true[name].to_list())
            metrics[f"counterfactual_error.{name}"] = float(np.sqrt(np.mean(errors**2)))
    return metrics, format_frame_csv(table).encode(), changed


def _pictures(fit: Fit, dataset: Dataset, changed: pd.DataFrame | None, trial: Trial) -> dict[str, bytes]:
    from causal_tasks.dscm.model import Model
    from dashboards.plots.model_plots import plot_side_by_side

    frame, variables = dataset.to_frame(), [fitted.child for fitted in fit.mechanisms.values()]
    frames = {"data": frame, "samples": Model(fit).sample(min(dataset.rows, _MOST_SAMPLED), seed=trial.seed)}
    with _drawing:
        pictures = plot_side_by_side("samples", variables, frames, "The model's samples beside the data")
        if changed is not None:
            frames, title = {"observed": frame, "counterfactual": changed}, f"do({', '.join(trial.parameters['do'])})"
            pictures |= plot_side_by_side("counterfactuals", variables, frames, title)
    return pictures


def fit_trials(planner: Planner) -> list[Trial]:
    spec, sources = planner.spec, planner.sources
    entries, seeds = [_with_literals(entry) for entry in spec.settings.fits], spec.settings.seeds
    check_size(section_size(entries) * len(sources) * len(seeds))
    cells = [_Cell(spec, entry_mapping(e, "fits", "{graph: truth}", spec.document)) for e in expand_section(entries)]
    for cell in cells:
        check_only(cell.entry, cell.only, sources)
    trials, seen = list[Trial](), Counter[str]()
    waits = Resources(cpus=0, seconds=spec.settings.limits.trial_seconds)
    for source in sources:
        tasks = _tasks([cell for cell in cells if cell.is_for(source)], source)
        # Seed by seed, so that the graphs that share families ask for them together.
        for seed, data in ((seed, source.for_seed(seed)) for seed in seeds):
            for columns, parameters in tasks:
                labels = Labels(source.name, seed, METHOD, "", columns)
                key = content_key(FitTrial.kind, DSCM_VERSION, KEY_FORMAT, parameters, data.key, seed)
                given: Any = {"method": METHOD, "parameters": parameters, "resources": waits}
                given["is_drawn"] = seed == seeds[0]
                trials.append(FitTrial(key=distinct_key(key, seen), labels=labels, data=data, seed=seed, **given))
    return trials


def _with_literals(entry: Any) -> Any:
    if not isinstance(entry, Mapping):
        return entry
    plain = [key for key in _LITERAL_KEYS if key in entry and not is_literal(entry[key])]
    return replace_items(entry, {**entry, **{key: {"value": entry[key]} for key in plain}})


class _Cell:
    def __init__(self, spec: Spec, entry: Mapping[str, Any]) -> None:
        for key in entry:
            if key not in (valid := [*FitEntry.model_fields, *TRAINING_SETTING_NAMES]):
                raise InputError(f"{locate(entry, key)}unknown key {key!r} in a fit. {suggest_name(key, valid)}")
            if key in TRAINING_SETTING_NAMES:
                with blame(entry, key):
                    Training(**{key: entry[key]})
        own = replace_items(entry, {key: value for key, value in entry.items() if key not in TRAINING_SETTING_NAMES})
        self.entry, self._own = entry, validate(FitEntry, own, "a fit")
        self.only, self._training = (
            self._own.only,
            Training(**{key: entry[key] for key in entry if key in TRAINING_SETTING_NAMES}),
        )
        given = [key for key in ("graph", *_LITERAL_KEYS) if entry.get(key) is not None]
        if len(given) != 1:
            raise InputError(f"{locate(entry)}a fit needs exactly one of `graph`, `edges` and `nodes`.")
        graph, self.name = self._own.graph, self._own.name or self._own.graph or given[0]
        structure: Any = {"nodes": entry["nodes"]} if given == ["nodes"] else self._own.edges
        if graph and graph != _TRUTH:
            structure = graph if graph in (*list_builtin_graphs(), *SCMS) else spec.path(graph)
            self.name = self._own.name or derive_name_from_path(Path(structure))
        self.origin = {f"fit.{'path' if graph else given[0]}": graph or json.dumps(entry[given[0]], default=str)}
        with blame(entry, given[0]):
            self._described = None if structure is None else read_description(structure, self._own.undirected)

    def is_for(self, source: DataSource) -> bool:
        return self.only is None or not source.names.isdisjoint(self.only)

    def task(self, source: DataSource) -> tuple[dict[str, Any], dict[str, Any]]:
        """Its result columns but for its name, and its trial's parameters."""
        sample, own = source.sample, self._own
        with blame(self.entry, about=f"the fit {self.name!r} on {source.name!r}: "):
            if self._described:
                description = self._described[0].for_columns(sample.variables)
                description = description if self._described[1] else description.add_missing_nodes(sample.variables)
            elif source.truth is None:
                raise InputError("`graph: truth` needs a data set with a true graph.")
            else:
                description = Description.from_graph(source.truth, own.undirected)
            description = description.apply_table_types(source.variables.types)
            check_plain_design(sample)
            check_fit(sample, description, self._training, source.rows)
            check_interventions(own.do, sample, description)
        # A random graph is another under each seed.
        nodes = None if source.recipe.random and not self._described else [asdict(node) for node in description.nodes]
        training = asdict(self._training)
        has_images = not set(sample.images).isdisjoint(description.names)
        shown = training if has_images else self._training.select_relevant(to_image=False)
        columns = dict(source.parameters) | dotted("fit", {**shown, "do": "; ".join(own.do) or None})
        # Only where they have a value, so that other trials keep their keys.
        versions = list_node_versions(sample)
        if own.do:
            versions["counterfactuals"] = _COUNTERFACTUALS_VERSION
        added = {name: value for name, value in (("guessed", description.guessed), ("versions", versions)) if value}
        return columns, {"nodes": nodes, "training": training, "do": list(own.do), **added}


def _tasks(cells: Sequence[_Cell], source: DataSource) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """Each distinct one once. Different graphs of one name are numbered, so that none are pooled."""
    tasks, found = {}, [cell.task(source) for cell in cells]
    named = [
        Named(cell.name, content_key(task[1]["nodes"]), cell.origin) for cell, task in zip(cells, found, strict=True)
    ]
    for cell, (columns, parameters), (suffix, origin) in zip(cells, found, told_apart(named), strict=True):
        columns = {"fit.graph": cell.name + suffix} | origin | columns
        tasks[content_key(columns)] = columns, parameters
    return list(tasks.values())

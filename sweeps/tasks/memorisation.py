"""This module plans and runs the `memorisation` of a spec, which tests whether an LLM has memorised a graph."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

from causal_tasks.dates import Date
from causal_tasks.errors import InputError
from causal_tasks.evaluation.memorisation import MEMORISATION_VERSION, Memorisation, Probe
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.libraries import list_loaded_versions
from causal_tasks.llm.settings import Llm, Model
from causal_tasks.parameters import Text, validate
from causal_tasks.randomness import shuffle_by_seed
from causal_tasks.records import Labels, Outcome
from cluster.resources import IO_BOUND
from cluster.task import Services, Task
from sweeps.spec.checks import locate_errors, require_mapping
from sweeps.spec.data.metadata import read_named_graph
from sweeps.spec.document import Spec
from sweeps.spec.grid import check_size, count_section_cells, expand_section
from sweeps.spec.labels import NamedItem, disambiguate, flatten_columns, make_distinct_key
from sweeps.spec.llms import make_llm_columns, select_llm_names
from sweeps.spec.recipes import DataRecipe, compute_content_key
from sweeps.tasks.discovery.planner import Planner
from sweeps.tasks.trial import Trial

# The control `wrong_name` takes the title of one of these. The list is fixed, so that a new built-in graph changes no
# stored trial.
_DECOY_GRAPHS = ("alarm", "asia", "cancer", "child", "earthquake", "insurance")
_load_builtin_graph = cache(load_graph)


class MemorisationEntry(Probe):
    """A `MemorisationEntry` holds the keys of one memorisation test: the probe, the graph and the LLM."""

    graph: Text
    llm: Text | None = None
    title: Text | None = None
    published: Date | None = None


@dataclass(slots=True, eq=False, kw_only=True)
class MemorisationTrial(Trial):
    """A `MemorisationTrial` puts one test about one graph to one LLM."""

    kind = "memorisation"
    is_llm_only = True

    @property
    def needs(self) -> Sequence[Task]:
        """The test needs no data, since its recipe holds the graph."""
        return ()

    @property
    def model(self) -> Model:
        """The test asks this LLM."""
        return Model(**self.parameters["model"])

    def compute_outcome(self, services: Services) -> Outcome:
        """Ask the LLM, and score its answer against the graph."""
        test = Memorisation.model_validate(self.parameters)
        result = test.run(services.chats[0], self.data.graph or Graph(()), self.seed)
        now = time.time()
        return Outcome(
            status="ok",
            started=now,
            finished=now,
            metrics=result.scores.values,
            undefined=result.scores.undefined,
            software=list_loaded_versions(),
            transcript=result.transcript,
        )


class _TestCell(NamedTuple):
    """A `_TestCell` is one cell of `memorisation`, with its graph read and its LLMs found."""

    settings: MemorisationEntry
    reference: ReferenceGraph
    data: DataRecipe
    llm_names: list[str]


def plan_memorisation_trials(planner: Planner) -> list[MemorisationTrial]:
    """Return each distinct memorisation test of the spec, for each of its LLMs and under each seed."""
    llms = planner.chat_llms
    seeds = planner.spec.settings.seeds
    cells = _read_cells(planner.spec, llms)
    graphs = [NamedItem(cell.reference.name, cell.data.key, {"graph.path": cell.settings.graph}) for cell in cells]
    trials: dict[str, MemorisationTrial] = {}
    key_counts = Counter[str]()
    for cell, (suffix, origin) in zip(cells, disambiguate(graphs), strict=True):
        method = cell.settings.test
        dataset = cell.reference.name + suffix
        for llm_name, seed in product(cell.llm_names, seeds):
            columns = origin | _make_columns(cell) | make_llm_columns(llm_name, llms[llm_name])
            labels = Labels(dataset=dataset, seed=seed, method=method, prior="", parameters=columns)
            parameters = _make_parameters(cell, llms[llm_name], seed)
            key = compute_content_key(MemorisationTrial.kind, MEMORISATION_VERSION, parameters, cell.data.key, seed)
            row_key = key + labels.make_configuration_key()
            if row_key in trials:
                continue
            trials[row_key] = MemorisationTrial(
                key=make_distinct_key(key, key_counts),
                labels=labels,
                data=cell.data,
                method=method,
                parameters=parameters,
                seed=seed,
                resources=IO_BOUND,
                llms=(llm_name,),
            )
    return list(trials.values())


def _read_cells(spec: Spec, llms: Mapping[str, Llm]) -> list[_TestCell]:
    check_size(count_section_cells(spec.settings.memorisation) * len(spec.settings.seeds))
    read_graph = cache(partial(_read_directed_graph, spec))
    cells = []
    for cell in expand_section(spec.settings.memorisation):
        entry = require_mapping(cell, "memorisation", "{graph: asia, test: M1}", spec.document)
        settings = validate(MemorisationEntry, entry, "a memorisation test")
        with locate_errors(entry, "graph"):
            reference, data = read_graph(settings.graph)
        cells.append(_TestCell(settings, reference, data, select_llm_names(entry, settings.llm, llms)))
    return cells


def _read_directed_graph(spec: Spec, name: str) -> tuple[ReferenceGraph, DataRecipe]:
    reference = read_named_graph(spec, name)
    graph = reference.graph
    if not graph.edges or len(graph.arrows) < len(graph.edges):
        raise InputError(f"A memorisation test needs a graph whose edges are all directed; {name!r} is not one.")
    return reference, DataRecipe(graph=graph.as_complete(), version=0)


def _make_columns(cell: _TestCell) -> dict[str, Any]:
    published = cell.settings.published or cell.reference.published or None
    settings = cell.settings.model_dump(include={"context", "control", "title"})
    return flatten_columns("graph", {"published": published}) | flatten_columns("memorisation", settings)


def _make_parameters(cell: _TestCell, llm: Llm, seed: int) -> dict[str, Any]:
    probe = cell.settings.model_dump(include=set(Probe.model_fields))
    test = Memorisation(**probe, model=llm.to_model(), title=_choose_title(cell, seed))
    return test.model_dump(mode="json", exclude_none=True)


def _choose_title(cell: _TestCell, seed: int) -> str:
    """Return what the LLM is told that the graph is called. For `wrong_name`, the seed picks another graph's title."""
    reference = cell.reference
    if cell.settings.control != "wrong_name":
        return cell.settings.title or reference.title or reference.name
    names = (name for name in shuffle_by_seed(_DECOY_GRAPHS, seed, "wrong name") if name != reference.name.lower())
    decoys = (_load_builtin_graph(name) for name in names)
    return next(decoy.title for decoy in decoys if decoy.title and decoy.graph != reference.graph)

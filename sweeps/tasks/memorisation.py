"""One test of whether an LLM has memorised a graph, and the `memorisation` of a spec."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any

from causal_tasks.dates import Date
from causal_tasks.errors import InputError
from causal_tasks.evaluation.memorisation import MEMORISATION_VERSION, Memorisation, Probe
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.libraries import list_loaded_versions
from causal_tasks.llm.settings import Model
from causal_tasks.parameters import Text, validate
from causal_tasks.randomness import shuffle_by_seed
from causal_tasks.records import Labels, Outcome
from cluster.resources import IO_BOUND
from cluster.task import Services, Task
from sweeps.spec.data.datasets import graph_of
from sweeps.spec.document import Spec, blame, dotted, entry_mapping
from sweeps.spec.grid import check_size, expand_section, section_size
from sweeps.spec.labels import Named, distinct_key, told_apart
from sweeps.spec.llms import llm_columns, llms_named
from sweeps.spec.recipes import DataRecipe, content_key
from sweeps.tasks.discovery_plan import Planner
from sweeps.tasks.trial import Trial

# A fixed list, so that a new built-in graph changes no stored trial.
_DECOYS = ("alarm", "asia", "cancer", "child", "earthquake", "insurance")


class MemorisationEntry(Probe):
    graph: Text
    llm: Text | None = None
    title: Text | None = None
    published: Date | None = None


@dataclass(slots=True, eq=False, kw_only=True)
class MemorisationTrial(Trial):
    kind, is_llm_only = "memorisation", True

    @property
    def needs(self) -> Sequence[Task]:
        return ()

    @property
    def model(self) -> Model:
        return Model(**self.parameters["model"])

    def outcome(self, services: Services) -> Outcome:
        test = Memorisation.model_validate(self.parameters)
        found, now = test.run(services.chats[0], self.data.graph or Graph(()), self.seed), time.time()
        scores = found.scores
        return Outcome(
            "ok",
            now,
            now,
            scores.values,
            scores.undefined,
            software=list_loaded_versions(),
            transcript=found.transcript,
        )


def memorisation_trials(planner: Planner) -> list[Trial]:
    spec, llms, seeds = planner.spec, planner.chat_llms, planner.spec.settings.seeds
    check_size(section_size(spec.settings.memorisation) * len(seeds))
    read = cache(partial(_graph, spec))
    cells, named = [], []
    for cell in expand_section(spec.settings.memorisation):
        entry = entry_mapping(cell, "memorisation", "{graph: asia, test: M1}", spec.document)
        checked = validate(MemorisationEntry, entry, "a memorisation test")
        with blame(entry, "graph"):
            reference, data = read(checked.graph)
        cells.append((checked, reference, data, llms_named(entry, checked.llm, llms)))
        named.append(Named(reference.name, data.key, {"graph.path": checked.graph}))
    trials, seen = dict[str, Trial](), Counter[str]()
    for (checked, reference, data, asked), (suffix, origin) in zip(cells, told_apart(named), strict=True):
        probe = checked.model_dump(include=set(Probe.model_fields))
        for llm, seed in product(asked, seeds):
            columns = origin | _columns(checked, reference) | llm_columns(llm, llms[llm])
            labels = Labels(reference.name + suffix, seed, checked.test, "", columns)
            test = Memorisation(**probe, model=llms[llm].to_model(), title=_title(checked, reference, seed))
            values = test.model_dump(mode="json", exclude_none=True)
            key = content_key(MemorisationTrial.kind, MEMORISATION_VERSION, values, data.key, seed)
            if (row := key + labels.make_configuration_key()) not in trials:
                given: Any = {"method": checked.test, "parameters": values, "resources": IO_BOUND, "llms": (llm,)}
                key = distinct_key(key, seen)
                trials[row] = MemorisationTrial(key=key, labels=labels, data=data, seed=seed, **given)
    return list(trials.values())


def _graph(spec: Spec, name: str) -> tuple[ReferenceGraph, DataRecipe]:
    reference = graph_of(spec, name)
    graph = reference.graph
    if not graph.edges or len(graph.arrows) < len(graph.edges):
        raise InputError(f"A memorisation test needs a graph whose edges are all directed; {name!r} is not one.")
    return reference, DataRecipe(graph=graph.as_complete(), version=0)


def _columns(entry: MemorisationEntry, reference: ReferenceGraph) -> dict[str, Any]:
    settings = entry.model_dump(include={"context", "control", "title"})
    return dotted("graph", {"published": entry.published or reference.published or None}) | dotted(
        "memorisation", settings
    )


def _title(entry: MemorisationEntry, reference: ReferenceGraph, seed: int) -> str:
    if entry.control != "wrong_name":
        return entry.title or reference.title or reference.name
    return next(title for name in shuffle_by_seed(_DECOYS, seed, "wrong name") if (title := _decoy(name, reference)))


def _decoy(name: str, reference: ReferenceGraph) -> str | None:
    decoy = _builtin(name)
    return None if name == reference.name.lower() or decoy.graph == reference.graph else decoy.title


_builtin = cache(load_graph)

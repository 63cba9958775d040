"""This module defines what one run of a method may draw on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.results.checks import validate_files, validate_metrics
from causal_tasks.discovery.services import Iteration, Services
from causal_tasks.graphs.graph import Graph
from causal_tasks.independence.base import IndependenceTest
from causal_tasks.independence.usable_rows import make_dataset_test
from causal_tasks.randomness import derive_rng

T = TypeVar("T")


@dataclass
class Context:
    """A `Context` gives one run of a method its random streams, shared work and services, and collects its steps.

    Attributes:
        dataset: The data of the run.
        seed: The seed from which all of the run's random streams derive.
        work: The values that `shared` has made, by name. Runs on the same data share work by sharing this dictionary.
        truth: The true graph, which only oracle controls are given.
        services: The workers, the LLM, the expert and the trainer of deep SCMs.
        steps: The metrics of each iteration that the method has reported.
        files: The files of those iterations, by relative path.
        used_shared_work: Whether the run has reused a value that an earlier run made.
    """

    dataset: Dataset
    seed: int
    work: dict[str, Any] = field(default_factory=dict)
    truth: Graph | None = None
    services: Services = field(default_factory=Services)
    steps: list[dict[str, float]] = field(default_factory=list, init=False)
    files: dict[str, bytes] = field(default_factory=dict, init=False)
    used_shared_work: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        # Work that was done under another seed must not reach this run.
        for name, value in list(self.work.items()):
            if getattr(value, "seed", None) not in (None, self.seed):
                del self.work[name]
        self._inherited_names = set(self.work)

    def stream(self, purpose: str, *names: str) -> np.random.Generator:
        """Return a random generator that depends only on the run's seed, the purpose and the names."""
        return derive_rng(self.seed, purpose, *names)

    def shared(self, name: str, make: Callable[[], T]) -> T:
        """Return the value of this name, and call `make` for it only if no run on these data has done so yet.

        The value must depend on nothing but the data and its name. One that has an attribute `seed` is shared only
        among runs with that seed.
        """
        if name in self._inherited_names:
            self.used_shared_work = True
        if name not in self.work:
            self.work[name] = make()
        value: T = self.work[name]
        return value

    def test(self, name: str) -> IndependenceTest:
        """Return the conditional independence test of this name, which all runs on these data share."""
        return self.shared(name, lambda: make_dataset_test(name, self.dataset, self.seed))

    def report_step(self, **metrics: float) -> None:
        """Record the metrics of one iteration."""
        self.steps.append({name: float(value) for name, value in validate_metrics(metrics).items()})

    def report_iteration(self, graph: Graph, metrics: Mapping[str, float], files: Mapping[str, bytes]) -> None:
        """Record a step that has a graph. A sweep scores the graph, and shows it while the trial runs."""
        iteration = Iteration(len(self.steps), graph, validate_metrics(metrics), validate_files(files))
        iteration = self.services.on_iteration(iteration)
        self.report_step(**{"predicted_edges": len(graph.edges), **iteration.metrics})
        self.files |= iteration.get_files_by_path()

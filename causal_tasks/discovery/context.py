"""This module defines what one run of a method may draw on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.results.checks import checked_files, checked_metrics
from causal_tasks.discovery.services import Iteration, Services
from causal_tasks.graphs.graph import Graph
from causal_tasks.independence.base import IndependenceTest
from causal_tasks.independence.usable_rows import make_dataset_test
from causal_tasks.randomness import derive_rng

if TYPE_CHECKING:
    pass

T = TypeVar("T")


@dataclass
class Context:
    """What one run of a method draws on. Runs on the same data share work by sharing one `work` dictionary.

    `truth` is given to oracle controls only.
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
        for name in [name for name, done in self.work.items() if getattr(done, "seed", None) not in (None, self.seed)]:
            del self.work[name]
        self._inherited = set(self.work)

    def stream(self, purpose: str, *names: str) -> np.random.Generator:
        return derive_rng(self.seed, purpose, *names)

    def shared(self, name: str, make: Callable[[], T]) -> T:
        """Work on the data alone, made once for all runs. What has a `seed` is shared only under that seed."""
        self.used_shared_work |= name in self._inherited
        if name not in self.work:
            self.work[name] = make()
        found: T = self.work[name]
        return found

    def test(self, name: str) -> IndependenceTest:
        return self.shared(name, lambda: make_dataset_test(name, self.dataset, self.seed))

    def report_step(self, **metrics: float) -> None:
        """Record the figures of one iteration."""
        self.steps.append({name: float(value) for name, value in checked_metrics(metrics).items()})

    def report_iteration(self, graph: Graph, metrics: Mapping[str, float], files: Mapping[str, bytes]) -> None:
        """Record a step that has a graph. A sweep scores it, and shows it while the trial runs."""
        checked = Iteration(len(self.steps), graph, checked_metrics(metrics), checked_files(files))
        iteration = self.services.on_iteration(checked)
        self.report_step(**{"predicted_edges": len(graph.edges), **iteration.metrics})
        self.files |= iteration.paths()

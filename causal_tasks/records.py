"""The plain records of trials: what the ledger stores, and dashboards are drawn from."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from causal_tasks.graphs.graph import Graph

PENDING = "pending"
# The column of the name that a spec gives a method.
LABEL = "method.label"
# A method's place in a comparison. `Method` explains each value.
Role = Literal["competitor", "agent", "prior_alone", "control", "variance_control"]


@dataclass(frozen=True)
class Labels:
    """What a spec calls a trial. `parameters` have dotted names, such as `method.alpha`.

    `contamination` says whether its model may have been trained on its truth. It is empty if it lacks either.
    `role`, `baseline` and `keeps_prior_from` are copies of the method's tags, so that a report needs no method's code.
    """

    dataset: str
    seed: int
    method: str
    prior: str
    parameters: Mapping[str, Any]
    contamination: str = ""
    role: Role = "competitor"
    baseline: str = ""
    keeps_prior_from: float | None = None

    def columns(self) -> dict[str, Any]:
        return {
            "dataset": self.dataset,
            "seed": self.seed,
            "method": self.method,
            "prior": self.prior,
            **self.parameters,
        }

    def configuration(self) -> dict[str, Any]:
        """Everything but the seed."""
        return {name: value for name, value in self.columns().items() if name != "seed"}

    def configuration_key(self) -> str:
        return json.dumps(self.configuration(), sort_keys=True)


@dataclass(frozen=True)
class Outcome:
    """What running a trial gave. `undefined` has the reason for each metric that is absent.

    `files`, by relative path, and `transcript` go to the workspace and not the ledger, so a stored outcome has none.
    """

    status: str
    started: float = 0.0
    finished: float = 0.0
    metrics: Mapping[str, float] = field(default_factory=dict)
    undefined: Mapping[str, str] = field(default_factory=dict)
    graph: Graph | None = None
    probabilities: Sequence[tuple[str, str, float]] | None = None
    steps: Sequence[Mapping[str, float]] = ()
    error: str = ""
    traceback: str = ""
    software: Mapping[str, str] = field(default_factory=dict)
    disagreements: Sequence[Sequence[Any]] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    transcript: Sequence[Mapping[str, Any]] = ()
    # The one that it passed.
    time_limit: float | None = None
    notes: Sequence[str] = ()
    # For each bin of edge probability: its ordered pairs, the sum of their probabilities, and the true ones.
    reliability: Sequence[Sequence[float]] = ()
    # The entries of the registry of metrics that it has. Outcomes that were stored without this field had these.
    scored: Sequence[str] = ("graph 1", "prior 1")
    # What the data alone say about each edge of a hybrid and of its prior, as (source, target, verdict).
    evidence: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class Step:
    """One step of the attempt at a trial that began at `started`."""

    started: float
    number: int
    metrics: Mapping[str, float]
    files: Mapping[str, bytes]


@dataclass(frozen=True)
class TrialRecord:
    key: str
    labels: Labels
    outcome: Outcome

    @property
    def is_fit(self) -> bool:
        return "fit.graph" in self.labels.parameters

    @property
    def is_memorisation(self) -> bool:
        return "memorisation.context" in self.labels.parameters

"""This module defines the plain records of trials, which the ledger stores and dashboards are drawn from."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from causal_tasks.graphs.graph import Graph, Pair

PENDING = "pending"
# This column holds the name that a spec gives a method.
METHOD_LABEL_COLUMN = "method.label"
# This column is true for a control whose prior has its names swapped among the columns.
SWAPPED_NAMES_COLUMN = "prior.swap_names"
# This column joins the sources of an ensemble's members by plus signs.
MEMBER_SOURCES_COLUMN = "prior.member_sources"
# A role is a method's place in a comparison. `Method` explains each value.
Role = Literal["competitor", "agent", "prior_alone", "control", "variance_control"]


@dataclass(frozen=True)
class Labels:
    """`Labels` identify a trial in the words of its spec.

    `role`, `baseline` and `keeps_prior_from` are copies of the method's tags, so that a report needs no method's code.

    Attributes:
        parameters: The trial's settings under dotted names, such as `method.alpha`.
        contamination: A verdict on whether the trial's LLM may have been trained on its true graph. It is empty if
            the trial lacks either.
        dropped_after: The number of seeds after which a race dropped the trial's configuration, or 0 if none did.
        dropped_on: The metric of that race.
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
    dropped_after: int = 0
    dropped_on: str = ""

    @property
    def is_control(self) -> bool:
        """This is true if the method is a control, or its prior is. A control is never ranked."""
        return self.role in ("control", "variance_control") or bool(self.parameters.get(SWAPPED_NAMES_COLUMN))

    @property
    def prior_sources(self) -> list[str]:
        """These are the sources that the prior rests on, such as `llm`. An ensemble has those of its members too."""
        joined = [self.parameters.get(column) for column in ("prior.source", MEMBER_SOURCES_COLUMN)]
        return [source for sources in joined if sources for source in sources.split(" + ")]

    def get_columns(self) -> dict[str, Any]:
        """Return the data set, seed, method, prior and parameters, as the columns of a table of results."""
        return {
            "dataset": self.dataset,
            "seed": self.seed,
            "method": self.method,
            "prior": self.prior,
            **self.parameters,
        }

    def get_configuration(self) -> dict[str, Any]:
        """Return all the columns but the seed."""
        return {name: value for name, value in self.get_columns().items() if name != "seed"}

    def make_configuration_key(self) -> str:
        """Return a text that is equal for trials whose columns differ only in the seed."""
        return json.dumps(self.get_configuration(), sort_keys=True)


@dataclass(frozen=True)
class Outcome:
    """An `Outcome` holds what running a trial gave.

    `files` and `transcript` go to the workspace and not the ledger, so a stored outcome has neither.

    Attributes:
        undefined: The reason for each metric that is absent.
        files: The content of the trial's files, by relative path.
        time_limit: The time limit that the trial exceeded, if it did.
        reliability: For each bin of edge probability, the number of ordered pairs in it, the sum of their
            probabilities, and the number that are true edges.
        scored: The entries of the registry of metrics that were computed. The default lists those of outcomes that
            were stored without this field.
        evidence: What the data alone say about each edge of a hybrid method and of its prior, as
            (source, target, verdict).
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
    time_limit: float | None = None
    notes: Sequence[str] = ()
    reliability: Sequence[Sequence[float]] = ()
    scored: Sequence[str] = ("graph 1", "prior 1")
    evidence: Sequence[Sequence[str]] = ()

    def index_probabilities(self) -> dict[Pair, float] | None:
        """Return the edge probabilities by (cause, effect), or None if the outcome has none."""
        if self.probabilities is None:
            return None
        return {(cause, effect): probability for cause, effect, probability in self.probabilities}


@dataclass(frozen=True)
class Step:
    """A `Step` holds the metrics and files of one step of a trial. `started` is when that attempt began."""

    started: float
    number: int
    metrics: Mapping[str, float]
    files: Mapping[str, bytes]


@dataclass(frozen=True)
class TrialRecord:
    """A `TrialRecord` joins a trial's content key, its labels and its outcome."""

    key: str
    labels: Labels
    outcome: Outcome

    @property
    def is_fit(self) -> bool:
        """This is true if the trial fitted a deep SCM to a given graph."""
        return "fit.graph" in self.labels.parameters

    @property
    def is_memorisation(self) -> bool:
        """This is true if the trial tested whether an LLM has memorised a graph."""
        return "memorisation.context" in self.labels.parameters

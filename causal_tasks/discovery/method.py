"""The shape of a discovery method: its parameters, what it may ask of its context, and its result."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, field_validator

from causal_tasks.data.checks import check_is_continuous
from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.result_checks import checked_files, checked_metrics
from causal_tasks.discovery.services import Iteration, Services
from causal_tasks.graphs.graph import MOST_DRAWN, Graph, LaggedEdge, Pair
from causal_tasks.graphs.verdicts import find_verdict
from causal_tasks.independence.base import IndependenceTest
from causal_tasks.independence.usable_rows import independence_test
from causal_tasks.parameters import Parameters
from causal_tasks.priors.prior import Disagreement, Prior, Reason
from causal_tasks.randomness import stream

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from causal_tasks.dscm.model import Model

T = TypeVar("T")

# With replacement; half of them without, where repeated rows would pass for dependence; such a half in the
# table's order; or runs of them, in time.
Resampling = Literal["rows", "half", "ordered half", "blocks"]


# What a method can take into account: the table's keys, hard constraints, a cycle among required edges, and columns
# that duplicate others or are linear in them.
Handled = Literal["time", "group", "intervened", "missing", "constraints", "cycles", "determined"]


class MethodParameters(Parameters):
    """A method's settings, and what they tell a planner. The answers here are the safe ones.

    Args:
        bootstrap: Resamples, for edge frequencies. A subclass adds its own, as pydantic fields.

    Example:
        >>> class Settings(causal_tasks.MethodParameters):
        ...     threshold: float = 0.5
        >>> Settings(threshold="0.3").threshold
        0.3
    """

    bootstrap: int | None = Field(default=None, ge=0, le=100_000, description="resamples, for edge frequencies")

    @field_validator("bootstrap")
    @classmethod
    def _zero_is_off(cls, repeats: int | None) -> int | None:
        return repeats or None

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        """The settings of a planned trial, which an earlier release may have stored."""
        return cls.model_validate(values)

    def adapt_to(self, dataset: Dataset) -> Self:
        """Return the settings for these data, with any default that depends on them filled in."""
        return self

    def is_random(self) -> bool:
        """Whether the seed can change the result, resampling aside. If not, a real table is run once."""
        return True

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` for data that these settings cannot handle."""
        check_is_continuous(dataset, "this method")

    def check_prior(self, prior: Prior) -> None:
        """Raise `InputError` for a prior that these settings cannot honour."""

    def revision(self, dataset: Dataset) -> str:
        """Joins `Method.version` in a trial's key, for a correction that touches only some settings or data."""
        return ""

    def shared_work(self) -> str:
        """Trials on one data set that give the same label here run on one worker, in one context."""
        return ""

    def spreads(self) -> bool:
        """Whether it has parts for `context.services.workers`. A built-in method's `cpus` may then span nodes."""
        return bool(self.bootstrap)

    def prepare(self, dataset: Dataset) -> None:
        """Load what a run on these data needs, before a sweep starts to time it."""

    def resampling(self) -> Resampling:
        """How `bootstrap` draws rows: `rows`, `half`, `ordered half` or `blocks`."""
        return "rows"

    def most_llm_calls(self, variables: int) -> int:
        """Through `context.services.llm()`, second tries aside. It needs `Method.waits`, or an `expert`."""
        return 0

    def expert(self) -> str | None:
        """Whom it asks as it runs. A prior of that name is `context.services.expert`, and an LLM its `llm()`."""
        return None

    def prompts(self) -> tuple[str, ...]:
        """The templates of those calls, which `prompt` may replace."""
        return ()

    def own_prior(self) -> dict[str, Any] | None:
        """How to ask the LLM for a prior when none is given, in the keys of an `llm` prior."""
        return None


@dataclass(frozen=True)
class Result:
    """A method's graph, with edge probabilities and figures of its own where it has them.

    Args:
        graph: Over the data's columns.
        probabilities: By (cause, effect), each from 0 to 1.
        metrics: They become result columns, but never replace a score.
        disagreements: Where the graph and the prior differ.
        bidirectional: Pairs that may cause each other.
        confounders: Each as (a, b, a common cause outside the data).
        steps: The figures of each iteration.
        files: Bytes or text, by relative path.
        transcript: An LLM's prompts and replies.
        notes: Sentences for the user, on what the method saw in the data and did about it.
        lags: Of a time series, each edge as (source, target, lag), a variable's own past included. An edge within
            one step whose direction is unknown is listed both ways.
        coefficients: Of a linear method, in the data's units: by (cause, effect), or in a series by lagged edge.
        reasons: An LLM's, each as (cause, effect, reason, reasoning), for the edges that it stated, kept or not.
        evidence: Of a hybrid, what the data alone say about each edge of the graph and each edge that the prior
            states, by (source, target): `supported`, `contradicted`, `undecided` or `untested`.

    Example:
        >>> causal_tasks.discover(frame, "calibrated", prior=[("x", "y")]).probabilities["x", "y"] > 0.5
        True
    """

    graph: Graph
    probabilities: Mapping[Pair, float] | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)
    disagreements: Sequence[Disagreement] = ()
    bidirectional: Sequence[Pair] = ()
    confounders: Sequence[tuple[str, str, str]] = ()
    steps: Sequence[Mapping[str, float]] = field(default=(), repr=False)
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    transcript: Sequence[Mapping[str, Any]] = field(default=(), repr=False)
    notes: Sequence[str] = ()
    lags: Sequence[LaggedEdge] = ()
    coefficients: Mapping[Any, float] | None = None
    reasons: Sequence[Reason] = field(default=(), repr=False)
    evidence: Mapping[Pair, str] = field(default_factory=dict)

    def to_frame(self) -> "pd.DataFrame":
        """Edges as `source`, `target`, `mark` and any `probability`, `coefficient`, `lags`, `evidence`, `reason`."""
        from causal_tasks.graphs.drawing.svg import chance_of

        frame, edges = self.graph.to_frame(), self.graph.edges
        if self.probabilities is not None:
            frame["probability"] = [chance_of(edge, self.probabilities) for edge in edges]
        if self.coefficients and not self.lags:
            frame["coefficient"] = [self.coefficients.get(edge[:2]) for edge in edges]
        if self.lags:
            frame["lags"] = [tuple(each.lag for each in self.lags if each[:2] == edge[:2]) for edge in edges]
        if self.evidence:
            frame["evidence"] = [find_verdict(edge, self.evidence) for edge in edges]
        if reasons := {each[:2]: each.reason for each in self.reasons}:
            frame["reason"] = [reasons.get(edge[:2], "") for edge in edges]
        return frame

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """As `Graph.plot`, with probabilities as line widths and evidence as badges."""
        from causal_tasks.graphs.drawing.figure import graph_figure

        return graph_figure(self.graph, self.probabilities, ax, self.evidence)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As `Graph.save`. A picture and a CSV file have the probabilities and the evidence."""
        from causal_tasks.graphs.drawing.figure import save_graph
        from causal_tasks.graphs.formats.spreadsheet import edge_list_csv

        edge_list = edge_list_csv(self.graph, self.probabilities, self.lags, self.evidence)
        save_graph(self.graph, self.probabilities, path, edge_list, self.evidence)

    def _repr_svg_(self) -> str | None:
        from causal_tasks.graphs.drawing.svg import own_svg

        return own_svg(self.graph, self.probabilities, self.evidence) if len(self.graph.nodes) <= MOST_DRAWN else None

    def next_experiments(self, among: Collection[str] | None = None) -> list[tuple[str, float]]:
        """The variables most worth setting next, each with the number of uncertain edges that it should settle.

        Args:
            among: Those that can be set; by default all.

        Returns:
            Up to ten, the best first. It is empty if no experiment would settle anything.
        """
        from causal_tasks.discovery.experiments.suggestions import next_experiments

        return next_experiments(self.graph, self.probabilities, among)

    @property
    def model(self) -> "Model | None":
        """The deep SCM of its graph, if the method fitted one."""
        from causal_tasks.dscm.model import Model
        from causal_tasks.dscm.stored_forms import MODEL_FILE, model_from

        return Model(model_from(self.files[MODEL_FILE], MODEL_FILE)) if MODEL_FILE in self.files else None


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
        return stream(self.seed, purpose, *names)

    def shared(self, name: str, make: Callable[[], T]) -> T:
        """Work on the data alone, made once for all runs. What has a `seed` is shared only under that seed."""
        self.used_shared_work |= name in self._inherited
        if name not in self.work:
            self.work[name] = make()
        found: T = self.work[name]
        return found

    def test(self, name: str) -> IndependenceTest:
        return self.shared(name, lambda: independence_test(name, self.dataset, self.seed))

    def report_step(self, **metrics: float) -> None:
        """Record the figures of one iteration."""
        self.steps.append({name: float(value) for name, value in checked_metrics(metrics).items()})

    def report_iteration(self, graph: Graph, metrics: Mapping[str, float], files: Mapping[str, bytes]) -> None:
        """Record a step that has a graph. A sweep scores it, and shows it while the trial runs."""
        checked = Iteration(len(self.steps), graph, checked_metrics(metrics), checked_files(files))
        iteration = self.services.on_iteration(checked)
        self.report_step(**{"predicted_edges": len(graph.edges), **iteration.metrics})
        self.files |= iteration.paths()


@dataclass(frozen=True)
class Method:
    """`run(dataset, prior, parameters, context)` and its parameter model.

    Args:
        run: Gives a `Result`. Its prior is None if there is none.
        parameters: A subclass of `MethodParameters`.
        prior: Whether it takes one: `none`, `optional` or `required`.
        version: Part of every trial's key: raise it whenever the same input gives another result.
        oracle: It is shown the true DAG, and so is no competitor of other methods.
        warm_up: Runs once on each worker, before any trial is timed.
        takes_images: Only then is it given data that have some.
        waits: For an LLM or for trainers. It runs beside many others and holds no worker, so it must compute little.
        handles: Which of `time`, `intervened` and `missing: testwise` it reads from `dataset.design`; other data are
            refused. Without `group` it gets numbers centred within groups. With `constraints` it gets required and
            forbidden edges even if it takes no prior, and with `cycles` the required ones may form a cycle. With
            `determined` it gets tables in which a column duplicates others or is linear in them.

    Example:
        >>> def no_edges(dataset, prior, parameters, context):
        ...     return causal_tasks.Result(causal_tasks.Graph(dataset.names))
        >>> EMPTY = causal_tasks.Method(no_edges)
    """

    run: Callable[[Dataset, Any, Any, Context], Result]
    parameters: type[MethodParameters] = MethodParameters
    prior: Literal["none", "optional", "required"] = "none"
    version: int = 1
    oracle: bool = False
    warm_up: Callable[[], None] | None = None
    takes_images: bool = False
    waits: bool = False
    handles: tuple[Handled, ...] = ()

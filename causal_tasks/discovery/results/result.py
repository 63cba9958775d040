"""This module defines what a discovery method returns."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from causal_tasks.graphs.graph import Graph, LaggedEdge, Pair
from causal_tasks.graphs.verdicts import find_verdict
from causal_tasks.plotting import output
from causal_tasks.priors.prior import Disagreement, Reason

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from causal_tasks.dscm.model import Model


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
        from causal_tasks.graphs.edge_probabilities import compute_edge_probability

        frame, edges = self.graph.to_frame(), self.graph.edges
        if self.probabilities is not None:
            frame["probability"] = [compute_edge_probability(edge, self.probabilities) for edge in edges]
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
        return output.draw_figure(self.graph, self.probabilities, self.evidence, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As `Graph.save`. A picture and a CSV file have the probabilities and the evidence."""
        output.save(self.graph, path, self.probabilities, self.evidence, self.lags)

    def _repr_svg_(self) -> str | None:
        return output.render_preview(self.graph, self.probabilities, self.evidence)

    def next_experiments(self, among: Collection[str] | None = None) -> list[tuple[str, float]]:
        """The variables most worth setting next, each with the number of uncertain edges that it should settle.

        Args:
            among: Those that can be set; by default all.

        Returns:
            Up to ten, the best first. It is empty if no experiment would settle anything.
        """
        from causal_tasks.discovery.results.next_experiments import next_experiments

        return next_experiments(self.graph, self.probabilities, among)

    @property
    def model(self) -> "Model | None":
        """The deep SCM of its graph, if the method fitted one."""
        from causal_tasks.dscm.model import Model
        from causal_tasks.dscm.storage.serialisation import MODEL_FILE, deserialise_model

        return Model(deserialise_model(self.files[MODEL_FILE], MODEL_FILE)) if MODEL_FILE in self.files else None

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
    """A `Result` holds the graph that a method found, with whatever else the method gives.

    Args:
        graph: The graph, whose nodes are the data's columns.
        probabilities: The probability of each edge, from 0 to 1, by (cause, effect).
        metrics: The method's own figures. They become columns of a sweep's results, but never replace a score.
        disagreements: The edges on which the graph and the prior differ.
        bidirectional: The pairs whose variables may cause each other.
        confounders: Suggested common causes outside the data, each as (a, b, the name of the cause).
        steps: The metrics of each iteration.
        files: The contents of files to keep, as bytes or text, by relative path.
        transcript: The prompts that were sent to an LLM, with its replies.
        notes: Sentences for the user, on what the method saw in the data and did about it.
        lags: The edges of a time series, each as (source, target, lag), including those from a variable's own past.
            An edge within one step whose direction is unknown is listed both ways.
        coefficients: A linear method's coefficients in the data's units, by (cause, effect), or by lagged edge in
            a time series.
        reasons: An LLM's reasons for the edges that it stated, whether or not they were kept, each as
            (cause, effect, reason, reasoning).
        evidence: What the data alone say about each edge of a hybrid's graph and each edge that its prior states, by
            (source, target): `supported`, `contradicted`, `undecided` or `untested`.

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
        """Return a table with a row for each edge.

        Its columns are `source`, `target` and `mark`, and then those of `probability`, `coefficient`, `lags`,
        `evidence` and `reason` that the result has.
        """
        from causal_tasks.graphs.edge_probabilities import compute_edge_probability

        frame = self.graph.to_frame()
        edges = self.graph.edges
        if self.probabilities is not None:
            frame["probability"] = [compute_edge_probability(edge, self.probabilities) for edge in edges]
        if self.coefficients and not self.lags:
            frame["coefficient"] = [self.coefficients.get(edge[:2]) for edge in edges]
        if self.lags:
            frame["lags"] = [self._find_lags(edge[:2]) for edge in edges]
        if self.evidence:
            frame["evidence"] = [find_verdict(edge, self.evidence) for edge in edges]
        if self.reasons:
            reasons = {stated[:2]: stated.reason for stated in self.reasons}
            frame["reason"] = [reasons.get(edge[:2], "") for edge in edges]
        return frame

    def _find_lags(self, pair: Pair) -> tuple[int, ...]:
        return tuple(edge.lag for edge in self.lags if edge[:2] == pair)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the graph as `Graph.plot` does, with probabilities as line widths and evidence as badges."""
        return output.draw_figure(self.graph, self.probabilities, self.evidence, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the graph as `Graph.save` does. A picture or a CSV file also has the probabilities and the evidence."""
        output.save(self.graph, path, self.probabilities, self.evidence, self.lags)

    def _repr_svg_(self) -> str | None:
        return output.render_preview(self.graph, self.probabilities, self.evidence)

    def next_experiments(self, among: Collection[str] | None = None) -> list[tuple[str, float]]:
        """Return the variables most worth setting next, each with the number of uncertain edges that it should settle.

        Args:
            among: The variables that can be set. By default all can.

        Returns:
            Up to ten variables, the best first. The list is empty if no experiment would settle anything.
        """
        from causal_tasks.discovery.results.next_experiments import rank_experiments

        return rank_experiments(self.graph, self.probabilities, among)

    @property
    def model(self) -> "Model | None":
        """This is the deep SCM of the graph, or None if the method fitted none."""
        from causal_tasks.dscm.model import Model
        from causal_tasks.dscm.storage.serialisation import MODEL_FILE, deserialise_model

        if MODEL_FILE not in self.files:
            return None
        return Model(deserialise_model(self.files[MODEL_FILE], MODEL_FILE))

"""One effect in one table, under any number of graphs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, combinations

import networkx as nx
import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import Series, lagged_name
from causal_tasks.effects.estimators import Estimate, Regression, depends_on_straight_lines, linear
from causal_tasks.effects.identification import Adjustment, Identification, identify
from causal_tasks.errors import InputError, quoted
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, Graph

_LEAST_SET_ROWS, _MOST_AMBIGUOUS = 20, 8
_OUTCOME = "(outcome)"


class Question:
    """The effect of x on y. Each adjustment is estimated once, and `notes` gathers what the estimates showed.

    Args:
        dataset: The table.
        x: The cause.
        y: The outcome.
        estimator: `linear` or `doubly_robust`.
        seed: For the folds of the second.
    """

    def __init__(self, dataset: Dataset, x: str, y: str, estimator: str = "linear", seed: int = 0) -> None:
        self.dataset, self.x, self.y, self._estimator, self._seed = dataset, x, y, estimator, seed
        self.observed, self.overlap, self._outcome, self.notes = dataset.names, 0, y, dict[str, None]()
        self._known: dict[tuple[Adjustment, tuple[str, ...]], Estimate] = {}
        for name, levels in ((name, dataset.levels[name]) for name in (x, y) if name in dataset.levels):
            if len(levels) > 2:
                raise InputError(
                    f"{name!r} has {len(levels)} categories ({quoted(levels)}), and so no unit. Keep the rows of two."
                )
            self.notes[f"{name!r} counts as 1 where it is {levels[1]!r}, and as 0 where it is {levels[0]!r}."] = None

    def identify(self, graph: Graph, is_pag: bool = False, trusts_paths: bool = True) -> Identification:
        """As the function of that name."""
        return identify(graph, self.x, self.y, self.observed, is_pag, trusts_paths)

    def estimates(self, graph: Graph, adjustments: Sequence[Adjustment]) -> list[Estimate]:
        """Rows are left out in which an experiment set the outcome, or what may lie on the way to it."""
        unset: tuple[str, ...] = ()
        if self.dataset.design.intervened is not None:
            paths = nx.DiGraph(
                [(a, b) for a, b, mark in graph.to_networkx().edges(data="mark") if mark != BIDIRECTED and b != self.x]
            )
            paths.add_nodes_from(graph.nodes)
            between = nx.descendants(paths, self.x) & nx.ancestors(paths, self.y)
            unset = tuple(sorted({self.y, *between}.intersection(self.observed)))
        return [self._estimate(given, unset) for given in adjustments]

    def from_experiments(self) -> Estimate | None:
        """From the rows in which x alone was set, if there are enough and it varies there."""
        if (intervened := self.dataset.design.intervened) is None or self.overlap:
            return None
        at = self.dataset.names.index(self.x)
        rows = intervened[:, at] & (intervened.sum(axis=1) == 1)
        if rows.sum() < _LEAST_SET_ROWS or not np.ptp(self.dataset.values[rows, at]):
            return None
        return linear(Regression.of(self.dataset.take(rows), self.x, self.y, (), ()))

    def warn_of_curves(self, given: Adjustment) -> None:
        """Add a note if the linear estimate under that adjustment is in doubt."""
        if (
            given
            and self._estimator == "linear"
            and not self.overlap
            and depends_on_straight_lines(Regression.of(self.dataset, self.x, self.y, given, ()))
        ):
            self.notes[
                "Curves in what is adjusted for move the estimate by more than its error. "
                "Use the estimator 'doubly_robust'."
            ] = None

    def _estimate(self, given: Adjustment, unset: tuple[str, ...]) -> Estimate:
        if given is None:
            return Estimate(0.0, 0.0, rows=self.dataset.rows)
        if (given, unset) not in self._known:
            regression = Regression.of(self.dataset, self.x, self._outcome, given, unset, self.overlap)
            if self._estimator == "linear":
                self._known[given, unset] = linear(regression)
            else:
                from causal_tasks.effects.doubly_robust import doubly_robust

                self._known[given, unset], notes = doubly_robust(regression, self._seed)
                self.notes |= dict.fromkeys(notes)
        return self._known[given, unset]


class SeriesQuestion(Question):
    """The effect of a change in x at one step, by local projection (Jordà, 2005).

    It is on y `lag` steps later, or by default on the sum of y over that step and the next `max_lag`.
    """

    def __init__(self, dataset: Dataset, x: str, y: str, estimator: str, lag: int | None, max_lag: int | None) -> None:
        if dataset.design.intervened is not None:
            raise InputError("An effect in a series is estimated from observational rows only. Leave `intervened` out.")
        series = Series(dataset, max_lag)
        self._max_lag, ahead = series.max_lag, series.max_lag if lag is None else lag
        size, windows = len(dataset.names), series.windows(ahead + series.max_lag)
        later = [steps * size + dataset.names.index(y) for steps in (range(ahead + 1) if lag is None else [0])]
        past = series.windows().names
        columns, design = list(range(ahead * size, len(windows.names))), windows.design
        if design.gaps is not None:
            design = replace(design, gaps=np.column_stack([design.gaps[:, columns], design.gaps[:, later].any(axis=1)]))
        values = np.column_stack([windows.values[:, columns], windows.values[:, later].sum(axis=1)])
        levels = {name: found for name, found in windows.levels.items() if name in past}
        super().__init__(Dataset((*past, _OUTCOME), values, levels, design=design), x, y, estimator)
        self.observed, self.overlap, self._outcome = dataset.names, ahead + 1, _OUTCOME
        when = f"summed over that step and the next {ahead}" if lag is None else f"{ahead} steps later"
        self.notes |= dict.fromkeys(
            [f"This is the effect of a change in {x!r} at one step, on {y!r} {when}.", *series.notes]
        )

    def identify(self, graph: Graph, is_pag: bool = False, trusts_paths: bool = True) -> Identification:
        """The causes of x at every lag are adjusted for. One that x may also cause within a step gives a range."""
        x, edges = self.x, [edge for edge in graph.edges if self.x in edge[:2]]
        causes = {a if b == x else b for a, b, mark in edges if b == x or mark != DIRECTED}
        if not causes <= set(self.observed) or any(edge.mark not in (DIRECTED, "---") for edge in edges):
            return Identification([], f"A hidden cause of {x!r} leaves the effect unidentified.")
        reached = nx.descendants(graph.to_networkx(), x)
        if trusts_paths and self.y not in reached:
            return Identification(
                [None], f"In the graph no path leads from {x!r} to {self.y!r}, so there is no effect."
            )
        past = [lagged_name(name, lag) for name in sorted({x, self.y, *causes}) for lag in range(1, self._max_lag + 1)]
        either = sorted(causes & reached)
        sizes = range(len(either) + 1) if len(either) <= _MOST_AMBIGUOUS else (0, len(either))
        ways = chain.from_iterable(combinations(either, size) for size in sizes)
        reason = f"Adjusting for the causes of {x!r} and for both variables' past blocks every back-door path."
        reason += f" Within one step {quoted(either)} may come before or after {x!r}, so this is a range." * bool(
            either
        )
        return Identification([(*sorted({*way, *causes - reached}), *past) for way in ways], reason)

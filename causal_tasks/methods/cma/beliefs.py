"""What the agent believes of each edge before any deep SCM is heard."""

import math
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import permutations
from statistics import fmean

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.results.edge_probabilities import find_directions
from causal_tasks.discovery.results.result import Result
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Pair
from causal_tasks.methods.calibrated.method import calibrated
from causal_tasks.methods.calibrated.parameters import CalibratedParameters
from causal_tasks.methods.cma.action_tables import Tables
from causal_tasks.methods.cma.draft import Draft, Move
from causal_tasks.methods.cma.global_phase import Wish
from causal_tasks.methods.cma.parameters import CmaParameters
from causal_tasks.priors.prior import Belief, Prior

# The probability of an edge that the global phase wants.
_WISHED = 0.85
# No source is surer than this, or the fit could never count against it.
_LEAST = 0.02


class Beliefs:
    """The tables and the global phase's wishes, which `calibrated` checks against the rows where it can.

    Held-out likelihood cannot do that alone: on real rows nearly every edge raises it.
    """

    def __init__(self, tables: Tables, prior: Prior | None, parameters: CmaParameters, context: Context) -> None:
        dataset, self._tables, self._threshold = context.dataset, tables, parameters.prior_threshold
        self._names, self._images = dataset.variables, set(dataset.images)
        self._constraints = {belief[:2]: belief for belief in (prior.constraints().beliefs if prior else ())}
        self._is_series, self._wished = dataset.design.steps is not None, dict[Pair, float]()
        self._settings: CalibratedParameters | None = None
        table = Dataset(dataset.names, dataset.values, dataset.levels, design=dataset.design)
        self._context = Context(table, context.seed, context.work)
        if parameters.fit != "none" and parameters.robust and len(table.names) > 1:
            with suppress(InputError):
                (settings := CalibratedParameters(max_lag=parameters.max_lag, detrend=parameters.detrend)).check_data(
                    table
                )
                self._settings = settings
        self._check = lru_cache(1)(self._checked)
        self.checked: Result | None = None

    def hear(self, wishes: Iterable[Wish], draft: Draft) -> None:
        """A pair's latest wish stands."""
        for wish in (wish for wish in wishes if wish.is_association or wish.only_if in (None, draft.edge(*wish.pair))):
            is_one_way = self._is_series and wish.wanted in (None, wish.pair)
            for pair in (wish.pair, wish.pair[::-1])[: 2 - is_one_way]:
                self._wished[pair] = _WISHED * (pair == wish.wanted)

    def check(self) -> None:
        """Bring `checked` up to date."""
        if self._settings:
            pairs = permutations(self._context.dataset.names, 2)
            beliefs = (self._constraints.get(pair) or Belief(*pair, self.stated(pair)) for pair in pairs)
            self.checked = self._check(
                self._settings,
                Prior(tuple(belief for belief in beliefs if belief.probability != 0 or belief.constraint)),
            )

    def stated(self, pair: Pair) -> float | None:
        """The edge's probability by the tables and wishes alone; None if it is unknown."""
        found = [each for each in (self._tables.belief(*pair), self._wished.get(pair)) if each is not None]
        return fmean(found) if found else 0 if self._wished and not self._tables.has_prior else None

    def is_checked(self, pair: Collection[str], draft: Draft) -> bool:
        """Not where an image is involved, since `calibrated` sees none, and would take it for a hidden cause."""
        return self.checked is not None and all(
            node not in self._images and self._images.isdisjoint(draft.parents[node]) for node in pair
        )

    def log_odds(self, move: Move, draft: Draft) -> float:
        """Of the pair after the move against before it, with 0 at the threshold for an edge."""
        a, b = move.cause, move.effect
        states: list[Pair | None] = [(a, b), None] if self._is_series else [(a, b), (b, a), None]
        checked = self.checked if self.is_checked((a, b), draft) else None
        shares = [
            (checked.probabilities or {}).get(pair, 0) if checked else self.stated(pair) for pair in states if pair
        ]
        threshold = min(max(checked.metrics["chosen_threshold"] if checked else self._threshold, _LEAST), 1 - _LEAST)
        if all(share is None for share in shares):
            shares = [threshold / 2 / len(shares)] * len(shares)
        known = [max(share or 0, _LEAST / len(shares)) for share in shares]
        linked = min(sum(share or 0 for share in shares), 1 - _LEAST) or _LEAST
        odds = max(linked, _LEAST) / (1 - linked) * (1 - threshold) / threshold
        values = [*(math.log(odds * share / max(known)) + 1e-9 for share in known), 0]
        if checked:
            # Its own graph has settled cycles and feedback, so it wins where nothing else speaks.
            directions = find_directions(checked.graph)
            drawn = [at for at, state in enumerate(states) if state in directions] or [-1]
            # Where it has `---`, the pair is joined and the two directions keep their odds.
            lift = max(values) + 1e-6 - max(values[at] for at in drawn)
            for at in drawn:
                values[at] += lift
        before = None if move.action == "add" else (a, b)
        return values[states.index(move.new_edge)] - values[states.index(before)]

    def _checked(self, settings: CalibratedParameters, prior: Prior) -> Result:
        return calibrated(self._context.dataset, prior, settings, self._context)

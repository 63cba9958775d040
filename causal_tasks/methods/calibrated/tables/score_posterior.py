"""Edge probabilities under one score: from the data alone, and then with each prior."""

import numpy as np

from causal_tasks.methods.calibrated.expert_noise import Witness
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore
from causal_tasks.search.order_sampling import OrderSampler

_STEPS_AFTER_A_SEARCH = 3
# Of the data alone. On small graphs they cost little, and each changes more.
_SEARCHES, _SEARCHES_IF_SMALL, _SMALL = 2, 3, 20


class Posterior:
    """`alone` has each edge's probability without a prior, with causes in rows.

    Args:
        scores: The evidence for each family.
        silent: A witness that says nothing, which leaves only the graph's density to learn.
        steps: How many steps of the sampler each average takes.
        rng: For the search and the sampler.
        start: Another score's posterior, whose graph the search starts from.
    """

    def __init__(
        self,
        scores: MarginalLikelihoodScore,
        silent: Witness,
        steps: int,
        rng: np.random.Generator,
        start: "Posterior | None" = None,
    ) -> None:
        self.scores, self._steps = scores, steps
        searches = _SEARCHES_IF_SMALL if scores.columns <= _SMALL else _SEARCHES
        if start is None:
            self._graphs = OrderSampler(scores, rng.permutation(scores.columns).tolist())
        else:
            self._graphs = start._graphs.fork(scores=scores)
        self.alone, drawn = self._average(self._graphs, silent, silent.sceptical_weights(), searches, rng)
        self._drawn = drawn[-1]

    def given(self, witness: Witness, rng: np.random.Generator) -> np.ndarray:
        """Each edge's probability with this testimony, whose reliability is first judged by the data's own graph."""
        return self.sampled(witness, rng)[0]

    def sampled(self, witness: Witness, rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
        """As `given`, with the graphs that were drawn."""
        graphs = self._graphs.fork(witness.constraints.required)
        return self._average(graphs, witness, witness.draw_weights(self._drawn, rng), 1, rng)

    def _average(
        self, graphs: OrderSampler, witness: Witness, weights: np.ndarray, searches: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        for _ in range(searches):
            graphs.explore(weights, rng)
            for _ in range(_STEPS_AFTER_A_SEARCH):
                weights = witness.draw_weights(graphs.step(weights, rng)[0], rng)
        total, drawn = np.zeros_like(weights), []
        for _ in range(self._steps):
            graph, chances = graphs.step(weights, rng)
            weights = witness.draw_weights(graph, rng)
            total += chances
            drawn.append(graph)
        return np.clip(total / self._steps, 0, 1), drawn

"""GES: Andrey's search, on its linear Gaussian score or on any of ours."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from andrey.core.knowledge import mpdag, resolve
from andrey.core.orient import to_structure
from andrey.core.score import BICScore
from andrey.search._parallel_ges import run_ges
from andrey.search.ges import _reform_cpdag, required_dag

from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.methods.adapters.andrey import fix_andrey_settings, graph_of, knowledge_of
from causal_tasks.methods.score_based.local_scores import Fits, shared_fits
from causal_tasks.methods.score_based.parameters import GesParameters, tag_score_based
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior


class _Deviance:
    """Our scores as the library wants them: lower is better."""

    def __init__(self, fits: Fits, penalty: float) -> None:
        self._fits, self._penalty = fits, penalty

    def score(self, node: int, parents: Sequence[int]) -> float:
        return -2 * self._fits.score(node, parents, self._penalty)

    def score_many(self, node: int, parent_sets: Sequence[Sequence[int]]) -> list[float]:
        return [self.score(node, parents) for parents in parent_sets]


@fix_andrey_settings()
def ges(dataset: Dataset, prior: Prior | None, parameters: GesParameters, context: Context) -> Result:
    """Greedy equivalence search (Chickering, 2002)."""
    constraints, size = Constraints(prior, dataset.names), len(dataset.names)
    if parameters.reference and not constraints:
        from causal_tasks.methods.score_based.references import reference_ges

        return Result(reference_ges(dataset, parameters))
    score: Any = None
    # It refuses dependent columns, which a resample can have.
    with suppress(ValueError):
        score = parameters.score == "bic" and BICScore(standardised(dataset.values), lambda_value=parameters.penalty)
    score = score or _Deviance(shared_fits(parameters, context), parameters.penalty)
    known = resolve(knowledge_of(constraints), size, None, method="ges") if constraints else None
    start = _reform_cpdag(required_dag(known)) if known else np.zeros((size, size), np.int8)
    found = run_ges(start, score, size, None, workers=1, ranks=list(range(size)), constraints=known)
    return Result(graph_of(dataset.names, to_structure(mpdag(found, known) if known else found, kind="cpdag")))


GES = Method(ges, GesParameters, tags=tag_score_based, handles=("constraints", "determined"))

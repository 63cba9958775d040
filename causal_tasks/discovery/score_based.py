"""GES and BOSS, through causal-learn. Its GES takes no constraints, so under those andrey's runs."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
from causallearn.score.LocalScoreFunction import local_score_BIC_from_cov
from causallearn.search.PermutationBased.BOSS import better_mutation
from causallearn.search.PermutationBased.gst import GST
from causallearn.search.ScoreBased.GES import ges as causal_learn_ges
from pydantic import Field

from causal_tasks.data.checks import check_is_continuous, check_is_discrete
from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.discovery.bdeu import Bdeu
from causal_tasks.discovery.constraints import Constraints
from causal_tasks.discovery.families import Deterministic
from causal_tasks.discovery.method import Context, Method, MethodParameters, Result
from causal_tasks.discovery.third_party import from_endpoints, quietly
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import UNDIRECTED, Graph
from causal_tasks.independence.contingency import MAX_LEVELS
from causal_tasks.priors.prior import Prior

_CERTAINTY = 100
_PENALTY = "a multiple of BIC's penalty; larger gives fewer edges"


class ScoreParameters(MethodParameters):
    score: Literal["bic", "bdeu"] = "bic"
    penalty: float = Field(default=1.0, gt=0, description=_PENALTY)

    def check_data(self, dataset: Dataset) -> None:
        if self.score == "bdeu":
            if dataset.design.groups is not None:
                raise InputError(
                    "The score 'bdeu' cannot allow for `group`. Use 'calibrated', or 'pc' with `test: chisq`."
                )
            check_is_discrete(dataset, MAX_LEVELS, "the score 'bdeu'", "Use `score: bic` if all are numbers.")
        else:
            check_is_continuous(dataset, "the score 'bic'", "Or use `score: bdeu` if all are categories.")

    def bic(self) -> dict[str, float]:
        """causal-learn's settings. Its score is half of BIC."""
        return {"lambda_value": self.penalty / 2}


class GesParameters(ScoreParameters, Deterministic):
    def revision(self, dataset: Dataset) -> str:
        return " with a finite prior" if self.score == "bdeu" and len(dataset.names) == 2 else ""


class BossParameters(ScoreParameters):
    penalty: float = Field(default=4.0, gt=0, description=_PENALTY)
    restarts: int | None = Field(
        default=None, ge=1, le=10_000, description="random starts; null: 200 / columns, from 2 to 20"
    )


def ges(dataset: Dataset, prior: Prior | None, parameters: GesParameters, context: Context) -> Result:
    """Greedy equivalence search (Chickering, 2002)."""
    if constraints := Constraints(prior, dataset.names):
        return Result(_constrained_ges(dataset, parameters, constraints))
    if parameters.score == "bdeu" and len(dataset.names) == 2:
        # There causal-learn's score takes log 0, and there are only two classes to compare.
        score = Bdeu(dataset.values)
        return Result(Graph(dataset.names, [(*dataset.names, UNDIRECTED)] * (score(0, [1]) > score(0, []))))
    with quietly():
        if parameters.score == "bdeu":
            found = causal_learn_ges(np.array(dataset.values), "local_score_BDeu")
        else:
            found = causal_learn_ges(
                standardised(dataset.values), "local_score_BIC_from_cov", parameters=parameters.bic()
            )
    return Result(from_endpoints(dataset.names, found["G"].graph))


def _constrained_ges(dataset: Dataset, parameters: GesParameters, constraints: Constraints) -> Graph:
    import andrey

    from causal_tasks.discovery.andrey_forms import graph_of, knowledge_of

    values, settings = standardised(dataset.values), dict[str, Any](lambda_value=parameters.penalty)
    if parameters.score == "bdeu":
        values = np.column_stack([np.unique(column, return_inverse=True)[1] for column in dataset.values.T])
        settings = {"score_func": "local_score_BDeu", "max_categories": MAX_LEVELS}
    with quietly():
        return graph_of(dataset.names, andrey.ges(values, knowledge=knowledge_of(constraints), **settings).structure)


def boss(dataset: Dataset, prior: Prior | None, parameters: BossParameters, context: Context) -> Result:
    """Best order score search (Andrews et al., 2023)."""
    names, score = dataset.names, _local_score(dataset, parameters)
    if constraints := Constraints(prior, names):
        score = partial(_constrained_score, score, constraints, _CERTAINTY * dataset.rows)
    # causal-learn's own loop always starts from the columns' order. Its trees keep their scores between starts.
    trees = [GST(node, SimpleNamespace(data=dataset.values, score_nocache=score)) for node in range(len(names))]
    starts = parameters.restarts or min(max(200 // len(names), 2), 20)
    found = (_climbed(trees, constraints, context.stream("boss", str(start))) for start in range(starts))
    # Rounded, so that the first of equivalent graphs wins.
    _, arrows = max(found, key=lambda each: round(each[0], 5))
    return Result(constraints.class_of(Graph(names, [(names[parent], names[child]) for parent, child in arrows])))


def _constrained_score(
    score: Callable[[int, Sequence[int]], float],
    constraints: Constraints,
    weight: float,
    child: int,
    parents: Sequence[int],
) -> float:
    """`weight` is more than any evidence, so the search neither drops a required edge nor adds a forbidden one."""
    required, forbidden = (int(each[parents, child].sum()) for each in (constraints.required, constraints.forbidden))
    return score(child, parents) + weight * (required - forbidden)


def _local_score(dataset: Dataset, parameters: ScoreParameters) -> Callable[[int, Sequence[int]], float]:
    if parameters.score == "bdeu":
        return Bdeu(dataset.values)
    # The ridge keeps the score finite where a resample has left a column constant.
    covariance = np.cov(standardised(dataset.values).T, ddof=0) + 1e-14 * np.eye(len(dataset.names))
    data, settings = (covariance, dataset.rows), parameters.bic()
    return lambda child, parents: float(local_score_BIC_from_cov(data, child, parents, settings))


def _climbed(
    trees: Sequence[GST], constraints: Constraints, rng: np.random.Generator
) -> tuple[float, list[tuple[int, int]]]:
    """The score and the arrows of a local optimum, from a random order."""
    order, before = rng.permutation(len(trees)).tolist(), -np.inf
    order = constraints.ordered(order) if constraints else order
    while True:
        parents: dict[int, list[int]] = {node: [] for node in order}
        total = sum(trees[node].trace(order[:at], parents[node]) for at, node in enumerate(order))
        moved = total > before and sum(better_mutation(node, order, trees) for node in rng.permutation(order).tolist())
        if not moved:
            return total, [(parent, child) for child, found in parents.items() for parent in found]
        before = total


GES = Method(ges, GesParameters, handles=("constraints",))
BOSS = Method(boss, BossParameters, version=2, handles=("constraints",))

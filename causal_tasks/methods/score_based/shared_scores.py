"""This module builds the score that a method's parameters name, and shares its fits among all runs on the same data."""

from typing import TYPE_CHECKING

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.methods.score_based.parameters import ScoreParameters
from causal_tasks.scores.bdeu import BdeuScore
from causal_tasks.scores.bic import BicScore, DegenerateGaussianScore
from causal_tasks.scores.kernel_score import KernelScore
from causal_tasks.scores.local_score import LocalScore
from causal_tasks.scores.multinomial import MultinomialScore
from causal_tasks.scores.penalised_score import PenalisedScore

if TYPE_CHECKING:
    from causal_tasks.search.family_table import FamilyTable


def get_shared_score(parameters: ScoreParameters, context: Context) -> LocalScore:
    """Return the score at the parameters' penalty. Its fits are shared among methods, penalties and constraints."""
    score = context.shared(f"score {parameters.score}", lambda: _make_score(parameters.score, context.dataset))
    return score.copy_with_penalty(parameters.penalty)


def get_shared_table(parameters: ScoreParameters, context: Context) -> "FamilyTable":
    """Return the family table of the parameters' score and penalty, for a search over orders.

    Only the latest table is kept, since tuning the penalty would otherwise keep hundreds.
    """
    # The table loads Numba, which GES does not need.
    from causal_tasks.search.family_table import FamilyTable

    score = get_shared_score(parameters, context)
    tables = context.shared("family tables", dict[tuple[str, float], FamilyTable])
    table_key = (parameters.score, parameters.penalty)
    if table_key not in tables:
        tables.clear()
        tables[table_key] = FamilyTable(score)
    return tables[table_key]


def _make_score(name: str, dataset: Dataset) -> PenalisedScore:
    if name == "bic":
        return BicScore(dataset)
    if name == "bdeu":
        return BdeuScore(dataset.values)
    if name == "multinomial":
        return MultinomialScore(dataset.values)
    if name == "kernel":
        return KernelScore(dataset)
    return DegenerateGaussianScore(dataset)

"""This module computes all that a table says without a prior, once for each table and seed."""

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.row_dependence import find_row_structure
from causal_tasks.methods.calibrated.tables.fit_checks import check_fit
from causal_tasks.methods.calibrated.tables.score_posterior import ScorePosterior
from causal_tasks.randomness import derive_rng
from causal_tasks.scores.usable_rows import make_score_on_usable_rows

# Counting no more rows than this asks for a partial correlation of about 0.14, however long the table is.
_MAX_RANK_ROWS = 300
# The view of values counts at least this many rows, however dependent they are.
_MIN_EFFECTIVE_ROWS = 20


class TableAnalysis:
    """A `TableAnalysis` holds a posterior over graphs for each of two views of a table, with checks of its model.

    Args:
        dataset: The table, with its rows in their order.
        flexible: Whether the view of values may fit curves and non-normal noise.
        penalty: A multiple of BIC's penalty.
        steps: The number of steps of the sampler in each average.
        seed: The seed of the searches and samplers.

    Attributes:
        dataset: The table.
        row_structure: The ways in which the rows depend on each other.
        ranks: The posterior of a score that is linear in the normal scores of the adjusted rows, and tempered. It is
            hard to mislead, but blind to curves and to the directions that they show.
        values: The posterior of a score that fits additive noise to the values as they are, at the weight of the
            effective rows. It is far sharper where that model holds, and confidently wrong where it does not.
        rank_checks: The checks of the residuals of `ranks`.
        value_checks: The checks of the residuals of `values`.
    """

    def __init__(self, dataset: Dataset, flexible: bool, penalty: float, steps: int, seed: int) -> None:
        self.dataset = dataset
        self.row_structure = find_row_structure(dataset, seed)
        rng = derive_rng(seed, "calibrated, data alone")

        adjusted = self.row_structure.adjusted
        rank_weight = min(_MAX_RANK_ROWS / adjusted.rows, 1)
        rank_score = make_score_on_usable_rows(adjusted, flexible=False, penalty=penalty, weight=rank_weight, rng=rng)
        self.ranks = ScorePosterior(rank_score, "ranks", dataset.names, steps, rng)

        effective_rows = max(self.row_structure.effective_rows, _MIN_EFFECTIVE_ROWS)
        value_weight = min(effective_rows / dataset.rows, 1)
        value_score = make_score_on_usable_rows(dataset, flexible, penalty, value_weight, rng)
        self.values = ScorePosterior(value_score, "values", dataset.names, steps, rng, start=self.ranks)

        self.rank_checks = check_fit(rank_score, self.ranks.without_prior)
        self.value_checks = check_fit(value_score, self.values.without_prior)

    @property
    def metrics(self) -> dict[str, float]:
        """These metrics give the figures behind the notes on the table's rows and columns."""
        structure = self.row_structure
        return {
            "effective_rows": round(structure.effective_rows),
            "row_groups": max(structure.batches, structure.clusters),
            "outlying_rows": structure.outliers,
            "misfit_columns": int(self.value_checks.is_misfit.sum()),
        }

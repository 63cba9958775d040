"""All that the data say before a prior is heard, computed once for a table and a seed."""

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.row_dependence import find_row_structure
from causal_tasks.methods.calibrated.expert_noise import Witness
from causal_tasks.methods.calibrated.tables.fit_checks import check_fit
from causal_tasks.methods.calibrated.tables.score_posterior import Posterior
from causal_tasks.randomness import derive_rng
from causal_tasks.scores.usable_rows import make_score_on_usable_rows

# Counting no more rows than this asks for a partial correlation of about 0.14, however long the table is.
MOST_RANK_ROWS = 300
_LEAST_ROWS = 20


class Posteriors:
    """Two posteriors, each with checks of its model.

    `ranks` is linear in the normal scores of the adjusted rows, and tempered. It is hard to mislead, but blind to
    curves and to the directions that they show. `values` fits additive noise to the values as they are, at the
    weight of the effective rows: it is far sharper where that model holds, and confidently wrong where it does not.

    Args:
        dataset: The table, with its rows in their order.
        flexible: Whether `values` may fit curves and non-normal noise.
        penalty: A multiple of BIC's penalty.
        steps: Of the sampler, for each average.
        seed: For the searches and samplers.
    """

    def __init__(self, dataset: Dataset, flexible: bool, penalty: float, steps: int, seed: int) -> None:
        self.dataset, self.flexible, self.seed = dataset, flexible, seed
        self.rows = rows = find_row_structure(dataset, seed)
        rng, silent = derive_rng(seed, "calibrated, data alone"), Witness(None, dataset.names, 0)
        linear = make_score_on_usable_rows(
            rows.adjusted, False, penalty, min(MOST_RANK_ROWS / rows.adjusted.rows, 1), rng
        )
        self.ranks = Posterior(linear, silent, steps, rng)
        weight = min(max(rows.effective_rows, _LEAST_ROWS) / dataset.rows, 1)
        sharp = make_score_on_usable_rows(dataset, flexible, penalty, weight, rng)
        self.values = Posterior(sharp, silent, steps, rng, self.ranks)
        self.rank_checks = check_fit(self.ranks.scores, self.ranks.alone)
        self.value_checks = check_fit(self.values.scores, self.values.alone)

"""`effect` runs on the catalogue's four randomised trials, beside each experiment's plain regression slope. It runs
once under the trial's reference graph, and once adjusted for the columns that came before the treatment. Brackets hold
95% intervals.

In `hiv_incentive_trial` the slope and the effect of one unit more are different quantities, since the incentive's
effect levels off.
"""

from collections.abc import Iterator

import statsmodels.api as sm

from benchmarks.tables import Table
from causal_tasks import effect, load_table

TITLE = "Randomised trials"

_CAUSES_AND_OUTCOMES = {
    "crop_insurance_trial": ("default", "takeup_survey"),
    "hiv_incentive_trial": ("tinc", "got"),
    "job_search_trial": ("treat", "job_seek"),
    "job_training_trial": ("treat", "re78"),
}


def run() -> Iterator[Table]:
    """Estimate the effect of each trial's treatment in three ways."""
    table = Table(["trial", "experiment's slope", "under its graph", "adjusted for what came before"])
    for name, (cause, outcome) in _CAUSES_AND_OUTCOMES.items():
        trial = load_table(name)
        frame = trial.frame.dropna()
        slope = sm.OLS(frame[outcome], sm.add_constant(frame[cause])).fit().params[cause]
        earlier_columns = [column for column in frame if (cause, column) in trial.graph.forbidden]
        adjusted_graph = [(column, outcome) for column in (cause, *earlier_columns)]
        results = [effect(frame, cause, outcome, graph) for graph in (trial.graph, adjusted_graph)]
        cells = [f"{result.estimate:.4g} ({result.low:.3g} to {result.high:.3g})" for result in results]
        table.add_row(name, f"{slope:.4g}", *cells)
    yield table

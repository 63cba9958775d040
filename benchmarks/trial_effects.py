"""`effect` on the catalogue's randomised trials, beside each experiment's plain regression slope."""

import statsmodels.api as sm

from benchmarks.cases import print_header, print_row
from causal_tasks import effect, load_table

TRIALS = {
    "crop_insurance_trial": ("default", "takeup_survey"),
    "hiv_incentive_trial": ("tinc", "got"),
    "job_search_trial": ("treat", "job_seek"),
    "job_training_trial": ("treat", "re78"),
}


def main() -> None:
    print_header("trial", "experiment's slope", "under its graph", "adjusted for what came before")
    for name, (cause, outcome) in TRIALS.items():
        table = load_table(name)
        frame = table.frame.dropna()
        slope = sm.OLS(frame[outcome], sm.add_constant(frame[cause])).fit().params[cause]
        before = [column for column in frame if (cause, column) in table.graph.forbidden]
        adjusted = [(cause, outcome), *((column, outcome) for column in before)]
        found = (effect(frame, cause, outcome, graph) for graph in (table.graph, adjusted))
        print_row(name, f"{slope:.4g}", *(f"{each.estimate:.4g} ({each.low:.3g} to {each.high:.3g})" for each in found))


if __name__ == "__main__":
    main()

"""The preset `robustness`, with `robust: false` beside it, at the greater strength of each violation."""

from benchmarks.calibrated_tables import METHODS, parser_for, print_table, probability_scores, results_of
from causal_tasks.data.simulation.violations import Violations


def main() -> None:
    more = [{"method": "calibrated", "robust": False, "prior": "good-expert"}]
    results = results_of("robustness", more, parser_for(__doc__).parse_args().workspace)
    strength = results[[f"simulate.{name}" for name in Violations.model_fields]].max(axis=1).fillna(0)
    is_greatest = strength == strength.groupby(results.dataset).transform("max")
    for label, part in (("The greater strength", results[is_greatest]), ("The lesser", results[~is_greatest])):
        means = part.pivot_table("f1", "dataset", ["prior", "method"], sort=False)
        table = means["good-expert"][METHODS].assign(
            **{"no prior": means["none", "calibrated"], "poor expert": means["poor-expert", "calibrated"]}
        )
        table.loc["mean of the broken"] = table.drop("clean", errors="ignore").mean()
        print(label)
        print_table(table, 3)
        print_table(probability_scores(part[part.dataset != "clean"]), 3)


if __name__ == "__main__":
    main()

"""The preset `real`, with `robust: false` and `prior_average`. DATA holds the tables, a folder for each.

Those two take no time series, and so get every table as independent rows.
"""

from pathlib import Path

import pandas as pd

from benchmarks.calibrated_tables import METHODS, parser_for, print_table, probability_scores, results_of

# The tables that were looked at while the method was designed. No weight was fitted to any real table.
DEVELOPMENT = (
    "arctic_sea_ice",
    "dairy_prices",
    "danube_floods",
    "it_message_queue",
    "it_web_server",
    "sachs",
    "sachs_interventions",
)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    arguments = parser.parse_args()
    more = [
        {"method": "calibrated", "robust": False, "prior": ["own", "good-expert"]},
        {"method": "prior_average", "test": "mixed", "prior": ["own", "good-expert", "poor-expert"]},
    ]
    as_rows = {"name": "real-as-rows", "datasets": [{"tables": ".", "time": None}], "methods": more}
    results = pd.concat(
        [results_of("real", [], arguments.workspace, arguments.data, each) for each in ({}, as_rows)], ignore_index=True
    )
    results["tables"] = results.dataset.isin(DEVELOPMENT).map({True: "development", False: "held out"})
    results["run"] = results["prior.run"].fillna("")
    runs = results.pivot_table("f1", ["prior", "tables", "dataset", "run"], "method")[METHODS]
    by_table = runs.groupby(["prior", "tables", "dataset"]).mean()
    print_table(by_table.groupby("prior").mean())
    print_table(by_table.groupby(["tables", "prior"]).mean())
    print_table(runs)
    for label, part in (("all tables", results), *results.groupby("tables")):
        print(label)
        print_table(probability_scores(part))


if __name__ == "__main__":
    main()

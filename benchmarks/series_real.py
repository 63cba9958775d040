"""The real time series in DATA, under every method for series: directed F1 of the summary graph."""

from pathlib import Path

from benchmarks.calibrated_tables import parser_for, print_table, probability_scores
from sweeps import run_sweep

TIMES = {
    "arctic_sea_ice": "rows",
    "it_message_queue": "timestamp",
    "it_web_server": "timestamp",
    "dairy_prices": "date",
}
CMA = {"method": "cma", "global_phase": False, "fit": "linear"}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    arguments = parser.parse_args()
    expert = {"source": "simulated_expert", "precision": 0.8, "recall": 0.8, "errors": "llm_like"}
    document = {
        "name": "series-benchmark",
        "seeds": 5,
        "datasets": [{"tables": name, "time": time} for name, time in TIMES.items()],
        "priors": {"own": {"source": "folder"}, "good-expert": expert},
        "methods": [
            {"method": ["granger", "var_lingam", "pcmci_plus", "pc", "calibrated"]},
            {"method": ["prior_only", "pc_prior", "calibrated"], "prior": ["own", "good-expert"]},
            {**CMA, "prior": "own"},
        ],
        "tracking": "summaries",
    }
    results = run_sweep(document, arguments.workspace, data=arguments.data)
    if (failed := results[results.status != "ok"]).size:
        raise SystemExit(f"Some trials did not succeed:\n{failed[['dataset', 'method', 'error']].to_string()}")
    results = results.assign(prior=results.prior.fillna("").replace("", "none"), run=results["prior.run"].fillna(""))
    runs = results.pivot_table("f1", ["prior", "dataset", "run"], "method")
    print_table(runs)
    print_table(runs.groupby(["prior", "dataset"]).mean().groupby("prior").mean())
    print_table(probability_scores(results))


if __name__ == "__main__":
    main()

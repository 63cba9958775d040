"""The tables of docs/papers.md, from a workspace in which the `sgb-*` presets have run.

A cell is our mean F1 with its 95% interval over seeds, then the paper's F1 in brackets where it gives one.
"""

import argparse
from collections.abc import Mapping, Sequence

import pandas as pd

from benchmarks.cases import print_row
from dashboards.statistics.summary import estimate
from sweeps import load_results

GRAPHS = ("covid_respiratory", "alzheimers", "sweden_transport", "random_63_138")
# A label, the columns that select its trials, and the paper's figures in the order of GRAPHS.
Row = tuple[str, Mapping[str, object], Sequence[float | None]]


def method(name: str, **parameters: object) -> dict[str, object]:
    return {"method": name, **{f"method.{key}": value for key, value in parameters.items()}}


# The paper's table 4 (MLP) and table 9 (linear).
MAIN = [
    ("`ges`", method("ges"), (0.14, 0.06, 0.27), (0.18, 0.26, 0.25)),
    ("`pc`, Fisher-z", method("pc", test="fisherz"), (0.07, 0.51, 0.57, 0.04), (0.37, 0.47, 0.57, 0.03)),
    ("`pc`, KCI", method("pc", test="kci"), (0.15, 0.27, 0.33, 0.02), (0.26, 0.48, 0.72, 0.02)),
    ("`fci`", method("fci"), (0.20, 0.32, 0.38, 0.03), (0.13, 0.25, 0.44, 0.01)),
    ("`notears`", method("notears", standardise=True), (), (0.11, 0.20, 0.18)),
    ("`notears`, raw", method("notears", standardise=False), (), ()),
    ("`ica_lingam`", method("ica_lingam", standardise=True), (0.28, 0.55, 0.59, 0.01), (0.22, 0.15, 0.25, 0.07)),
    ("`ica_lingam`, raw", method("ica_lingam", standardise=False), (), ()),
    ("`direct_lingam`", method("direct_lingam", standardise=True), (0.15, 0.17, 0.55), (0.24, 0.24, 0.21, 0.05)),
    ("`anm`", method("anm"), (0.28, 0.20, 0.21, 0.04), (0.22, 0.19, None, 0.07)),
    ("`prior_only`", method("prior_only"), (0.60, 0.56, 0.31, 0.05), (0.60, 0.56, 0.31, 0.05)),
    ("`pc_prior`, Fisher-z", method("pc_prior", test="fisherz"), (0.71, 0.66, 0.67, 0.07), (0.56, 0.60, 0.64, 0.06)),
    ("`pc_prior`, KCI", method("pc_prior", test="kci"), (0.60, 0.73, 0.50, 0.06), (0.61, 0.68, 0.72, 0.05)),
    ("*control:* `random`", method("random"), (), ()),
    ("*control:* `var_sort`", method("var_sort"), (), ()),
    ("*oracle:* `true_cpdag`", method("true_cpdag"), (), ()),
]
PRUNED = {0.05: (0.67, 0.65, 0.60), 0.1: (0.63, 0.62, 0.63), 0.25: (0.52, 0.53, 0.55), 0.5: (0.31, 0.50, 0.27)}
NEGATIVE = {0: (0.63, 0.62, 0.67), 0.25: (0.61, 0.58), 0.5: (0.50, 0.55), 0.75: (0.56, 0.54), 1: (0.60, 0.56)}
# Preset, label, the column and value that select it, and the paper's figures for PC and for the hybrid.
ABLATIONS = [
    ("depth", "3 layers", "simulate.layers", 3, (0.07, 0.51), (0.71, 0.66)),
    ("depth", "5 layers", "simulate.layers", 5, (0.30, 0.43), (0.63, 0.68)),
    ("noise", "noise N(0, 0.1)", "simulate.noise.kind", "normal", (0.37, 0.38), (0.63, 0.62)),
    ("noise", "noise U(0, 1)", "simulate.noise.kind", "uniform", (0.40, 0.45), (0.70, 0.62)),
    ("initialisation", "weights N(0, 1)", "simulate.weights.kind", "normal", (0.28, 0.36), (0.63, 0.54)),
    ("initialisation", "Xavier weights", "simulate.weights.kind", "xavier", (0.39, 0.43), (0.68, 0.60)),
    ("coefficients", "linear, N(0, 2)", "simulate.weights.kind", "normal", (0.16, 0.43), (0.68, 0.63)),
    ("coefficients", "linear, U(-1, 1)", "simulate.weights.kind", "uniform", (0.36, 0.54), (0.62, 0.64)),
]


def cell(results: pd.DataFrame, selection: Mapping[str, object], printed: float | None) -> str:
    trials = results[(results[list(selection)] == pd.Series(selection)).all(axis=1)]
    succeeded, parts = trials[trials.status == "ok"], []
    if len(succeeded):
        found = estimate(list(succeeded.f1))
        parts.append(f"{found.mean:.2f}" + ("" if found.half_width is None else f" ± {found.half_width:.2f}"))
    if len(succeeded) < len(trials):
        parts.append(f"[{len(trials) - len(succeeded)} of {len(trials)} failed]")
    return " ".join(parts + ([] if printed is None else [f"({printed:.2f})"]))


def table(title: str, results: pd.DataFrame, rows: Sequence[Row]) -> None:
    graphs = [graph for graph in GRAPHS if graph in set(results.dataset)]
    print(f"## {title}\n")
    print_row("", *graphs)
    print("|---" * (len(graphs) + 1) + "|")
    for label, selection, printed in rows:
        figures = dict(zip(GRAPHS, printed, strict=False))
        cells = [cell(results, {**selection, "dataset": graph}, figures.get(graph)) for graph in graphs]
        if any(cells):
            print_row(label, *cells)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace")
    workspace = parser.parse_args().workspace

    def load(*presets: str) -> pd.DataFrame:
        return pd.concat([load_results(f"sgb-{name}", workspace).assign(preset=name) for name in presets])

    for column, (mechanism, title) in enumerate([("mlp", "MLP data (table 4)"), ("linear", "Linear data (table 9)")]):
        rows = [(label, {**picked, "simulate.mechanism": mechanism}, paper[column]) for label, picked, *paper in MAIN]
        table(title, load(mechanism, "random-63"), rows)
    rows = [("none", method("pc_prior", prune_fraction=0), (0.71, 0.66, 0.67))]
    for rule in ("lowest_p", "highest_p"):
        for share, paper in PRUNED.items():
            picked = method("pc_prior", prune_fraction=share, prune=rule)
            rows.append((f"{share:.0%}, `{rule}`", picked, paper if rule == "lowest_p" else ()))
    table("Pruning (table 5)", load("pruning"), rows)
    rows = [("`pc`", method("pc"), (None, None, 0.57))]
    for share, paper in NEGATIVE.items():
        rows.append((f"{share:.0%} negative", {"prior": "matched", "method.negative_fraction": share}, paper))
    rows.append(("published forbidden edges", {"prior": "with_forbidden"}, (None, None, 0.70)))
    table("Negative priors (tables 7 and 8)", load("negative-priors"), rows)
    rows = [
        (f"{label}, `{name}`", {"preset": preset, column: value, "method": name}, figures)
        for preset, label, column, value, *paper in ABLATIONS
        for name, figures in zip(("pc", "pc_prior"), paper, strict=True)
    ]
    table("Other simulators (tables 10 and 11)", load("depth", "noise", "initialisation", "coefficients"), rows)


if __name__ == "__main__":
    main()

"""The random-feature test: PC's time as rows grow, and how often a true null is rejected at 0.05."""

import numpy as np

from benchmarks.cases import data_for, print_header, print_row, timed
from causal_tasks import discover, score
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.independence import make_test


def false_rejections(rows: int, depth: int, noise: float, repeats: int) -> str:
    """x and y are independent given z, of which each is a kinked, nonlinear function."""
    rejected = 0
    for seed in range(repeats):
        rng = np.random.default_rng([seed, rows])
        z = rng.normal(size=(rows, depth))
        signal = 2 * np.maximum(z @ rng.uniform(size=(depth, 2)), 0) + np.tanh(z @ rng.normal(size=(depth, 2)))
        values = np.column_stack([signal + noise * rng.normal(size=(rows, 2)), z])
        rejected += make_test("rcot", values, seed=seed).p_value(0, 1, range(2, 2 + depth)) < 0.05
    return f"{rejected}/{repeats}"


def main() -> None:
    truth = load_graph("sweden_transport").graph.as_complete()
    print_header("rows", "PC (s)", "tests", "µs per test and row", "skeleton F1")
    for rows in (1_000, 10_000, 100_000):
        result, seconds = timed(discover, data_for(truth, 0, mechanism="mlp", rows=rows).to_frame(), test="rcot")
        tests, f1 = result.metrics["tests"], score(result.graph, truth).values["skeleton_f1"]
        print_row(f"{rows:,}", f"{seconds:.1f}", tests, f"{1e6 * seconds / tests / rows:.2f}", f"{f1:.2f}")
    print()
    print_header("rows", "noise sd", "1 conditioning column", "2", "4")
    for rows, repeats in ((1_000, 200), (100_000, 20)):
        for noise in (1, 0.2):
            print_row(f"{rows:,}", noise, *(false_rejections(rows, depth, noise, repeats) for depth in (1, 2, 4)))


if __name__ == "__main__":
    main()

"""The `sgb-*` presets that need no LLM repeat the experiments of *Realizing LLMs' Causal Potential Requires
Science-Grounded, Novel Benchmarks*. A cell is our mean F1 ± its 95% interval over 10 seeds (3 at 63 nodes), with **the
paper's figure in brackets** where it gives one.

Our prior is a simulated expert with the precision and recall that the paper reports for its LLM, so `prior_only` agrees
by construction. We standardise the data, except in the rows marked raw. `random_63_138` is random graphs of the size of
the paper's largest graph, and not that graph. The paper prunes the edges with the lowest p-values, and both rules are
shown.
"""

import argparse
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.sweep_results import add_workspace_option
from benchmarks.tables import Table
from dashboards.statistics.summary import estimate_mean
from sweeps import run_sweep
from sweeps.spec.document import load_spec

TITLE = "Science-grounded benchmarks"

_GRAPHS = ("covid_respiratory", "alzheimers", "sweden_transport", "random_63_138")
_SIMULATOR_PRESETS = ("depth", "noise", "initialisation", "coefficients")
_PRESETS = ("mlp", "linear", "random-63", "pruning", "negative-priors", *_SIMULATOR_PRESETS)
# The paper's figures come in the order of `_GRAPHS`. None, or a short tuple, means that it gives no figure.
_Figures = Sequence[float | None]
# A selection gives the values of the columns by which some trials are picked.
_Selection = Mapping[str, object]


class _Row(NamedTuple):
    label: str
    selection: _Selection
    paper: _Figures = ()


class _Method(NamedTuple):
    """A `_Method` has the paper's figures for MLP data (its table 4) and for linear data (its table 9)."""

    label: str
    selection: _Selection
    mlp: _Figures = ()
    linear: _Figures = ()


class _Simulator(NamedTuple):
    """A `_Simulator` is one value of a column in a preset, with the paper's figures for PC and for the hybrid."""

    preset: str
    label: str
    column: str
    value: object
    pc: _Figures
    pc_prior: _Figures


def _select(method: str, **parameters: object) -> _Selection:
    return {"method": method, **{f"method.{name}": value for name, value in parameters.items()}}


_METHODS = [
    _Method("`ges`", _select("ges"), (0.14, 0.06, 0.27), (0.18, 0.26, 0.25)),
    _Method("`pc`, Fisher-z", _select("pc", test="fisherz"), (0.07, 0.51, 0.57, 0.04), (0.37, 0.47, 0.57, 0.03)),
    _Method("`pc`, KCI", _select("pc", test="kci"), (0.15, 0.27, 0.33, 0.02), (0.26, 0.48, 0.72, 0.02)),
    _Method("`fci`", _select("fci"), (0.20, 0.32, 0.38, 0.03), (0.13, 0.25, 0.44, 0.01)),
    _Method("`notears`", _select("notears", standardise=True), (), (0.11, 0.20, 0.18)),
    _Method("`notears`, raw", _select("notears", standardise=False)),
    _Method(
        "`ica_lingam`", _select("ica_lingam", standardise=True), (0.28, 0.55, 0.59, 0.01), (0.22, 0.15, 0.25, 0.07)
    ),
    _Method("`ica_lingam`, raw", _select("ica_lingam", standardise=False)),
    _Method(
        "`direct_lingam`", _select("direct_lingam", standardise=True), (0.15, 0.17, 0.55), (0.24, 0.24, 0.21, 0.05)
    ),
    _Method("`anm`", _select("anm"), (0.28, 0.20, 0.21, 0.04), (0.22, 0.19, None, 0.07)),
    _Method("`prior_only`", _select("prior_only"), (0.60, 0.56, 0.31, 0.05), (0.60, 0.56, 0.31, 0.05)),
    _Method(
        "`pc_prior`, Fisher-z", _select("pc_prior", test="fisherz"), (0.71, 0.66, 0.67, 0.07), (0.56, 0.60, 0.64, 0.06)
    ),
    _Method("`pc_prior`, KCI", _select("pc_prior", test="kci"), (0.60, 0.73, 0.50, 0.06), (0.61, 0.68, 0.72, 0.05)),
    _Method("*control:* `random`", _select("random")),
    _Method("*control:* `var_sort`", _select("var_sort")),
    _Method("*oracle:* `true_cpdag`", _select("true_cpdag")),
]
_PAPER_BY_PRUNE_FRACTION = {
    0.05: (0.67, 0.65, 0.60),
    0.1: (0.63, 0.62, 0.63),
    0.25: (0.52, 0.53, 0.55),
    0.5: (0.31, 0.50, 0.27),
}
_PAPER_BY_NEGATIVE_FRACTION = {
    0: (0.63, 0.62, 0.67),
    0.25: (0.61, 0.58),
    0.5: (0.50, 0.55),
    0.75: (0.56, 0.54),
    1: (0.60, 0.56),
}
_SIMULATORS = [
    _Simulator("depth", "3 layers", "simulate.layers", 3, (0.07, 0.51), (0.71, 0.66)),
    _Simulator("depth", "5 layers", "simulate.layers", 5, (0.30, 0.43), (0.63, 0.68)),
    _Simulator("noise", "noise N(0, 0.1)", "simulate.noise.kind", "normal", (0.37, 0.38), (0.63, 0.62)),
    _Simulator("noise", "noise U(0, 1)", "simulate.noise.kind", "uniform", (0.40, 0.45), (0.70, 0.62)),
    _Simulator("initialisation", "weights N(0, 1)", "simulate.weights.kind", "normal", (0.28, 0.36), (0.63, 0.54)),
    _Simulator("initialisation", "Xavier weights", "simulate.weights.kind", "xavier", (0.39, 0.43), (0.68, 0.60)),
    _Simulator("coefficients", "linear, N(0, 2)", "simulate.weights.kind", "normal", (0.16, 0.43), (0.68, 0.63)),
    _Simulator("coefficients", "linear, U(-1, 1)", "simulate.weights.kind", "uniform", (0.36, 0.54), (0.62, 0.64)),
]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, help="by default each preset has its own number")
    add_workspace_option(parser)


def run(seeds: int | None, workspace: Path | None) -> Iterator[Table]:
    """Run the presets, and set their F1 beside the paper's tables."""
    with tempfile.TemporaryDirectory() as folder:
        trials = pd.concat([_run_preset(preset, seeds, workspace or Path(folder)) for preset in _PRESETS])

    def select_presets(*presets: str) -> pd.DataFrame:
        return trials[trials.preset.isin(presets)]

    yield _make_table("MLP data (table 4)", select_presets("mlp", "random-63"), _list_method_rows("mlp"))
    yield _make_table("Linear data (table 9)", select_presets("linear", "random-63"), _list_method_rows("linear"))
    yield _make_table("Pruning (table 5)", select_presets("pruning"), _list_pruning_rows())
    yield _make_table("Negative priors (tables 7 and 8)", select_presets("negative-priors"), _list_negative_rows())
    yield _make_table(
        "Other simulators (tables 10 and 11)", select_presets(*_SIMULATOR_PRESETS), _list_simulator_rows()
    )


def _run_preset(preset: str, seeds: int | None, workspace: Path) -> pd.DataFrame:
    """Return the preset's trials. Those that failed are kept, because the cells count them."""
    spec = {**load_spec(f"sgb-{preset}").document, "name": f"sgb-{preset}", "tracking": "summaries"}
    if seeds:
        spec["seeds"] = seeds
    return run_sweep(spec, workspace).assign(preset=preset)


def _list_method_rows(mechanism: str) -> Iterator[_Row]:
    for method in _METHODS:
        paper = method.mlp if mechanism == "mlp" else method.linear
        yield _Row(method.label, {**method.selection, "simulate.mechanism": mechanism}, paper)


def _list_pruning_rows() -> Iterator[_Row]:
    yield _Row("none", _select("pc_prior", prune_fraction=0), (0.71, 0.66, 0.67))
    for rule in ("lowest_p", "highest_p"):
        for fraction, paper in _PAPER_BY_PRUNE_FRACTION.items():
            selection = _select("pc_prior", prune_fraction=fraction, prune=rule)
            yield _Row(f"{fraction:.0%}, `{rule}`", selection, paper if rule == "lowest_p" else ())


def _list_negative_rows() -> Iterator[_Row]:
    yield _Row("`pc`", _select("pc"), (None, None, 0.57))
    for fraction, paper in _PAPER_BY_NEGATIVE_FRACTION.items():
        yield _Row(f"{fraction:.0%} negative", {"prior": "matched", "method.negative_fraction": fraction}, paper)
    yield _Row("published forbidden edges", {"prior": "with_forbidden"}, (None, None, 0.70))


def _list_simulator_rows() -> Iterator[_Row]:
    for simulator in _SIMULATORS:
        selection = {"preset": simulator.preset, simulator.column: simulator.value}
        yield _Row(f"{simulator.label}, `pc`", {**selection, "method": "pc"}, simulator.pc)
        yield _Row(f"{simulator.label}, `pc_prior`", {**selection, "method": "pc_prior"}, simulator.pc_prior)


def _make_table(title: str, trials: pd.DataFrame, rows: Iterable[_Row]) -> Table:
    graphs = [graph for graph in _GRAPHS if graph in set(trials.dataset)]
    table = Table(["", *graphs], caption=f"#### {title}")
    for row in rows:
        paper_by_graph = dict(zip(_GRAPHS, row.paper, strict=False))
        cells = [
            _format_cell(trials, {**row.selection, "dataset": graph}, paper_by_graph.get(graph)) for graph in graphs
        ]
        if any(cells):
            table.add_row(row.label, *cells)
    return table


def _format_cell(trials: pd.DataFrame, selection: _Selection, paper_f1: float | None) -> str:
    is_selected = (trials[list(selection)] == pd.Series(selection)).all(axis=1)
    selected = trials[is_selected]
    succeeded = selected[selected.status == "ok"]
    parts = []
    if len(succeeded):
        f1 = estimate_mean(list(succeeded.f1))
        parts.append(f"{f1.mean:.2f}")
        if f1.half_width is not None:
            parts.append(f"± {f1.half_width:.2f}")
    if len(succeeded) < len(selected):
        parts.append(f"[{len(selected) - len(succeeded)} of {len(selected)} failed]")
    if paper_f1 is not None:
        parts.append(f"({paper_f1:.2f})")
    return " ".join(parts)

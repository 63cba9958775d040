"""Each of 20 cases runs `tune` for F1, with 30 trials on the default seeds, and its choice is then scored on data that
the search never saw. A case with one graph is scored on 20 new seeds. A case with several is scored on 5 seeds of other
graphs, or on other real tables, with their own priors. "Always the best" takes the setting with the highest mean in the
search, and never keeps the defaults for being within noise. The experts are simulated, and the bundled priors are
model-labelled. The last two columns give the change from the defaults.
"""

import argparse
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass
from typing import Any

import pandas as pd

from benchmarks.cases import GOOD_EXPERT_ENTRY
from benchmarks.tables import Table
from benchmarks.tuning.tuning_cost import THRESHOLD_RANGES
from sweeps import run_sweep, tune

TITLE = "What tuning gains"

_Entry = Mapping[str, Any]
# A choice that is further below the defaults than this counts as a loss.
_TOLERATED_LOSS = 0.02
_FIRST_UNSEEN_SEED = 100
_PRIORS = {
    "moderate expert": {"source": "simulated_expert", "precision": 0.69, "recall": 0.47},
    "good expert": GOOD_EXPERT_ENTRY,
    "bundled": {"source": "bundled"},
}
_PENALTY = {"penalty": {"low": 0.25, "high": 16, "log": True}}
_SPACES = {
    "pc": {name: THRESHOLD_RANGES[name] for name in ("alpha", "prune_fraction")},
    "pc_prior": THRESHOLD_RANGES,
    "prior_only": {"prior_threshold": {"low": 0.1, "high": 0.9}},
    "prior_average": {"prior_weight": {"low": 0, "high": 1}, "edge_threshold": {"low": 0.1, "high": 0.9}},
    "ges": _PENALTY,
    "boss": _PENALTY,
    "flop": _PENALTY,
}
# All these graphs and tables have a bundled prior.
_SEARCHED_GRAPHS = ("alzheimers", "keeley_fire_plants", "permafrost", "sweden_transport")
_UNSEEN_GRAPHS = ("covid_respiratory", "electrolyser_safety", "theme_park_waits", "water_weeds")
_SEARCHED_TABLES = ("auto_mpg", "concrete_strength", "keeley_fire_plants")
_UNSEEN_TABLES = ("danube_floods", "sangiovese", "theme_park_waits")


@dataclass(frozen=True)
class _Case:
    """A `_Case` is a method with its prior, the data sets of its search, and any others on which it is scored."""

    method: _Entry
    data: str
    searched: Sequence[_Entry]
    unseen: Sequence[_Entry] = ()


def _simulate(graphs: Sequence[str], mechanism: str, rows: int) -> list[_Entry]:
    return [{"graph": graph, "simulate": {"mechanism": mechanism, "rows": rows}} for graph in graphs]


def _on_one_graph(graph: str, mechanism: str, rows: int, **method: Any) -> _Case:
    return _Case(method, f"{graph}, {mechanism}, {rows:,} rows", _simulate([graph], mechanism, rows))


def _on_several_graphs(mechanism: str, rows: int, **method: Any) -> _Case:
    searched = _simulate(_SEARCHED_GRAPHS, mechanism, rows)
    return _Case(
        method, f"four graphs, {mechanism}, {rows:,} rows", searched, _simulate(_UNSEEN_GRAPHS, mechanism, rows)
    )


_CASES = (
    _on_one_graph("alzheimers", "mlp", 1000, method="pc_prior", prior="moderate expert"),
    _on_one_graph("covid_respiratory", "mlp", 1000, method="pc_prior", prior="moderate expert"),
    _on_one_graph("sweden_transport", "linear", 1000, method="pc_prior", prior="moderate expert"),
    _on_one_graph("asia", "linear", 100, method="pc_prior", prior="good expert"),
    _on_one_graph("covid_respiratory", "linear", 5000, method="pc"),
    _on_one_graph("sachs", "mlp", 200, method="pc"),
    _on_one_graph("sweden_transport", "linear", 100, method="ges"),
    _on_one_graph("sachs", "mlp", 2000, method="ges"),
    _on_one_graph("covid_respiratory", "linear", 1000, method="boss"),
    _on_one_graph("sachs", "linear", 100, method="boss"),
    _on_one_graph("alzheimers", "linear", 1000, method="flop"),
    _on_one_graph("asia", "mlp", 500, method="flop"),
    _on_one_graph("asia", "linear", 300, method="prior_average", prior="moderate expert", resamples=10),
    _on_one_graph("alzheimers", "mlp", 300, method="prior_average", prior="good expert", resamples=10),
    _on_several_graphs("linear", 100, method="prior_only", prior="bundled"),
    _on_several_graphs("linear", 1000, method="pc_prior", prior="bundled"),
    _on_several_graphs("mlp", 200, method="pc_prior", prior="moderate expert"),
    _on_several_graphs("mlp", 1000, method="ges"),
    _on_several_graphs("linear", 200, method="boss"),
    _Case(
        {"method": "pc_prior", "prior": "bundled", "max_depth": 2},
        "three real tables",
        [{"table": name} for name in _SEARCHED_TABLES],
        [{"table": name} for name in _UNSEEN_TABLES],
    ),
)


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--trials", type=int, default=30, help="the Optuna trials of each study")


def run(trials: int) -> Iterator[Table]:
    """Score the defaults, the tuned setting and the best setting of each case on unseen data."""
    table = Table(["method", "prior", "data", "F1 of the defaults", "tuned", "always the best"])
    rows = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for number, case in enumerate(_CASES):
            scores, is_kept = _score_choices(case, f"case-{number}", trials)
            gains = scores - scores["defaults"]
            rows.append({"tuned": gains["tuned"], "best": gains["best"], "kept": is_kept})
            cells = [
                f"{scores['defaults']:.3f}",
                "kept" if is_kept else f"{gains['tuned']:+.3f}",
                f"{gains['best']:+.3f}",
            ]
            table.add_row(f"`{case.method['method']}`", case.method.get("prior", ""), case.data, *cells)
    results = pd.DataFrame(rows)
    table.note = (
        f"Tuning {_describe_gains(results.tuned)}. It kept the defaults in {results.kept.sum()} cases. "
        f"Always taking the best setting {_describe_gains(results.best)}."
    )
    yield table


def _describe_gains(gains: pd.Series) -> str:
    loss_count = (gains < -_TOLERATED_LOSS).sum()
    return (
        f"changes F1 by {gains.mean():+.3f} on average, "
        f"and loses more than {_TOLERATED_LOSS} in {loss_count} of the {len(gains)} cases"
    )


def _score_choices(case: _Case, name: str, trials: int) -> tuple[pd.Series, bool]:
    """Return each choice's mean F1 on unseen data, and whether tuning kept the defaults."""
    method = case.method["method"]
    space = _SPACES[method]
    priors = {prior: entry for prior, entry in _PRIORS.items() if prior == case.method.get("prior")}
    spec = {"name": name, "priors": priors, "tracking": "summaries"}
    settings = {"trials": trials, "test_seeds": 1, "in_flight": 1, "search": space}
    search = {**spec, "datasets": case.searched, "methods": [case.method], "tune": settings}
    study = tune(search, "workspace", cpus=1, progress=False)
    tried = study.trials[list(space)].to_dict("records")
    # The first Optuna trial has the defaults.
    choices = {"defaults": tried[0], "tuned": study.winners[method][0], "best": tried[study.trials.f1.argmax()]}
    seeds = list(range(_FIRST_UNSEEN_SEED, _FIRST_UNSEEN_SEED + (5 if case.unseen else 20)))
    methods = [{**case.method, **choice, "label": label} for label, choice in choices.items()]
    test = {
        **spec,
        "name": f"{name}-unseen",
        "seeds": seeds,
        "datasets": case.unseen or case.searched,
        "methods": methods,
    }
    results = run_sweep(test, "workspace", cpus=1, progress=False)
    if (results.status != "ok").any():
        raise RuntimeError(f"A trial of {method} on {case.data} failed, so the means would not be comparable.")
    return results.groupby("method.label").f1.mean(), choices["tuned"] == choices["defaults"]

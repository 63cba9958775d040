"""Made-up sweeps with known scores, and reading a report back."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd

from causal_tasks import Dataset, Graph
from causal_tasks.methods.registry import BUILTIN_METHODS, find_method
from causal_tasks.records import Labels, Outcome, TrialRecord
from dashboards.statistics.sweep_view import Sweep

AWKWARD = ["<b>", "=1+1", "a_b & 5%", "β-amyloid", "$x$ | *y* [z](u)", "\\input{x}"]
TRUTH = Graph("abc", [("a", "b"), ("b", "c")])


def tags_of(name, columns):
    """Return the tags that a plan would copy into the labels of this method's trials."""
    if name not in BUILTIN_METHODS:
        return {}
    method = find_method(name)
    given = {
        field: columns[f"method.{field}"] for field in method.parameters.model_fields if f"method.{field}" in columns
    }
    tags = method.get_tags(method.parameters.model_construct(**given), Dataset(("a",), np.arange(3.0)[:, None]))
    return {"role": method.role, "baseline": method.baseline, "keeps_prior_from": tags.keeps_prior_from}


def trials(method, f1s, prior="", data="d", graph=None, first_seed=0, settings=(), **metrics):
    """A trial for each F1; None for one that failed. Other metrics are lists too."""
    parameters = {name: value for name, value in {"simulate.rows": 100, **dict(settings)}.items() if value is not None}
    for at, f1 in enumerate(f1s):
        scores = {"f1": f1, "precision": f1, "recall": f1} | {name: values[at] for name, values in metrics.items()}
        outcome = Outcome("failed", error="<i>broke</i>") if f1 is None else Outcome("ok", metrics=scores, graph=graph)
        labels = Labels(data, first_seed + at, method, prior, parameters, **tags_of(method, parameters))
        yield TrialRecord(repr(labels), labels, outcome)


def sweep_of(*groups, truth=TRUTH, name="made-up", **others):
    return Sweep(name, [record for group in groups for record in group], lambda key: truth, **others)


def words_in(svg):
    return ["".join(text.itertext()) for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def reported(cli, name, folder, *options):
    """Runs `report`, and returns a function from a table's name to its CSV."""
    status, out, err = cli("report", name, "--out", folder, *options)
    assert (status, out) == (0, f"{folder / 'report.html'}\n"), err
    return lambda table: pd.read_csv(folder / "tables" / f"{table}.csv")

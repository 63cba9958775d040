"""A commented first spec for a user's table, with the settings that this table needs in order to run."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from causal_tasks.data.checks import ColumnError, check_has_density
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.checks import describe_autocorrelation
from causal_tasks.data.loading.frames import build_dataset, tidy_column_names
from causal_tasks.data.preprocessing.gaps import find_informative_gaps
from causal_tasks.errors import InputError
from causal_tasks.evaluation.controls.metric_names import CONTROL_F1
from causal_tasks.methods.registry import find_method
from causal_tasks.priors.background import find_background

SCHEMA_FILE = "causal-sweeps.schema.json"
_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null|none)$)[A-Za-z_][A-Za-z0-9_./-]*")
# With more than this share of incomplete rows, dropping them would leave a sample that is too small and too odd.
_MOST_DROPPED = 0.3
_LEAST_ROWS_TO_HOLD_OUT, _KCI_SIZE = 100, (5000, 30)
# Of each kind. Three planted effects give each seed one of every shape.
_CONTROLS = 3
_ROWS_PER_COLUMN = 3


@dataclass(frozen=True)
class Survey:
    """`excluded` has the reason for each column."""

    dataset: Dataset
    excluded: Mapping[str, str]
    missing: str
    incomplete_rows: int


def survey(frame: pd.DataFrame) -> Survey:
    frame, excluded = tidy_column_names(frame), dict[str, str]()
    while True:
        try:
            missing = "error"
            incomplete = 0
            dataset = build_dataset(frame, list(excluded), "testwise")
            if dataset.design.gaps is not None:
                incomplete = int(dataset.design.gaps.any(axis=1).sum())
                can_drop = incomplete <= _MOST_DROPPED * len(frame) and not find_informative_gaps(dataset).any()
                missing = "drop" if can_drop else "impute"
                dataset = build_dataset(frame, list(excluded), missing)
            check_has_density(dataset, dataset.names)
            return Survey(dataset, excluded, missing, incomplete)
        except ColumnError as error:
            excluded[error.column] = error.reason


def starter_spec(name: str, table: Mapping[str, Any], found: Survey, prior: Mapping[str, str] | None) -> str:
    """Return the text of a first spec. `table` has the keys of its data set, and `prior` those of its prior."""
    if "graph" in table:
        objective = "f1"
    else:
        objective = CONTROL_F1 if _has_room_for_controls(found.dataset) else "held_out_likelihood"
    lines = [
        f"# yaml-language-server: $schema={SCHEMA_FILE}",
        "# Check it with `causal-sweeps plan`, then `run` and `report` it. Every list is an axis of the grid.",
        f"name: {_scalar(name)}",
        "seeds: 5",
        *_datasets(table, found),
        *_priors(prior),
        *_methods(found.dataset, prior is not None),
        "limits: {trial_seconds: 600}",
        "",
        "# To search for settings with `causal-sweeps tune`, take the list off `alpha` above, and add:",
        "# tune:",
        f"#   objective: {objective}",
        "#   trials: 30",
        "#   search: {alpha: {low: 0.001, high: 0.2, log: true}}",
    ]
    return "\n".join(lines) + "\n"


def _scalar(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else json.dumps(text, ensure_ascii=not text.isprintable())


def _comment(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _datasets(table: Mapping[str, Any], found: Survey) -> Iterator[str]:
    dataset = found.dataset
    yield from ("", "datasets:", f"  # {dataset.rows:,} rows of {len(dataset.names)} variables.")
    for position, (key, value) in enumerate(table.items()):
        yield f"  {' ' if position else '-'} {key}: {_scalar(value)}"
    if found.excluded:
        yield from (f"    # {_comment(reason)}" for reason in found.excluded.values())
        yield f"    exclude: {{value: [{', '.join(map(_scalar, found.excluded))}]}}"
    if found.incomplete_rows:
        yield f"    # {found.incomplete_rows:,} rows have gaps. `drop` leaves those out; `impute` draws their values."
        yield "    # `testwise` uses every value that there is, but cannot go with `held_out`."
        yield f"    missing: {found.missing}"
    if "graph" not in table:
        yield "    # graph: truth.csv            # with rows of cause,effect; gives precision, recall and F1"
        yield "    # With no truth, graphs are scored on rows that each seed holds out. Remove this to use all."
        has_rows = dataset.rows >= max(_LEAST_ROWS_TO_HOLD_OUT, 3 * len(dataset.names))
        can_hold_out = has_rows and not dataset.design.keys and _can_run("calibrated", dataset)
        yield f"    {'' if can_hold_out else '# '}held_out: 0.2"
    yield "    # Each seed adds shuffled columns that the prior calls causes, and true effects that it leaves out."
    yield "    # `decoys_kept`, `planted_found` and `control_f1` then score the methods, with no need of a truth."
    is_on = "graph" not in table and _has_room_for_controls(dataset)
    yield f"    {'' if is_on else '# '}controls: {{decoys: {_CONTROLS}, planted: {_CONTROLS}}}"
    if "variables" not in table:
        first = ", ".join(map(_scalar, find_background(dataset.names))) or "FIRST, SECOND"
        yield "    # variables: variables.yaml   # descriptions for an LLM; types, for codes of categories; tiers"
        yield "    # Nothing causes a column of an earlier tier, and `*` stands for all the other columns."
        yield f'    # So that file could say: tiers: [[{first}], ["*"]]'
    if warning := describe_autocorrelation(dataset):
        yield from (f"    # {line}" for line in textwrap.wrap(f"{warning} Either rules out `held_out`.", 110))
    yield "    # time: COLUMN                # for a time series; also `group` for sites, `intervened` for experiments"


def _has_room_for_controls(dataset: Dataset) -> bool:
    return dataset.rows >= _ROWS_PER_COLUMN * (len(dataset.names) + 2 * _CONTROLS)


def _priors(prior: Mapping[str, str] | None) -> Iterator[str]:
    off = "" if prior else "# "
    yield from ("", "# What you believe already, as rows of cause,effect[,probability].", f"{off}priors:")
    keys = prior or {"source": "file", "path": "prior.csv"}
    written = ", ".join(f"{key}: {_scalar(value)}" for key, value in keys.items())
    yield f"{off}  mine: {{{written}}}"
    yield "#   asked: {source: llm, llm: main}"
    yield from ("# llms:", "#   main: {model: openai/gpt-4o, max_usd: 5}")


def _methods(dataset: Dataset, has_prior: bool) -> Iterator[str]:
    tests = ("chisq", "mixed") if len(dataset.levels) == len(dataset.names) else ("fisherz", "mixed")
    test, off = next((test for test in tests if _can_run("pc", dataset, test=test)), "mixed"), "" if has_prior else "# "
    yield from ("", "methods:                          # `causal-sweeps list methods` has them all")
    if dataset.levels:
        yield f"  # The test allows for categories, as in {_comment(', '.join(list(dataset.levels)[:5]))}."
    elif dataset.rows <= _KCI_SIZE[0] and len(dataset.names) <= _KCI_SIZE[1]:
        yield "  # `test: [fisherz, kci]` also looks for links that are not linear, and takes longer."
    yield f"  - {{method: pc, test: {test}, alpha: [0.01, 0.05]}}"
    yield f"  {off}- {{method: prior_only, prior: mine}}"
    yield f"  {off}- {{method: pc_prior, prior: mine, test: {test}, alpha: [0.01, 0.05]}}"
    if _can_run("calibrated", dataset):
        yield from ("  - {method: calibrated}", f"  {off}- {{method: calibrated, prior: mine}}")


def _can_run(method: str, dataset: Dataset, **parameters: Any) -> bool:
    try:
        find_method(method).parameters(**parameters).check_data(dataset)
    except InputError:
        return False
    return True

"""This module writes a commented first spec for a user's table, with the settings that the table needs to run."""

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
# YAML reads text of this form as itself, without quotes.
_PLAIN_SCALAR = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null|none)$)[A-Za-z_][A-Za-z0-9_./-]*")
# With more than this share of incomplete rows, dropping them would leave a sample that is too small and too odd.
_MAX_DROPPED_SHARE = 0.3
# Rows are held out, and control columns added, only if that leaves enough rows to search on.
_MIN_ROWS_TO_HOLD_OUT = 100
_MIN_ROWS_PER_COLUMN = 3
# The kernel test is too slow to suggest for a larger table.
_MAX_KCI_ROWS = 5000
_MAX_KCI_COLUMNS = 30
# Three planted effects give each seed one of every shape.
_CONTROLS_OF_EACH_KIND = 3
_MAX_LISTED_COLUMNS = 5
_COMMENT_WIDTH = 110


@dataclass(frozen=True)
class TableSurvey:
    """A `TableSurvey` says what a table needs before methods can run on it.

    Attributes:
        dataset: The table as it is with these settings.
        excluded: The columns to leave out, with the reason for each.
        missing: The value to give the key `missing`.
        incomplete_rows: The number of rows that have gaps.
    """

    dataset: Dataset
    excluded: Mapping[str, str]
    missing: str
    incomplete_rows: int


def survey_table(frame: pd.DataFrame) -> TableSurvey:
    """Find the columns that a table must do without, and choose how to treat its gaps."""
    frame = tidy_column_names(frame)
    excluded: dict[str, str] = {}
    while True:
        try:
            return _survey_remaining_columns(frame, excluded)
        except ColumnError as error:
            excluded[error.column] = error.reason


def _survey_remaining_columns(frame: pd.DataFrame, excluded: Mapping[str, str]) -> TableSurvey:
    """Survey the columns that are not excluded. Raise `ColumnError` for the first one that cannot be used."""
    missing = "error"
    incomplete_rows = 0
    dataset = build_dataset(frame, list(excluded), "testwise")
    if dataset.design.gaps is not None:
        incomplete_rows = int(dataset.design.gaps.any(axis=1).sum())
        can_drop = incomplete_rows <= _MAX_DROPPED_SHARE * len(frame) and not find_informative_gaps(dataset).any()
        missing = "drop" if can_drop else "impute"
        dataset = build_dataset(frame, list(excluded), missing)
    check_has_density(dataset, dataset.names)
    return TableSurvey(dataset, excluded, missing, incomplete_rows)


def format_starter_spec(
    name: str, table: Mapping[str, Any], table_survey: TableSurvey, prior: Mapping[str, str] | None
) -> str:
    """Return the text of a first spec.

    Args:
        name: The name of the sweep.
        table: The keys of its data set.
        table_survey: What the table needs in order to run.
        prior: The keys of its prior, if the user has one.
    """
    lines = [
        f"# yaml-language-server: $schema={SCHEMA_FILE}",
        "# Check this spec with `causal-sweeps plan`, run it with `run`, and read the results with `report`.",
        "# A list gives several values to try, and every combination of them is run.",
        f"name: {_format_scalar(name)}",
        "seeds: 5",
        "",
        *_format_datasets(table, table_survey),
        "",
        *_format_priors(prior),
        "",
        *_format_methods(table_survey.dataset, has_prior=prior is not None),
        "limits: {trial_seconds: 600}",
        "",
        "# To search for good settings with `causal-sweeps tune`, give `alpha` a single value above,",
        "# and uncomment these lines.",
        "# tune:",
        f"#   objective: {_choose_objective(table, table_survey.dataset)}",
        "#   trials: 30",
        "#   search: {alpha: {low: 0.001, high: 0.2, log: true}}",
    ]
    return "\n".join(lines) + "\n"


def _choose_objective(table: Mapping[str, Any], dataset: Dataset) -> str:
    if "graph" in table:
        return "f1"
    return CONTROL_F1 if _has_room_for_controls(dataset) else "held_out_likelihood"


def _format_datasets(table: Mapping[str, Any], table_survey: TableSurvey) -> Iterator[str]:
    dataset = table_survey.dataset
    yield "datasets:"
    yield f"  # The table has {dataset.rows:,} rows of {len(dataset.names)} variables."
    for position, (key, value) in enumerate(table.items()):
        bullet = "-" if position == 0 else " "
        yield f"  {bullet} {key}: {_format_scalar(value)}"
    # The remaining keys belong to the same entry of the list.
    for line in (*_format_cleaning(table_survey), *_format_scoring(table, dataset), *_format_design(table, dataset)):
        yield f"    {line}"


def _format_cleaning(table_survey: TableSurvey) -> Iterator[str]:
    """Yield the keys that leave out unusable columns and treat gaps."""
    if table_survey.excluded:
        for reason in table_survey.excluded.values():
            yield f"# {_make_printable(reason)}"
        yield f"exclude: {{value: [{', '.join(map(_format_scalar, table_survey.excluded))}]}}"
    if table_survey.incomplete_rows:
        yield f"# {table_survey.incomplete_rows:,} rows have gaps. `drop` leaves them out, and `impute` fills them in."
        yield "# `testwise` uses every value that is present, but cannot be combined with `held_out`."
        yield f"missing: {table_survey.missing}"


def _format_scoring(table: Mapping[str, Any], dataset: Dataset) -> Iterator[str]:
    """Yield the keys that say how graphs are scored."""
    has_truth = "graph" in table
    if not has_truth:
        yield "# If you know the true graph, give it as rows of cause,effect to get precision, recall and F1."
        yield "# graph: truth.csv"
        yield "# With `held_out`, each seed hides this share of the rows from the methods, and scores graphs on them."
        yield "# Without it, the methods see every row."
        yield _format_option("held_out: 0.2", is_on=_can_hold_out(dataset))
    yield "# With `controls`, each seed adds two kinds of column. Decoys are shuffled columns that the prior calls"
    yield "# causes. Planted columns are real effects that the prior leaves out. The metrics `decoys_kept`,"
    yield "# `planted_found` and `control_f1` then score the methods without a true graph."
    controls = f"controls: {{decoys: {_CONTROLS_OF_EACH_KIND}, planted: {_CONTROLS_OF_EACH_KIND}}}"
    yield _format_option(controls, is_on=not has_truth and _has_room_for_controls(dataset))


def _format_design(table: Mapping[str, Any], dataset: Dataset) -> Iterator[str]:
    """Yield the keys that describe the variables, and how the rows were collected."""
    if "variables" not in table:
        first_tier = ", ".join(map(_format_scalar, find_background(dataset.names))) or "FIRST, SECOND"
        yield "# A variables file can describe the columns to an LLM, mark numbers as categories, and set tiers."
        yield "# A column cannot cause one in an earlier tier, and `*` stands for all the other columns."
        yield f'# For example, the file could say: tiers: [[{first_tier}], ["*"]]'
        yield "# variables: variables.yaml"
    if warning := describe_autocorrelation(dataset):
        for line in textwrap.wrap(f"{warning} Neither key can be combined with `held_out`.", _COMMENT_WIDTH):
            yield f"# {line}"
    yield "# For a time series, name the column of times. Use `group` for sites, and `intervened` for experiments."
    yield "# time: COLUMN"


def _format_priors(prior: Mapping[str, str] | None) -> Iterator[str]:
    keys = prior or {"source": "file", "path": "prior.csv"}
    entry = ", ".join(f"{key}: {_format_scalar(value)}" for key, value in keys.items())
    yield "# A prior states what you already believe. Its file has rows of cause,effect or cause,effect,probability."
    yield _format_option("priors:", is_on=bool(prior))
    yield _format_option(f"  mine: {{{entry}}}", is_on=bool(prior))
    yield "# To ask an LLM for a prior, uncomment the next three lines."
    yield "#   asked: {source: llm, llm: main}"
    yield "# llms:"
    yield "#   main: {model: openai/gpt-4o, max_usd: 5}"


def _format_methods(dataset: Dataset, has_prior: bool) -> Iterator[str]:
    test = _choose_test(dataset)
    yield "# `causal-sweeps list methods` shows every method."
    yield "methods:"
    if dataset.levels:
        examples = ", ".join(list(dataset.levels)[:_MAX_LISTED_COLUMNS])
        yield f"  # This independence test can handle categorical columns, such as {_make_printable(examples)}."
    elif dataset.rows <= _MAX_KCI_ROWS and len(dataset.names) <= _MAX_KCI_COLUMNS:
        yield "  # Write `test: [fisherz, kci]` to look for nonlinear links too. That takes longer."
    yield f"  - {{method: pc, test: {test}, alpha: [0.01, 0.05]}}"
    yield "  " + _format_option("- {method: prior_only, prior: mine}", is_on=has_prior)
    pc_prior = f"- {{method: pc_prior, prior: mine, test: {test}, alpha: [0.01, 0.05]}}"
    yield "  " + _format_option(pc_prior, is_on=has_prior)
    if _can_run("calibrated", dataset):
        yield "  - {method: calibrated}"
        yield "  " + _format_option("- {method: calibrated, prior: mine}", is_on=has_prior)


def _choose_test(dataset: Dataset) -> str:
    is_all_categorical = len(dataset.levels) == len(dataset.names)
    test = "chisq" if is_all_categorical else "fisherz"
    return test if _can_run("pc", dataset, test=test) else "mixed"


def _can_hold_out(dataset: Dataset) -> bool:
    min_rows = max(_MIN_ROWS_TO_HOLD_OUT, _MIN_ROWS_PER_COLUMN * len(dataset.names))
    return dataset.rows >= min_rows and not dataset.design.keys and _can_run("calibrated", dataset)


def _has_room_for_controls(dataset: Dataset) -> bool:
    return dataset.rows >= _MIN_ROWS_PER_COLUMN * (len(dataset.names) + 2 * _CONTROLS_OF_EACH_KIND)


def _can_run(method: str, dataset: Dataset, **parameters: Any) -> bool:
    try:
        find_method(method).parameters(**parameters).check_data(dataset)
    except InputError:
        return False
    return True


def _format_option(line: str, is_on: bool) -> str:
    """Return a line of the spec, commented out unless it is on."""
    return line if is_on else f"# {line}"


def _format_scalar(text: str) -> str:
    """Return text as a YAML scalar, in quotes if it needs them."""
    if _PLAIN_SCALAR.fullmatch(text):
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _make_printable(text: str) -> str:
    """Put spaces in place of line breaks and other characters that would break a comment."""
    return "".join(character if character.isprintable() else " " for character in text)

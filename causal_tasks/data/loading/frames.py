"""This module turns a DataFrame into a `Dataset`: it chooses the columns, gives them types and handles gaps."""

import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import is_object_dtype

from causal_tasks.data.checks import (
    UselessColumnError,
    check_columns,
    check_has_no_total,
    check_is_variable,
    check_shape,
    find_measurements,
    report_determined_columns,
)
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.checks import check_design
from causal_tasks.data.design.columns import DesignColumns, describe_first_row, read_design
from causal_tasks.data.determinism import LoadedTable
from causal_tasks.data.images import is_image_column, stack_images
from causal_tasks.data.levels import make_categorical
from causal_tasks.data.loading.missing_codes import find_missing_codes, mask_missing_codes
from causal_tasks.errors import InputError
from causal_tasks.names import NameMatcher, tidy

_UNNAMED = re.compile(r"|Unnamed: \d+")
_logger = logging.getLogger(__name__)


def build_dataset(
    frame: pd.DataFrame,
    exclude: Collection[str] = (),
    missing: str = "error",
    types: Mapping[str, str] | None = None,
    min_columns: int = 2,
    design_columns: DesignColumns | None = None,
) -> LoadedTable:
    """Check a DataFrame, and convert it to a data set. A column whose cells are arrays holds images.

    Args:
        frame: The user's table.
        exclude: The columns to leave out.
        missing: The treatment of gaps: `error`, `drop`, `impute` or `testwise`.
        types: The declared type of some columns, `continuous` or `categorical`.
        min_columns: The smallest number of variables to accept.
        design_columns: The columns that hold the rows' times, groups and experiments.

    Returns:
        The data. The rows of a time series are sorted by group and time.

    Raises:
        InputError: For a fault in the table. The message names the column or the row.
    """
    design_columns = design_columns or DesignColumns()
    full_frame = tidy_column_names(frame)
    matcher = NameMatcher(full_frame.columns)
    types = {matcher.require(name, "`types`", "the table"): kind for name, kind in (types or {}).items()}
    excluded = [matcher.require(name, "`exclude`", "the table") for name in exclude]
    # pandas copies the table at each step, so a step that would change nothing is skipped.
    unused = [*excluded, *design_columns.match(full_frame.columns).values()]
    frame = full_frame.drop(columns=unused) if unused else full_frame
    check_shape(len(frame), len(frame.columns), min_columns)
    frame = _infer_types(frame)
    check_has_no_total(frame)

    # Taking a column out of a DataFrame costs more than most checks, so plain measurements are picked out at once.
    measurements = find_measurements(frame)
    image_names = [name for name in frame if name not in measurements and is_image_column(frame[name])]
    scalar_names = [name for name in frame if name not in image_names]
    for name in scalar_names:
        if name not in types and name not in measurements:
            check_is_variable(name, frame[name], is_series=design_columns.time is not None)

    order, design = read_design(_infer_types(full_frame), design_columns, scalar_names)
    if design_columns.time is not None:
        frame = frame.iloc[order]
    frame, code_warnings = mask_missing_codes(frame, types)
    is_kept = _find_kept_rows(frame, missing, code_warnings)
    frame = frame.copy(deep=False) if is_kept.all() else frame[is_kept].copy()
    design = design.take(is_kept)
    check_shape(len(frame), len(frame.columns), min_columns)

    images = {name: stack_images(frame.pop(name)) for name in image_names}
    gaps = frame.isna().to_numpy()
    if gaps.any():
        design = replace(design, gaps=gaps)
    values, levels = _encode_columns(frame, types)
    dataset = Dataset(tuple(frame.columns), values, levels, images, design)
    check_design(dataset)
    check_columns(dataset)
    for warning in code_warnings.values():
        _logger.warning("%s", warning)

    determined = report_determined_columns(dataset)
    if missing == "impute" and design.gaps is not None:
        dataset = _impute_once(dataset)
    codes = {name: find_missing_codes(full_frame[name].astype(np.float64).to_numpy()) for name in code_warnings}
    return LoadedTable(dataset.names, dataset.values, levels, images, dataset.design, determined, order[is_kept], codes)


def _infer_types(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the table with a more exact type for each column of Python objects that can have one."""
    return frame.infer_objects() if any(map(is_object_dtype, set(frame.dtypes))) else frame


def _encode_columns(frame: pd.DataFrame, types: Mapping[str, str]) -> tuple[np.ndarray, dict[str, tuple[str, ...]]]:
    """Return the table as numbers, and the levels of its categorical columns.

    A gap gets a placeholder: the column's median, or its most frequent level.
    """
    if "categorical" not in types.values() and all(dtype == np.float64 for dtype in frame.dtypes):
        values = frame.to_numpy(np.float64)
        if not np.isnan(values).any():
            return values, {}
    columns = []
    levels = {}
    for name, cells in frame.items():
        is_numeric = cells.dtype.kind in "iuf" or (cells.dtype.kind == "b" and name in types)
        if types.get(name) == "continuous" and not is_numeric:
            raise InputError(f"Column {name!r} is declared continuous but holds {cells.iloc[0]!r}.")
        if is_numeric and types.get(name) != "categorical":
            column = cells.to_numpy(np.float64, na_value=np.nan)
            is_gap = np.isnan(column)
            if is_gap.any():
                column = np.where(is_gap, np.nanmedian(column), column)
            columns.append(column)
        else:
            categorical = make_categorical(cells)
            levels[name] = tuple(categorical.categories)
            most_frequent = categorical.value_counts().idxmax()
            columns.append(categorical.fillna(most_frequent).codes)
    return np.reshape(columns, (len(columns), len(frame))).T, levels


def _impute_once(dataset: Dataset) -> Dataset:
    """Fill the gaps with one draw. They stay marked, for the methods that can do better than to trust that draw."""
    # That module loads scikit-learn, which most tables do not need.
    from causal_tasks.data.preprocessing.imputation import draw_imputations

    (values,) = draw_imputations(dataset, 1, seed=0)
    return replace(dataset, values=values, design=replace(dataset.design, imputed=dataset.design.gaps))


def tidy_column_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the table with tidy column names, and without the unnamed row labels that pandas and R write.

    Raises:
        InputError: If a column has no name, or two have the same.
    """
    names = [tidy(name) for name in frame.columns]
    frame = frame.set_axis(names, axis=1)
    if names and _UNNAMED.fullmatch(names[0]):
        labels = frame.iloc[:, 0]
        if labels.dtype.kind != "f" or (labels % 1 == 0).all():
            frame = frame.iloc[:, 1:]
            names = names[1:]
    if "" in names:
        raise InputError(f"Column {names.index('') + 1} has values but no name. Name it or delete it.")
    repeated_names = frame.columns[frame.columns.duplicated()]
    if len(repeated_names):
        raise InputError(f"Two columns are named {repeated_names[0]!r}. Rename one.")
    return frame


def _find_kept_rows(frame: pd.DataFrame, missing: str, code_warnings: Mapping[str, str]) -> np.ndarray:
    """Return a mask of the rows to keep, or refuse a table with gaps, as `missing` says.

    `code_warnings` has a sentence for each column in which a number stood for a gap.
    """
    gaps = frame.isna()
    if not gaps.to_numpy().any():
        return np.ones(len(frame), bool)
    empty_columns = frame.columns[gaps.all()]
    if len(empty_columns):
        raise UselessColumnError(empty_columns[0], "is empty")
    if missing == "error":
        name = frame.columns[gaps.any()][0]
        place = describe_first_row(frame, gaps[name])
        message = (
            f"Column {name!r} lacks {gaps[name].sum()} of its {len(frame)} values, first in {place}. "
            "Set `missing` to `testwise` or `impute`, which use every value that "
            f"there is, or to `drop`, if chance alone decided which are missing. {code_warnings.get(name, '')}"
        )
        raise InputError(message.rstrip())
    if missing == "drop":
        return np.asarray(~gaps.any(axis=1).to_numpy())
    return np.ones(len(frame), bool)

"""From a DataFrame to a `Dataset`: choosing columns, typing them and handling gaps."""

import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from causal_tasks.data.checks import (
    UselessColumnError,
    check_columns,
    check_has_no_total,
    check_is_variable,
    check_shape,
    find_determined,
)
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.checks import check_design
from causal_tasks.data.design.columns import DesignColumns, design_of, place_of
from causal_tasks.data.determinism import LoadedTable
from causal_tasks.data.images import holds_images, stacked_images
from causal_tasks.data.loading.missing_codes import mask_missing_codes
from causal_tasks.errors import InputError
from causal_tasks.names import NameMatcher, tidy

_UNNAMED = re.compile(r"|Unnamed: \d+")
_logger = logging.getLogger(__name__)


def dataset_from_frame(
    frame: pd.DataFrame,
    exclude: Collection[str] = (),
    missing: str = "error",
    types: Mapping[str, str] | None = None,
    least_columns: int = 2,
    described_by: DesignColumns | None = None,
) -> LoadedTable:
    """A column whose cells are arrays holds images."""
    described_by = described_by or DesignColumns()
    frame = whole = named_columns(frame)
    matcher = NameMatcher(frame.columns)
    types = {matcher.require(name, "`types`", "the table"): kind for name, kind in (types or {}).items()}
    left_out = [matcher.require(name, "`exclude`", "the table") for name in exclude]
    frame = frame.drop(columns=[*left_out, *described_by.found_in(frame.columns).values()])
    check_shape(len(frame), len(frame.columns), least_columns)
    frame = frame.infer_objects()
    check_has_no_total(frame)
    cells = dict(frame.items())
    pictured = [name for name, column in cells.items() if holds_images(column)]
    for name, column in cells.items():
        if name not in types and name not in pictured:
            check_is_variable(name, column, is_series=described_by.time is not None)
    order, design = design_of(whole.infer_objects(), described_by, [name for name in frame if name not in pictured])
    frame, codes = mask_missing_codes(frame.iloc[order], types)
    is_kept = _kept_rows(frame, missing, codes)
    frame, design = frame[is_kept].copy(), design.take(is_kept)
    check_shape(len(frame), len(frame.columns), least_columns)
    images = {name: stacked_images(frame.pop(name)) for name in pictured}
    if (gaps := frame.isna().to_numpy()).any():
        design = replace(design, gaps=gaps)
    columns, levels = [], {}
    for name, given in frame.items():
        is_numeric = given.dtype.kind in "iuf" or (given.dtype.kind == "b" and name in types)
        if types.get(name) == "continuous" and not is_numeric:
            raise InputError(f"Column {name!r} is declared continuous but holds {given.iloc[0]!r}.")
        if is_numeric and types.get(name) != "categorical":
            column = given.to_numpy(np.float64, na_value=np.nan)
            columns.append(
                np.where(lacks, np.nanmedian(column), column) if (lacks := np.isnan(column)).any() else column
            )
        else:
            categories = pd.Categorical(given.astype(object).map(level_name, na_action="ignore"))
            levels[name] = tuple(categories.categories)
            columns.append(categories.fillna(categories.value_counts().idxmax()).codes)
    dataset = Dataset(tuple(frame.columns), np.reshape(columns, (len(columns), len(frame))).T, levels, images, design)
    check_design(dataset)
    check_columns(dataset)
    for sentence in codes.values():
        _logger.warning("%s", sentence)
    determined = find_determined(dataset)
    if missing == "impute" and design.gaps is not None:
        dataset = _impute_once(dataset)
    return LoadedTable(dataset.names, dataset.values, levels, images, dataset.design, determined, order[is_kept])


def _impute_once(dataset: Dataset) -> Dataset:
    """The gaps stay marked, for the methods that can do better than to take one draw as the truth."""
    # It loads scikit-learn, which most tables do not need.
    from causal_tasks.data.preprocessing.imputation import draw_imputations

    (values,) = draw_imputations(dataset, 1, seed=0)
    return replace(dataset, values=values, design=replace(dataset.design, imputed=dataset.design.gaps))


def level_name(value: object) -> str:
    return tidy(int(value) if isinstance(value, float) and value.is_integer() else value)


def named_columns(frame: pd.DataFrame) -> pd.DataFrame:
    names = [tidy(name) for name in frame.columns]
    frame = frame.set_axis(names, axis=1)
    # The row labels that pandas and R write.
    if names and _UNNAMED.fullmatch(names[0]):
        labels = frame.iloc[:, 0]
        if labels.dtype.kind != "f" or (labels % 1 == 0).all():
            frame, names = frame.iloc[:, 1:], names[1:]
    for position, name in enumerate(names):
        if not name:
            raise InputError(f"Column {position + 1} has values but no name. Name it or delete it.")
    for name in frame.columns[frame.columns.duplicated()]:
        raise InputError(f"Two columns are named {name!r}. Rename one.")
    return frame


def _kept_rows(frame: pd.DataFrame, missing: str, codes: Mapping[str, str]) -> np.ndarray:
    """Refuse or drop incomplete rows. `codes` has a sentence for each column in which a number stood for a gap."""
    gaps = frame.isna()
    if not gaps.to_numpy().any():
        return np.ones(len(frame), bool)
    for name in frame.columns[gaps.all()]:
        raise UselessColumnError(name, "is empty")
    if missing == "error":
        for name in frame.columns[gaps.any()]:
            raise InputError(
                f"Column {name!r} lacks {gaps[name].sum()} of its {len(frame)} values, first in "
                f"{place_of(frame, gaps[name])}. Set `missing` to `testwise` or `impute`, which use every value that "
                f"there is, or to `drop`, if chance alone decided which are missing. {codes.get(name, '')}".rstrip()
            )
    return np.asarray(~gaps.any(axis=1).to_numpy() | (missing != "drop"))

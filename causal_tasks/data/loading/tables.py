"""From a user's table file to a `Dataset`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

import pandas as pd

from causal_tasks.data.design.columns import IN_ORDER, DesignColumns
from causal_tasks.data.determinism import LoadedTable
from causal_tasks.data.images import with_images
from causal_tasks.data.loading.frames import dataset_from_frame, named_columns
from causal_tasks.data.loading.table_files import read_frame
from causal_tasks.errors import InputError
from causal_tasks.io.numbers import DecimalMark
from causal_tasks.io.text import use_encoding
from causal_tasks.parameters import Parameters, Text, Texts


class TableOptions(Parameters):
    time: Text | None = None
    group: Text | None = None
    intervened: Text | None = None
    exclude: Texts = ()
    missing: Literal["error", "drop", "impute", "testwise"] = "error"
    decimal: DecimalMark | None = None
    sheet: Text | None = None
    encoding: Text | None = None

    def described_by(self) -> DesignColumns:
        """The columns that describe the rows."""
        return DesignColumns(self.time, self.group, self.intervened)

    def not_variables(self) -> tuple[str, ...]:
        """The columns that a prior, a graph or a description may name, and that the data then lack."""
        return (*self.exclude, *(name for name in self.described_by().named().values() if name != IN_ORDER))


def read_columns(
    path: Path, options: TableOptions, types: Mapping[str, str], as_text: Iterable[str] = ()
) -> pd.DataFrame:
    """Read the file. Categories, columns that are no variables and those `as_text` may mix numbers with words."""
    categorical = (name for name, kind in types.items() if kind == "categorical")
    with use_encoding(options.encoding):
        return read_frame(path, [*options.not_variables(), *as_text, *categorical], options.decimal, options.sheet)


def read_table(
    path: Path, options: TableOptions, types: Mapping[str, str], images: Mapping[str, Path] | None = None
) -> LoadedTable:
    frame = read_columns(path, options, types, images or ())
    try:
        frame = with_images(frame, images or {})
        return dataset_from_frame(frame, options.exclude, options.missing, types, described_by=options.described_by())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_column_names(path: Path, sheet: str | None = None) -> list[str]:
    """The names of a table's columns, whatever their cells hold."""
    try:
        return list(named_columns(read_frame(path, sheet=sheet, only=())).columns)
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None

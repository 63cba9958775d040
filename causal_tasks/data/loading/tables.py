"""This module reads a user's table file as a `Dataset`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

import pandas as pd

from causal_tasks.data.design.columns import IN_ORDER, DesignColumns
from causal_tasks.data.determinism import LoadedTable
from causal_tasks.data.images import with_images
from causal_tasks.data.loading.frames import build_dataset, tidy_column_names
from causal_tasks.data.loading.table_files import read_frame
from causal_tasks.errors import InputError
from causal_tasks.io.numbers import DecimalMark
from causal_tasks.io.text import use_encoding
from causal_tasks.parameters import Parameters, Text, Texts


class TableOptions(Parameters):
    """These options say how to read a table.

    Args:
        time: The column that orders a time series, or `rows` for the table's own order.
        group: The column that names each row's series, site or batch.
        intervened: The column that names the variables that an experiment set in each row.
        exclude: The columns to leave out.
        missing: The treatment of gaps.
        decimal: The decimal mark, where the file is ambiguous.
        sheet: The sheet to read from a workbook.
        encoding: The encoding of a file that is not Unicode.
    """

    time: Text | None = None
    group: Text | None = None
    intervened: Text | None = None
    exclude: Texts = ()
    missing: Literal["error", "drop", "impute", "testwise"] = "error"
    decimal: DecimalMark | None = None
    sheet: Text | None = None
    encoding: Text | None = None

    def get_design_columns(self) -> DesignColumns:
        """Return the names of the columns that hold the rows' times, groups and experiments."""
        return DesignColumns(self.time, self.group, self.intervened)

    def list_non_variables(self) -> tuple[str, ...]:
        """Return the columns that are not variables. A prior, a graph or a description may still name them."""
        design_names = [name for name in self.get_design_columns().to_dict().values() if name != IN_ORDER]
        return (*self.exclude, *design_names)


def read_columns(
    path: Path, options: TableOptions, types: Mapping[str, str], as_text: Iterable[str] = ()
) -> pd.DataFrame:
    """Read a table file as a DataFrame.

    Categorical columns, columns that are not variables and those in `as_text` may mix numbers with words.
    """
    categorical = (name for name, kind in types.items() if kind == "categorical")
    with use_encoding(options.encoding):
        return read_frame(path, [*options.list_non_variables(), *as_text, *categorical], options.decimal, options.sheet)


def read_dataset(
    path: Path, options: TableOptions, types: Mapping[str, str], images: Mapping[str, Path] | None = None
) -> LoadedTable:
    """Read a table file, check it, and convert it to a data set.

    Args:
        path: The file.
        options: The options that say how to read it.
        types: The declared type of some columns, `continuous` or `categorical`.
        images: The file or folder of each column of images.

    Raises:
        InputError: For a fault in the table. The message starts with the path.
    """
    frame = read_columns(path, options, types, images or ())
    try:
        frame = with_images(frame, images or {})
        return build_dataset(
            frame, options.exclude, options.missing, types, design_columns=options.get_design_columns()
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_column_names(path: Path, sheet: str | None = None) -> list[str]:
    """Return the names of a table's columns, whatever their cells hold."""
    try:
        return list(tidy_column_names(read_frame(path, sheet=sheet, only=())).columns)
    except InputError as error:
        message = str(error)
        if str(path) not in message:
            message = f"{path}: {message}"
        raise InputError(message) from None

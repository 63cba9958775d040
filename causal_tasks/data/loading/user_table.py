"""This module reads and loads the tables that a user passes to `discover`, `check` and `effect`."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from causal_tasks.data.checks import UselessColumnError
from causal_tasks.data.determinism import LoadedTable
from causal_tasks.data.loading.frames import build_dataset, tidy_column_names
from causal_tasks.data.loading.table_files import read_frame
from causal_tasks.data.loading.tables import TableOptions
from causal_tasks.data.loading.variables import Variables
from causal_tasks.errors import InputError
from causal_tasks.io.text import use_encoding
from causal_tasks.names import NameMatcher
from causal_tasks.parameters import validate

_logger = logging.getLogger(__name__)


def read_table(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    sheet: str | None = None,
    as_text: Sequence[str] = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet file as the commands do, whatever its delimiter and decimal mark.

    Args:
        path: The file. `load_table` reads the tables of the catalogue.
        decimal: The decimal mark, `"."` or `","`, where the file is ambiguous.
        sheet: The sheet to read from a workbook.
        as_text: Columns that may mix numbers with words.
        encoding: The encoding of a file that is not Unicode, such as `windows-1250`. The default is Windows-1252.

    Returns:
        Columns of numbers or of text, with gaps as NaN or None.

    Raises:
        InputError: If the file cannot be read. The message names the line and the column at fault.

    Example:
        >>> frame.to_csv("table.csv", sep=";", decimal=",", index=False)
        >>> causal_tasks.read_table("table.csv").shape
        (500, 3)
    """
    keywords = {"decimal": decimal, "sheet": sheet, "exclude": as_text, "encoding": encoding}
    options = validate(TableOptions, keywords, "the table's options")
    with use_encoding(options.encoding):
        frame = read_frame(Path(path).expanduser(), options.exclude, options.decimal, options.sheet)
    return tidy_column_names(frame).reset_index(drop=True)


@dataclass(frozen=True)
class UserTable:
    """A `UserTable` holds a user's DataFrame, the options for reading it, and what is known of its variables."""

    frame: pd.DataFrame
    options: TableOptions
    variables: Variables

    @property
    def left_out(self) -> tuple[str, ...]:
        """`left_out` names the columns that are not variables."""
        return self.options.list_non_variables()

    def get_columns(self) -> list[str]:
        """Return the names of the columns that are variables."""
        unwanted = NameMatcher(self.left_out)
        return [name for name in tidy_column_names(self.frame) if not unwanted.find(name)]

    def load_dataset(self, only: Collection[str] | None = None) -> LoadedTable:
        """Load all variables, or `only` some of them. The other columns are not checked, and so may hold anything."""
        options = self.options
        unused = [] if only is None else [name for name in self.get_columns() if name not in only]
        exclude = [*options.exclude, *unused]
        return build_dataset(
            self.frame, exclude, options.missing, self.variables.types, design_columns=options.get_design_columns()
        )

    def load_variables(self, needed: Collection[str] = ()) -> tuple["UserTable", LoadedTable]:
        """Load the table without IDs and constant columns, and warn of each.

        Args:
            needed: Columns that are refused, and not left out, if they are IDs or constant.

        Returns:
            The table with those columns excluded, and its data.
        """
        table = self
        while True:
            try:
                return table, table.load_dataset()
            except UselessColumnError as error:
                if error.column in needed or len(table.get_columns()) <= 2:
                    raise
                _logger.warning("%s", f"{error.reason} It is left out. {error.alternative}".rstrip())
                table = table.exclude([error.column])

    def exclude(self, names: Collection[str]) -> "UserTable":
        """Return a copy of the table that also excludes the named columns."""
        options = self.options.model_copy(update={"exclude": (*self.options.exclude, *names)})
        return replace(self, options=options)


def make_user_table(frame: Any, types: Mapping[str, str] | None, tiers: Any = (), **keys: Any) -> UserTable:
    """Check the arguments that `discover`, `check` and `effect` share, and bundle them.

    Args:
        frame: The user's DataFrame.
        types: The declared type of some columns, `continuous` or `categorical`.
        tiers: Groups of variables in causal order.
        **keys: The fields of `TableOptions`.

    Raises:
        InputError: If `frame` is not a DataFrame, or another argument is invalid.
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"`frame` must be a pandas DataFrame, got {type(frame).__name__}.")
    declared_types = {str(name): kind for name, kind in (types or {}).items()}
    options = validate(TableOptions, keys, "the table's options")
    # The column of times or groups may be a level of the index.
    design_names = NameMatcher(options.get_design_columns().to_dict().values())
    index_names = [name for name in frame.index.names if name is not None and name not in frame]
    design_levels = [name for name in index_names if design_names.find(str(name))]
    if design_levels:
        frame = frame.reset_index(design_levels)
    variables = validate(Variables, {"types": declared_types, "tiers": tiers or ()}, "the table")
    return UserTable(frame, options, variables)

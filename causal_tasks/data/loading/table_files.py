"""This module reads a table file as a DataFrame of numbers and text."""

import io
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from causal_tasks.data.checks import check_width
from causal_tasks.errors import InputError
from causal_tasks.io.cells import Cells, read_cells
from causal_tasks.io.numbers import DASHES, DecimalMark, detect_decimal_mark, is_missing, parse_number
from causal_tasks.io.text import read_bytes
from causal_tasks.names import fold_name


class _TextColumn(NamedTuple):
    """A `_TextColumn` holds a column's cells as written, with the file and the lines that they came from."""

    name: str
    cells: Sequence[str]
    path: Path
    lines: Sequence[int]


def read_frame(
    path: Path,
    as_text: Collection[str] = (),
    decimal: DecimalMark | None = None,
    sheet: str | None = None,
    only: Collection[str] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet file.

    Args:
        path: The file.
        as_text: The columns that may mix numbers with words. In any other, a few words are refused as a mistake.
        decimal: The decimal mark. By default it is inferred from each column, or else from the other columns.
        sheet: The sheet to read from a workbook.
        only: The columns to parse, by default all. The others stay as they are written.

    Returns:
        The table. Its index is named `line` where it holds line numbers.

    Raises:
        InputError: If the file has no header or no rows, or a number is mistyped or ambiguous.
    """
    if path.suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(path)
    cells = read_cells(path, sheet)
    names = cells.header
    check_width(len(names), minimum=2 if only is None else 1)
    _check_has_header(cells)
    lines = [line for line, _ in cells.rows[1:]]
    if not lines:
        raise InputError(f"{path} has a header but no rows.")

    columns = list(zip(*(row for _, row in cells.rows[1:]), strict=True))
    marks = [decimal or detect_decimal_mark(column) for column in columns]
    distinct_marks = set(filter(None, marks))
    common_mark = distinct_marks.pop() if len(distinct_marks) == 1 else None
    text_names = {fold_name(name) for name in as_text}
    # Where semicolons separate cells, a point may group thousands too.
    ambiguous_marks = ".," if cells.delimiter == ";" else ","
    parsed = []
    for name, texts, column_mark in zip(names, columns, marks, strict=True):
        if only is not None and fold_name(name) not in map(fold_name, only):
            parsed.append(np.array(texts, dtype=object))
            continue
        column = _TextColumn(name, texts, path, lines)
        mark = column_mark or common_mark
        may_have_words = fold_name(name) in text_names or not name
        values = _parse_column(column, mark, may_have_words)
        if values.dtype != object and not mark and not may_have_words:
            _check_unambiguous(column, ambiguous_marks)
        parsed.append(values)
    frame = pd.DataFrame(dict(enumerate(parsed)), index=pd.Index(lines, name="line"))
    return frame.set_axis(names, axis=1)


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow

    try:
        frame = pd.read_parquet(io.BytesIO(read_bytes(path)))
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None
    # A named index is data, such as a date, and a CSV file would have it as a column.
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if index_names:
        frame = frame.reset_index(index_names)
    return frame.reset_index(drop=True)


def _check_has_header(cells: Cells) -> None:
    """Refuse a first row of numbers, unless they count the columns from 0 or from 1."""
    names = [name for name in cells.header if name]
    all_numbers = all(parse_number(name, ".") is not None or parse_number(name, ",") is not None for name in names)
    counts_columns = any(names == [str(start + i) for i in range(len(names))] for start in (0, 1))
    if all_numbers and not counts_columns:
        raise InputError(
            f"{cells.path}, line {cells.rows[0][0]}: expected column names, got numbers. Add a header row."
        )


def _parse_column(column: _TextColumn, mark: DecimalMark | None, may_have_words: bool) -> np.ndarray:
    """Return a column as floats, or as text if it holds words. Gaps become NaN or None."""
    cells = column.cells
    # NumPy's parser is the fastest, but it would read 1_000 as a number.
    if mark != "," and not any("_" in cell for cell in cells[:100]):
        try:
            return np.array(cells, dtype=np.float64)
        except ValueError:
            pass
    # Among categories, a dash is one of them: a negative test, say.
    dash_levels = DASHES if may_have_words or "+" in cells else ()
    present = {cell for cell in set(cells) if cell in dash_levels or not is_missing(cell)}
    numbers = {cell: parse_number(cell, mark or ".") for cell in present}
    word_rows = [row for row, cell in enumerate(cells) if cell in present and numbers[cell] is None]
    if not word_rows:
        return np.array([numbers.get(cell, np.nan) for cell in cells], dtype=np.float64)
    if not may_have_words and 2 * len(word_rows) < sum(cell in present for cell in cells):
        row = word_rows[0]
        raise InputError(
            f"{column.path}, line {column.lines[row]}: {cells[row]!r} in column {column.name!r} is not a number like "
            "the rest. Correct it, leave it empty, or declare the column categorical."
        )
    return np.array([cell if cell in present else None for cell in cells], dtype=object)


def _check_unambiguous(column: _TextColumn, marks: str) -> None:
    """Refuse a number with one of the `marks`, which could set off either decimals or thousands."""
    for line, cell in zip(column.lines, column.cells, strict=True):
        if any(mark in cell for mark in marks) and not is_missing(cell):
            raise InputError(
                f"{column.path}, line {line}: {cell!r} in column {column.name!r} may have decimals or thousands. "
                'Set `decimal` to "," or ".".'
            )

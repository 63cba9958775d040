"""A table file as a DataFrame of numbers and text."""

import io
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from causal_tasks.data.checks import check_width
from causal_tasks.errors import InputError
from causal_tasks.io.cells import Cells, read_cells
from causal_tasks.io.numbers import DASHES, DecimalMark, evident_mark, is_missing, parse_number
from causal_tasks.io.text import read_bytes
from causal_tasks.names import folded


def read_frame(
    path: Path,
    as_text: Collection[str] = (),
    decimal: DecimalMark | None = None,
    sheet: str | None = None,
    only: Collection[str] | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, xlsx or Parquet. The index is named `line` where it holds line numbers.

    Columns named in `as_text` may mix numbers with words; in any other that is taken for a slip and refused.
    Columns outside `only` stay as they are written.
    """
    if path.suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(path)
    cells = read_cells(path, sheet)
    names = cells.header
    check_width(len(names), 2 if only is None else 1)
    _check_has_header(cells)
    lines = [line for line, _ in cells.rows[1:]]
    if not lines:
        raise InputError(f"{path} has a header but no rows.")
    columns = list(zip(*(row for _, row in cells.rows[1:]), strict=True))
    marks = [decimal or evident_mark(column) for column in columns]
    shown = set(filter(None, marks))
    common_mark = shown.pop() if len(shown) == 1 else None
    lenient = {folded(name) for name in as_text}
    # Where semicolons separate cells, a point may group thousands too.
    doubtful = ".," if cells.delimiter == ";" else ","
    parsed = []
    for name, column, mark in zip(names, columns, marks, strict=True):
        if only is not None and folded(name) not in map(folded, only):
            parsed.append(np.array(column, dtype=object))
            continue
        is_lenient = folded(name) in lenient or not name
        parsed.append(_parse_column(column, mark or common_mark, is_lenient, name, path, lines))
        if parsed[-1].dtype != object and not (mark or common_mark or is_lenient):
            _check_unambiguous(column, doubtful, name, path, lines)
    return pd.DataFrame(dict(enumerate(parsed)), index=pd.Index(lines, name="line")).set_axis(names, axis=1)


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow

    try:
        frame = pd.read_parquet(io.BytesIO(read_bytes(path)))
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None
    # A named index is data, such as a date, and a CSV file would have it as a column.
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return (frame.reset_index(named) if named else frame).reset_index(drop=True)


def _check_has_header(cells: Cells) -> None:
    names = [name for name in cells.header if name]
    all_numbers = all(parse_number(name, ".") is not None or parse_number(name, ",") is not None for name in names)
    counts_columns = any(names == [str(start + i) for i in range(len(names))] for start in (0, 1))
    if all_numbers and not counts_columns:
        raise InputError(
            f"{cells.path}, line {cells.rows[0][0]}: expected column names, got numbers. Add a header row."
        )


def _parse_column(
    cells: Sequence[str], mark: DecimalMark | None, lenient: bool, name: str, path: Path, lines: Sequence[int]
) -> np.ndarray:
    if mark != "," and not any("_" in cell for cell in cells[:100]):
        try:
            return np.array(cells, dtype=np.float64)
        except ValueError:
            pass
    # Among categories, a dash is one of them: a negative test, say.
    kept = DASHES if lenient or "+" in cells else ()
    numbers = {cell: parse_number(cell, mark or ".") for cell in set(cells) if cell in kept or not is_missing(cell)}
    words = [row for row, cell in enumerate(cells) if numbers.get(cell, 0.0) is None]
    if words:
        if not lenient and 2 * len(words) < sum(cell in numbers for cell in cells):
            raise InputError(
                f"{path}, line {lines[words[0]]}: {cells[words[0]]!r} in column {name!r} is not a number like the "
                "rest. Correct it, leave it empty, or declare the column categorical."
            )
        return np.array([cell if cell in numbers else None for cell in cells], dtype=object)
    return np.array([numbers.get(cell, np.nan) for cell in cells], dtype=np.float64)


def _check_unambiguous(cells: Sequence[str], marks: str, name: str, path: Path, lines: Sequence[int]) -> None:
    for line, cell in zip(lines, cells, strict=True):
        if any(mark in cell for mark in marks) and not is_missing(cell):
            raise InputError(
                f"{path}, line {line}: {cell!r} in column {name!r} may have decimals or thousands. "
                'Set `decimal` to "," or ".".'
            )

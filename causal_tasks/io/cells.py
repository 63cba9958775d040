"""This module reads a table's cells as text from CSV, TSV or xlsx, and writes cells as CSV."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from causal_tasks.errors import InputError, quote_names, suggest_name
from causal_tasks.io.table_layout import Row, make_rectangular, strip_titles_and_notes
from causal_tasks.io.text import decode, read_content
from causal_tasks.names import tidy

if TYPE_CHECKING:
    import pandas as pd

_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_XLSX_SIGNATURE = b"PK\x03\x04"
# The comma comes last, and so loses a tie, because decimal commas split rows evenly too.
_DELIMITERS = "\t;|,"
# The delimiter is chosen from this much of the start of a file.
_SAMPLE_CHARACTERS = 100_000
_SAMPLE_ROWS = 200
# A row that runs on for more lines than this is taken to have a quote that is never closed.
_MAX_CONTINUATION_LINES = 20
_FORMULA_START = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class Cells:
    """`Cells` hold a table as rows of text, all of one width. The first row is the header, if the file has one.

    Attributes:
        path: The file, for messages.
        rows: Each row's line number and cells.
        delimiter: The character between cells, or None if the table is not from a text file.
    """

    path: Path
    rows: list[Row]
    delimiter: str | None

    @property
    def header(self) -> list[str]:
        """The header lists the names in the first row."""
        _, first_row = self.rows[0]
        return [parse_name_cell(cell) for cell in first_row]


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA_START.match(text) else text


def parse_name_cell(cell: str) -> str:
    """Return the name that a cell holds, without stray spaces or the apostrophe that `escape_formula` adds."""
    name = tidy(cell)
    if name.startswith("'") and _FORMULA_START.match(name):
        return name[1:]
    return name


def format_csv_rows(rows: Iterable[Sequence[object]]) -> str:
    """Return the rows as CSV."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def format_frame_csv(frame: "pd.DataFrame", header: bool = True) -> str:
    """Return a DataFrame as CSV, without its index, and with no text that a spreadsheet would run as a formula."""
    escaped = frame.copy()
    for name in frame:
        is_numeric = frame[name].dtype.kind in "biuf"
        if not is_numeric:
            escaped[name] = frame[name].map(lambda cell: escape_formula(cell) if isinstance(cell, str) else cell)
    escaped = escaped.rename(columns=escape_formula)
    return str(escaped.to_csv(index=False, header=header, lineterminator="\n"))


def is_workbook(content: bytes) -> bool:
    """Return whether the content starts as an Excel file does, in the old format or the new."""
    return content.startswith((_XLS_SIGNATURE, _XLSX_SIGNATURE))


def read_cells(path: Path, sheet: str | None = None) -> Cells:
    """Read the table in a file, without the titles, blank rows and notes around it.

    Args:
        path: A CSV, TSV or xlsx file. Its content tells the format.
        sheet: The sheet of a workbook. By default it is the only visible sheet that has a table.

    Raises:
        InputError: If the file cannot be read, is empty, or does not hold one table.
    """
    content = read_content(path)
    if content.startswith(_XLS_SIGNATURE):
        raise InputError(f"{path} is an old or password-protected Excel file. Save it as xlsx or CSV.")
    if content.startswith(_XLSX_SIGNATURE):
        delimiter = None
        raw_rows: Iterable[Row] = _read_sheet(content, path, sheet)
    else:
        text, delimiter = _detect_delimiter(decode(content, path))
        raw_rows = _split_into_rows(text, delimiter, path)
    rows = []
    for line, raw_cells in raw_rows:
        if cells := _trim_row(raw_cells):
            rows.append((line, cells))
    if not rows:
        raise InputError(f"{path} is empty.")
    rows = strip_titles_and_notes(rows)
    return Cells(path, make_rectangular(rows, path), delimiter)


def _trim_row(cells: list[str]) -> list[str]:
    """Strip the spaces around each cell, and drop the empty cells at the end of the row."""
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _read_sheet(content: bytes, path: Path, sheet: str | None) -> list[Row]:
    """Return the rows of the named sheet, or else of the only visible sheet that has two filled cells in a row."""
    import openpyxl

    try:
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, OSError):
        raise InputError(f"{path} is a zip file but not an xlsx workbook. Unpack it, or save it as CSV.") from None
    tables = {}
    for worksheet in workbook.worksheets:
        # Some programs record a wrong size, which would cut rows off.
        worksheet.reset_dimensions()
        if worksheet.title == sheet or (sheet is None and worksheet.sheet_state == "visible"):
            rows = [_convert_to_text(values) for values in worksheet.iter_rows(values_only=True)]
            if sheet is not None or any(sum(map(bool, row)) > 1 for row in rows):
                tables[worksheet.title] = list(enumerate(rows, 1))
    if sheet is not None and not tables:
        raise InputError(f"{path} has no sheet {sheet!r}. {suggest_name(sheet, workbook.sheetnames)}")
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables on the sheets {quote_names(tables)}. Name one with `sheet`, or save it alone."
        )
    return next(iter(tables.values()), [])


def _convert_to_text(values: Iterable[object]) -> list[str]:
    return ["" if value is None else str(value) for value in values]


def _detect_delimiter(text: str) -> tuple[str, str]:
    """Return the text, with any line that declares its delimiter (`sep=;`) left blank, and the delimiter.

    An undeclared delimiter is the one that splits most rows into the same number of cells, or else the space.
    """
    if declaration := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):
        return "\n" + text[declaration.end() :], declaration[1]

    def count_regular_rows(delimiter: str) -> int:
        reader = csv.reader(io.StringIO(text[:_SAMPLE_CHARACTERS]), delimiter=delimiter, skipinitialspace=True)
        rows_by_width = Counter(len(cells) for cells in islice(reader, _SAMPLE_ROWS) if len(cells) > 1)
        return max(rows_by_width.values(), default=0)

    best_delimiter = max(_DELIMITERS, key=count_regular_rows)
    if count_regular_rows(best_delimiter) == 0:
        return text, " "
    return text, best_delimiter


def _split_into_rows(text: str, delimiter: str, path: Path) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            is_too_long = reader.line_num > line + _MAX_CONTINUATION_LINES
            ends_within_quotes = bool(cells) and cells[-1].endswith("\n") and text.count('"') % 2 == 1
            if is_too_long or ends_within_quotes:
                raise csv.Error("a quote is never closed")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: cannot be split into cells ({error}). Check its quotes.") from None

"""A table's cells as text, from CSV, TSV or xlsx, without the titles, blanks and notes around them."""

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

from causal_tasks.errors import InputError, quoted, suggestion
from causal_tasks.io.text import decode, read_content
from causal_tasks.names import tidy

if TYPE_CHECKING:
    import pandas as pd

_XLS, _XLSX = b"\xd0\xcf\x11\xe0", b"PK\x03\x04"
_DELIMITERS = "\t;|,"
_FORMULA_START = re.compile(r"'*[=+\-@\t\r]")
_NUMBER_START = re.compile(r"[-+−]?[.,]?\d")

# A row's line number in its file, and its cells.
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Cells:
    """Rows of one width. The first is the header, if the file has one."""

    path: Path
    rows: list[Row]
    delimiter: str | None

    @property
    def header(self) -> list[str]:
        return [name_in_cell(cell) for cell in self.rows[0][1]]


def as_text_cell(text: str) -> str:
    """Guard text that a spreadsheet would run as a formula with a leading apostrophe."""
    return f"'{text}" if _FORMULA_START.match(text) else text


def name_in_cell(cell: str) -> str:
    """The name that a cell holds; undoes `as_text_cell`."""
    name = tidy(cell)
    return name[1:] if name.startswith("'") and _FORMULA_START.match(name) else name


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def frame_csv(frame: "pd.DataFrame", header: bool = True) -> str:
    """Without its index, and with no text that a spreadsheet would run."""
    guarded = frame.copy()
    for name in (name for name in frame if frame[name].dtype.kind not in "biuf"):
        guarded[name] = frame[name].map(lambda cell: as_text_cell(cell) if isinstance(cell, str) else cell)
    return str(guarded.rename(columns=as_text_cell).to_csv(index=False, header=header, lineterminator="\n"))


def is_workbook(content: bytes) -> bool:
    return content.startswith((_XLS, _XLSX))


def read_cells(path: Path, sheet: str | None = None) -> Cells:
    content = read_content(path)
    if content.startswith(_XLS):
        raise InputError(f"{path} is an old or password-protected Excel file. Save it as xlsx or CSV.")
    delimiter = None
    if content.startswith(_XLSX):
        raw: Iterable[Row] = _sheet_rows(content, path, sheet)
    else:
        text, delimiter = _with_delimiter(decode(content, path))
        raw = _split(text, delimiter, path)
    rows = [(line, cells) for line, cells in ((line, _trimmed(cells)) for line, cells in raw) if cells]
    if not rows:
        raise InputError(f"{path} is empty.")
    return Cells(path, _rectangular(_without_titles_and_notes(rows), path), delimiter)


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _sheet_rows(content: bytes, path: Path, sheet: str | None) -> list[Row]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, OSError):
        raise InputError(f"{path} is a zip file but not an xlsx workbook. Unpack it, or save it as CSV.") from None
    filled = {}
    for page in book.worksheets:
        # Some programs record a wrong size, which would cut rows off.
        page.reset_dimensions()
        if page.title == sheet or (sheet is None and page.sheet_state == "visible"):
            rows = [["" if value is None else str(value) for value in row] for row in page.iter_rows(values_only=True)]
            if sheet is not None or any(sum(map(bool, row)) > 1 for row in rows):
                filled[page.title] = list(enumerate(rows, 1))
    if sheet is not None and not filled:
        raise InputError(f"{path} has no sheet {sheet!r}. {suggestion(sheet, book.sheetnames)}")
    if len(filled) > 1:
        raise InputError(f"{path} has tables on the sheets {quoted(filled)}. Name one with `sheet`, or save it alone.")
    return next(iter(filled.values()), [])


def _with_delimiter(text: str) -> tuple[str, str]:
    """The text, less any line that declares its delimiter, and that delimiter."""
    if declared := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):
        return "\n" + text[declared.end() :], declared[1]

    def regular_rows(delimiter: str) -> int:
        sample = csv.reader(io.StringIO(text[:100_000]), delimiter=delimiter, skipinitialspace=True)
        return max(Counter(len(cells) for cells in islice(sample, 200) if len(cells) > 1).values(), default=0)

    # On a tie the comma loses, because decimal commas split rows evenly too.
    best = max(_DELIMITERS, key=regular_rows)
    return text, best if regular_rows(best) else " "


def _split(text: str, delimiter: str, path: Path) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line + 20 or (cells and cells[-1].endswith("\n") and text.count('"') % 2):
                raise csv.Error("a quote is never closed")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: cannot be split into cells ({error}). Check its quotes.") from None


def _without_titles_and_notes(rows: list[Row]) -> list[Row]:
    def filled(row: Row) -> int:
        return sum(map(bool, row[1]))

    def has_number(row: Row) -> bool:
        return any(_NUMBER_START.match(cell) for cell in row[1])

    def heads_categories(at: int) -> bool:
        """Whether the next row, though all text, is data: a header's cells do not come again below it."""
        cells, below = rows[at + 1][1], [cells for _, cells in rows[at + 2 : at + 1000]]
        recurs = [any(other[column : column + 1] == [cell] for other in below) for column, cell in enumerate(cells)]
        return len(rows[at][1]) == len(cells) and (any if width > 2 else all)(recurs)

    def is_note(at: int) -> bool:
        """A lone cell of text that is not one more value of a first column of categories."""
        line, cells = rows[at]
        if len(cells) > 1 or has_number(rows[at]):
            return False
        firsts = {other[0] for _, other in rows[start + 1 : at] if len(other) > 1}
        is_set_apart = line > rows[at - 1][0] + 1 or not cells[0].replace("_", "").isalnum()
        return cells[0] not in firsts and (is_set_apart or any(map(_NUMBER_START.match, firsts)))

    usual = Counter(map(filled, rows[:1000])).most_common()
    width = max(count for count, times in usual if times == usual[0][1])
    if width < 2:
        return rows
    start, end = 0, len(rows)
    while start < end - 1:
        row, following = rows[start], rows[start + 1]
        is_comment = row[1][0].startswith("#") and not has_number(following) and not heads_categories(start)
        is_shorter_than_a_header = filled(row) < filled(following) and not has_number(following)
        if filled(row) > 1 and not is_comment and not (is_shorter_than_a_header and filled(row) < width - 1):
            break
        start += 1
    # With two columns, a lone cell may be a row that lacks its second.
    while width > 2 and end > start + 1 and is_note(end - 1):
        end -= 1
    return rows[start:end]


def _rectangular(rows: list[Row], path: Path) -> list[Row]:
    (header_line, header), body = rows[0], rows[1:]
    longer = [(line, cells) for line, cells in body if len(cells) > len(header)]
    if longer and len(longer) == len(body) == len({cells[0] for _, cells in body}) and _are_row_names(body):
        header = ["", *header]
        longer = [(line, cells) for line, cells in longer if len(cells) > len(header)]
    for line, cells in longer:
        raise InputError(
            f"{path}, line {line}: {len(cells)} cells, but line {header_line} names {len(header)} columns. "
            "Name every column, and quote values that hold the separator."
        )
    padded = [(line, cells + [""] * (len(header) - len(cells))) for line, cells in [(header_line, header), *body]]
    used = [column for column in range(len(header)) if any(cells[column] for _, cells in padded)]
    if len(used) == len(header):
        return padded
    return [(line, [cells[column] for column in used]) for line, cells in padded]


def _are_row_names(body: list[Row]) -> bool:
    """R leaves the header one cell short when it writes row names."""
    first = [cells[0] for _, cells in body]
    return first == [str(number + 1) for number in range(len(body))] or not any(map(_NUMBER_START.match, first))

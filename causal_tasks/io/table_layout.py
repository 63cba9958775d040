"""This module finds the table among a file's rows: it drops titles and notes, and gives all rows one width."""

import re
from collections import Counter
from pathlib import Path

from causal_tasks.errors import InputError

# A row is its line number in the file, and its cells.
Row = tuple[int, list[str]]

_NUMBER_START = re.compile(r"[-+−]?[.,]?\d")
# The layout is judged from this many rows.
_SAMPLE_ROWS = 1000


def strip_titles_and_notes(rows: list[Row]) -> list[Row]:
    """Return the rows without the titles and comments above the table, and the notes below it. No row may be empty."""
    width = _find_usual_width(rows)
    if width < 2:
        return rows
    start = 0
    end = len(rows)
    while start < end - 1 and _is_title(rows, start, width):
        start += 1
    # With two columns, a lone cell may be a row that lacks its second.
    while width > 2 and end > start + 1 and _is_note(rows, end - 1, header_position=start):
        end -= 1
    return rows[start:end]


def make_rectangular(rows: list[Row], path: Path) -> list[Row]:
    """Pad the rows to the width of the header, and drop the columns that are empty throughout.

    Raises:
        InputError: If a row has more cells than the header.
    """
    header_line, header = rows[0]
    body = rows[1:]
    if _has_unnamed_row_names(header, body):
        header = ["", *header]
    width = len(header)
    for line, cells in body:
        if len(cells) > width:
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells, but line {header_line} names {width} columns. "
                "Name every column, and quote values that hold the separator."
            )
    padded = [(line, cells + [""] * (width - len(cells))) for line, cells in [(header_line, header), *body]]
    used_columns = [column for column in range(width) if any(cells[column] for _, cells in padded)]
    if len(used_columns) == width:
        return padded
    return [(line, [cells[column] for column in used_columns]) for line, cells in padded]


def _count_filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _has_number(cells: list[str]) -> bool:
    return any(_NUMBER_START.match(cell) for cell in cells)


def _find_usual_width(rows: list[Row]) -> int:
    """Return the most common number of filled cells in a row. A tie goes to the larger number."""
    rows_by_width = Counter(_count_filled(cells) for _, cells in rows[:_SAMPLE_ROWS])
    return max(rows_by_width, key=lambda width: (rows_by_width[width], width))


def _is_title(rows: list[Row], position: int, width: int) -> bool:
    """Return whether a row at the top is a title or a comment, and not the header."""
    _, cells = rows[position]
    _, next_cells = rows[position + 1]
    filled_count = _count_filled(cells)
    if filled_count <= 1:
        return True
    if _has_number(next_cells):
        return False
    if cells[0].startswith("#") and not _is_followed_by_categories(rows, position, width):
        return True
    # A header may lack one cell, above a column of row names.
    return filled_count < _count_filled(next_cells) and filled_count < width - 1


def _is_followed_by_categories(rows: list[Row], position: int, width: int) -> bool:
    """Return whether the next row, though all text, is data. The cells of a header would not recur below it."""
    _, cells = rows[position]
    _, next_cells = rows[position + 1]
    if len(cells) != len(next_cells):
        return False
    rows_below = [lower_cells for _, lower_cells in rows[position + 2 : position + _SAMPLE_ROWS]]
    recurs = []
    for column, cell in enumerate(next_cells):
        recurs.append(any(column < len(lower_cells) and lower_cells[column] == cell for lower_cells in rows_below))
    return any(recurs) if width > 2 else all(recurs)


def _is_note(rows: list[Row], position: int, header_position: int) -> bool:
    """Return whether a row is a lone cell of text that is not one more value of a first column of categories."""
    line, cells = rows[position]
    if len(cells) > 1 or _has_number(cells):
        return False
    text = cells[0]
    first_column = {row[0] for _, row in rows[header_position + 1 : position] if len(row) > 1}
    if text in first_column:
        return False
    previous_line, _ = rows[position - 1]
    follows_blank_line = line > previous_line + 1
    is_one_word = text.replace("_", "").isalnum()
    return follows_blank_line or not is_one_word or _has_number(list(first_column))


def _has_unnamed_row_names(header: list[str], body: list[Row]) -> bool:
    """Return whether each row starts with its name, for which the header has no cell. R writes tables in this way."""
    if not body or any(len(cells) <= len(header) for _, cells in body):
        return False
    first_column = [cells[0] for _, cells in body]
    if len(set(first_column)) < len(body):
        return False
    row_numbers = [str(number) for number in range(1, len(body) + 1)]
    return first_column == row_numbers or not _has_number(first_column)

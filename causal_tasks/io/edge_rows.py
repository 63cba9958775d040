"""This module reads the rows of an edge list, which graph files and prior files have in common."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from causal_tasks.errors import InputError
from causal_tasks.io.cells import Cells, parse_name_cell
from causal_tasks.names import fold_name

_END_SPELLINGS = {"cause": ("cause", "source", "from", "parent"), "effect": ("effect", "target", "to", "child")}
# A header that is this similar to an absent column, and has the same first letter, is taken for a misspelling.
_MIN_MISSPELLING_SIMILARITY = 0.7


def read_edge_rows(cells: Cells, optional: Sequence[str]) -> list[tuple[str, Mapping[str, str]]]:
    """Read the rows of an edge list. Other columns are ignored, unless they look like a misspelt optional one.

    Args:
        cells: The table, with a header row.
        optional: The names of the columns to read besides `cause` and `effect`.

    Returns:
        For each row, its file and line for messages, and its cells by column. An absent column gives empty cells.

    Raises:
        InputError: If a column is missing, repeated or misspelt, or a row lacks its cause or its effect.
    """
    header = [fold_name(name) for name in cells.header]
    positions = _find_columns(cells, header, optional)
    _check_for_misspellings(cells, header, optional, positions)
    rows: list[tuple[str, Mapping[str, str]]] = []
    for line, row in cells.rows[1:]:
        place = f"{cells.path}, line {line}"
        values = dict.fromkeys(optional, "")
        for column, position in positions.items():
            values[column] = parse_name_cell(row[position])
        if not values["cause"] or not values["effect"]:
            raise InputError(f"{place}: an edge needs both a cause and an effect.")
        rows.append((place, values))
    return rows


def _find_columns(cells: Cells, header: list[str], optional: Sequence[str]) -> dict[str, int]:
    """Return the positions of the cause, the effect and the optional columns that are present."""
    spellings_by_column = {**_END_SPELLINGS, **{name: (name,) for name in optional}}
    positions: dict[str, int] = {}
    for column, spellings in spellings_by_column.items():
        name = next((spelling for spelling in spellings if spelling in header), None)
        if name is None:
            continue
        if header.count(name) > 1:
            raise InputError(f"{cells.path} has two columns named {name!r}. Keep one.")
        positions[column] = header.index(name)
    if "cause" not in positions or "effect" not in positions:
        raise InputError(f"{cells.path} needs a header row with `cause,effect` or `source,target`, got {cells.header}.")
    return positions


def _check_for_misspellings(
    cells: Cells, header: list[str], optional: Sequence[str], positions: Mapping[str, int]
) -> None:
    absent_columns = [column for column in optional if column not in positions]
    for position, name in enumerate(header):
        if position in positions.values():
            continue
        candidates = [column for column in absent_columns if column[:1] == name[:1]]
        if meant := get_close_matches(name, candidates, n=1, cutoff=_MIN_MISSPELLING_SIMILARITY):
            raise InputError(f"{cells.path} has a column {name!r}. Rename it {meant[0]!r} if it is that, or remove it.")

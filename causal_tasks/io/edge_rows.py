"""The rows of an edge list, as graph files and prior files share them."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from causal_tasks.errors import InputError
from causal_tasks.io.cells import Cells, name_in_cell
from causal_tasks.names import folded

_ENDS = {"cause": ("cause", "source", "from", "parent"), "effect": ("effect", "target", "to", "child")}


def edge_rows(cells: Cells, optional: Sequence[str]) -> list[tuple[str, Mapping[str, str]]]:
    """For each row, its place for messages and its `cause`, `effect` and `optional` cells (empty where absent).

    Other columns are ignored, unless they look like a misspelling of one that matters.
    """
    header = [folded(name) for name in cells.header]
    positions: dict[str, int] = {}
    for column, spellings in {**_ENDS, **{name: (name,) for name in optional}}.items():
        found = next((spelling for spelling in spellings if spelling in header), None)
        if found is not None:
            if header.count(found) > 1:
                raise InputError(f"{cells.path} has two columns named {found!r}. Keep one.")
            positions[column] = header.index(found)
    if not _ENDS.keys() <= positions.keys():
        raise InputError(f"{cells.path} needs a header row with `cause,effect` or `source,target`, got {cells.header}.")
    absent = [name for name in optional if name not in positions]
    for position, name in enumerate(header):
        meant = get_close_matches(name, [each for each in absent if each[:1] == name[:1]], n=1, cutoff=0.7)
        if meant and position not in positions.values():
            raise InputError(f"{cells.path} has a column {name!r}. Rename it {meant[0]!r} if it is that, or remove it.")
    rows: list[tuple[str, Mapping[str, str]]] = []
    for line, row in cells.rows[1:]:
        place = f"{cells.path}, line {line}"
        values = dict.fromkeys(optional, "") | {column: name_in_cell(row[at]) for column, at in positions.items()}
        if not values["cause"] or not values["effect"]:
            raise InputError(f"{place}: an edge needs both a cause and an effect.")
        rows.append((place, values))
    return rows

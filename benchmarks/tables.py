"""A benchmark returns its results as tables, which are written in Markdown."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd


@dataclass
class Table:
    """A `Table` holds formatted figures, with a caption above them and a note below."""

    columns: Sequence[str]
    caption: str = ""
    note: str = ""
    rows: list[Sequence[object]] = field(default_factory=list)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, caption: str = "", digits: int = 2) -> "Table":
        """Return a table of the frame's numbers, with its index in the first columns."""
        label_columns = [str(name or "") for name in frame.index.names]
        table = cls([*label_columns, *map(str, frame.columns)], caption)
        for label, *values in frame.itertuples(name=None):
            labels = label if isinstance(label, tuple) else (label,)
            table.rows.append([*labels, *(_format_number(value, digits) for value in values)])
        return table

    def add_row(self, *cells: object) -> None:
        """Add a row, and show it on stderr, since the whole table can take an hour."""
        if len(cells) != len(self.columns):
            raise ValueError(f"The row has {len(cells)} cells, but the table has {len(self.columns)} columns.")
        self.rows.append(cells)
        print(_format_row(cells), file=sys.stderr, flush=True)

    def to_markdown(self) -> str:
        """Return the caption, the table and the note as paragraphs."""
        lines = [_format_row(self.columns), "|---" * len(self.columns) + "|", *map(_format_row, self.rows)]
        paragraphs = [self.caption, "\n".join(lines), self.note]
        return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def _format_number(value: float, digits: int) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, int):
        return str(value)
    return f"{value:.{digits}f}"


def _format_row(cells: Iterable[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"

"""This module defines the blocks of plain text, tables and figures that a report is made of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Row = Sequence[str]


class Strong(str):
    """A `Strong` is an entry of a table that is shown in bold."""


@dataclass(frozen=True)
class Text:
    """A `Text` is a paragraph, which is highlighted if it is a warning."""

    text: str
    is_warning: bool = False


@dataclass(frozen=True)
class Listing:
    """A `Listing` is shown line by line in a monospaced font."""

    text: str


@dataclass(frozen=True)
class Link:
    """A `Link` is a sentence that leads to a section of the same report, which `heading` names."""

    text: str
    heading: str


class ColumnGroup(NamedTuple):
    """A `ColumnGroup` is a title above `width` adjacent columns of a table."""

    title: str
    width: int


@dataclass(frozen=True)
class Table:
    """A `Table` holds formatted rows for readers, and exact records for its CSV file.

    Attributes:
        name: The name of the table's files.
        caption: The sentences that explain the table.
        header: The name of each column.
        parts: The rows under each subheading. An empty subheading is not shown.
        text_columns: The number of leading columns that hold words. The other columns hold numbers.
        column_groups: The titles above the header, from left to right. If there are any, they cover every column.
        records: The rows of the CSV file, with every digit. If there are none, the file has the formatted rows.
    """

    name: str
    caption: str
    header: Row
    parts: Mapping[str, Sequence[Row]]
    text_columns: int = 1
    column_groups: Sequence[ColumnGroup] = ()
    records: Sequence[Mapping[str, Any]] = ()

    def flatten_header(self) -> list[str]:
        """Return the header as one row, in which each column's name follows the title of its group."""
        if not self.column_groups:
            return list(self.header)
        titles = [group.title for group in self.column_groups for _ in range(group.width)]
        return [f"{title}: {name}" if title else name for title, name in zip(titles, self.header, strict=True)]


@dataclass(frozen=True)
class Figure:
    """A `Figure` holds one picture as SVG and as PDF.

    Attributes:
        name: The name of the figure's files.
        caption: The sentences that explain the figure.
        svg: The picture as SVG.
        pdf: The picture as PDF.
        width: Its natural width in CSS pixels.
        min_width: The width in CSS pixels below which its smallest text cannot be read.
        is_narrow: Whether another figure may fit beside it.
    """

    name: str
    caption: str
    svg: bytes
    pdf: bytes
    width: int
    min_width: int
    is_narrow: bool = False


@dataclass(frozen=True)
class Fold:
    """A `Fold` is a titled group of blocks that the reader of a web page can open and close."""

    title: str
    contents: Sequence["Block"]
    is_open: bool = False


Block = Text | Link | Listing | Table | Figure | Fold


@dataclass(frozen=True)
class Report:
    """A `Report` is a document that can be written in any format.

    Attributes:
        title: The title of the document.
        opening: The blocks before the first section.
        sections: The blocks under each heading.
        files: The text of further files to write beside the document, by file name.
    """

    title: str
    opening: Sequence[Block]
    sections: Mapping[str, Sequence[Block]]
    files: Mapping[str, str] = field(default_factory=dict)

    def iterate_blocks(self) -> Iterator[Block]:
        """Yield the blocks in reading order, with the contents of each fold in its place."""
        for section in (self.opening, *self.sections.values()):
            for block in section:
                if isinstance(block, Fold):
                    yield from block.contents
                else:
                    yield block


def make_printable(text: object) -> str:
    """Return the text on one line, with a space for each character that XML or TeX would refuse."""
    return "".join(character if character.isprintable() else " " for character in str(text))

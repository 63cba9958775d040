"""What a report is made of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Row = Sequence[str]


class Strong(str):
    """A cell in bold."""


@dataclass(frozen=True)
class Text:
    text: str
    is_warning: bool = False


@dataclass(frozen=True)
class Listing:
    text: str


@dataclass(frozen=True)
class Table:
    """`parts` are rows under a title, which may be empty. `groups` are titles that span that many columns.

    The first `labels` columns are words, and the rest figures. `records` are its CSV, with every digit.
    """

    name: str
    caption: str
    header: Row
    parts: Mapping[str, Sequence[Row]]
    labels: int = 1
    groups: Sequence[tuple[str, int]] = ()
    records: Sequence[Mapping[str, Any]] = ()

    def flat_header(self) -> list[str]:
        above = [title for title, span in self.groups for _ in range(span)] or [""] * len(self.header)
        return [f"{title}: {name}" if title else name for title, name in zip(above, self.header, strict=True)]


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    svg: bytes
    pdf: bytes
    # Two such fit side by side.
    is_narrow: bool = False


@dataclass(frozen=True)
class Fold:
    """Blocks that a page shows on request."""

    title: str
    blocks: Sequence["Block"]
    is_open: bool = False


Block = Text | Listing | Table | Figure | Fold


@dataclass(frozen=True)
class Report:
    """`files` are further ones, by name."""

    title: str
    opening: Sequence[Block]
    sections: Mapping[str, Sequence[Block]]
    files: Mapping[str, str] = field(default_factory=dict)

    def blocks(self) -> Iterator[Block]:
        for block in (*self.opening, *(block for blocks in self.sections.values() for block in blocks)):
            yield from block.blocks if isinstance(block, Fold) else [block]


def printable(text: object) -> str:
    """On one line, and without what XML or TeX would refuse."""
    return "".join(c if c.isprintable() else " " for c in str(text))

"""Markdown, with GitHub's tables."""

import re
from collections.abc import Iterable

from dashboards.blocks import Block, Figure, Fold, Listing, Report, Row, Strong, Table, Text, printable

# Marks anywhere; what makes a link of a bare address; and what starts a list at the head of a line.
_SPECIAL = re.compile(r"[\\`*_\[\]<>|#&$~@]|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )")


def markdown(report: Report) -> str:
    sections = (f"## {_text(title)}\n\n{_blocks(blocks)}" for title, blocks in report.sections.items())
    return f"# {_text(report.title)}\n\n{_blocks(report.opening)}{''.join(sections)}".rstrip() + "\n"


def markdown_table(table: Table) -> str:
    rule = [":--" if at < table.labels else "--:" for at in range(len(table.header))]
    lines = [_row(table.flat_header()), f"|{'|'.join(rule)}|"]
    for title, rows in table.parts.items():
        lines += [f"| *{_text(title)}* |" + " |" * (len(rule) - 1)] if title else []
        lines += map(_row, rows)
    return "\n".join([*lines, "", _text(table.caption), ""])


def _text(text: str) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", printable(text).strip())
    return f"**{escaped}**" if isinstance(text, Strong) else escaped


def _row(cells: Row) -> str:
    return f"| {' | '.join(map(_text, cells))} |"


def _blocks(blocks: Iterable[Block]) -> str:
    return "".join(f"{_block(block).rstrip()}\n\n" for block in blocks)


def _block(block: Block) -> str:
    match block:
        case Text(text, is_warning):
            return "> **Warning.** " * is_warning + _text(text)
        case Listing(text):
            fence = "`" * (1 + max(map(len, re.findall("`+", text + " ``"))))
            return f"{fence}\n{text.rstrip()}\n{fence}"
        case Fold(title, blocks):
            return f"### {_text(title)}\n\n{_blocks(blocks)}"
        case Figure(name, caption):
            return f"![{name}](figures/{name}.svg)\n\n{_text(caption)}"
    return markdown_table(block)

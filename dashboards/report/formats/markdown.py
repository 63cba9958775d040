"""This module writes a report as Markdown, with GitHub's tables."""

import re
from collections.abc import Iterable

from dashboards.blocks import Block, Figure, Fold, Link, Listing, Report, Row, Strong, Table, Text, make_printable

_SPECIAL_CHARACTER = re.compile(
    r"[\\`*_\[\]<>|#&$~@]"  # These characters are markup anywhere.
    r"|:(?=//)|(?<=www)\."  # These would turn a bare address into a link.
    r"|^[-+=]|(?<=^\d)[.)](?= )"  # These would start a list at the head of a line.
)
_MIN_FENCE_LENGTH = 3


def format_markdown(report: Report) -> str:
    """Return a whole document, which reads its figures from the folder `figures`."""
    document = f"# {_escape(report.title)}\n\n{_format_blocks(report.opening)}"
    for heading, blocks in report.sections.items():
        document += f"## {_escape(heading)}\n\n{_format_blocks(blocks)}"
    return document.rstrip() + "\n"


def format_markdown_table(table: Table) -> str:
    """Return a table with its caption below it."""
    alignments = [":--" if column < table.text_columns else "--:" for column in range(len(table.header))]
    lines = [_format_row(table.flatten_header()), f"|{'|'.join(alignments)}|"]
    for title, rows in table.parts.items():
        if title:
            lines.append(f"| *{_escape(title)}* |" + " |" * (len(table.header) - 1))
        lines += map(_format_row, rows)
    return "\n".join([*lines, "", _escape(table.caption), ""])


def _escape(text: str) -> str:
    """Return Markdown that shows the text as it is, in bold if it is a `Strong`."""
    escaped = _SPECIAL_CHARACTER.sub(r"\\\g<0>", make_printable(text).strip())
    return f"**{escaped}**" if isinstance(text, Strong) else escaped


def _format_row(row: Row) -> str:
    return f"| {' | '.join(map(_escape, row))} |"


def _format_blocks(blocks: Iterable[Block]) -> str:
    return "".join(f"{_format_block(block).rstrip()}\n\n" for block in blocks)


def _format_block(block: Block) -> str:
    match block:
        case Text(text, is_warning):
            return f"> **Warning.** {_escape(text)}" if is_warning else _escape(text)
        case Link(text, heading):
            # This is how GitHub and MkDocs name a heading of plain words.
            return f"[{_escape(text)}](#{heading.lower().replace(' ', '-')})"
        case Listing(text):
            # A fence must be longer than any run of backticks that it encloses.
            longest_run = max(map(len, re.findall("`+", text)), default=0)
            fence = "`" * max(longest_run + 1, _MIN_FENCE_LENGTH)
            return f"{fence}\n{text.rstrip()}\n{fence}"
        case Fold(title, contents):
            return f"### {_escape(title)}\n\n{_format_blocks(contents)}"
        case Figure(name, caption):
            return f"![{name}](figures/{name}.svg)\n\n{_escape(caption)}"
        case Table():
            return format_markdown_table(block)

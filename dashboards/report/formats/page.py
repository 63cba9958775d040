"""This module writes a report as one HTML page, which needs no script, no font and no request."""

import base64
import html
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate

from dashboards.blocks import Block, Figure, Fold, Link, Listing, Report, Row, Strong, Table, Text, make_printable

_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# A longer word of a table may be broken, so that it does not push other columns out of view.
_MAX_UNBROKEN_CHARACTERS = 18
# A column is as wide as this many characters at least, with its padding.
_MIN_COLUMN_CHARACTERS = 7
# This many characters fit beside a table's first column, in a window of 800 pixels.
_MAX_TILE_CHARACTERS = 82
_STYLE = """
html { scroll-behavior: smooth }
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: white; max-width: 84rem; margin: 1rem auto;
  padding: 0 1.2rem; overflow-wrap: anywhere }
h1 { margin: 0 }
h2 { margin-top: 2.6rem; border-bottom: 1px solid #ccd3db }
nav { display: flex; flex-wrap: wrap; gap: .2rem 1.3rem; margin: 1rem 0 }
a { color: #0060a0 }
p, figcaption { max-width: 60rem }
.warning { border-left: 4px solid #e69f00; background: #fdf6e6; padding: .45rem .8rem }
figure { margin: 1.6rem 0; break-inside: avoid }
figure.narrow { display: inline-block; vertical-align: top; max-width: 100%; min-width: min(100%, 24rem);
  margin: 1rem 1rem 1rem 0 }
figcaption { color: #4a5565; font-size: .875rem; margin-top: .5rem }
img { max-width: 100%; vertical-align: top }
.scrolls, pre { overflow-x: auto }
pre { background: #f4f6f8; padding: .8rem; font-size: .85rem }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums; border-block: 2px solid;
  overflow-wrap: normal }
th, td { padding: .2rem .5rem; text-align: right; white-space: nowrap }
th, .words, .wraps { white-space: normal }
.wraps span { white-space: nowrap }
.words { text-align: left }
.long { overflow-wrap: anywhere; min-width: 7rem }
tr > .words:first-child { min-width: 9rem }
.starts { border-left: 1px solid #ccd3db }
th[colspan] { text-align: center; overflow-wrap: anywhere }
tbody { border-top: 1px solid }
tbody th[colspan] { text-align: left; font-style: italic; background: #f4f6f8 }
tbody tr:hover { background: #eef5fb }
.tiles { display: flex; flex-wrap: wrap; gap: .8rem 1.6rem; align-items: flex-start }
.tiles .scrolls { max-width: 100% }
.scrolls tr > .words:first-child { position: sticky; left: 0; background: white }
section { position: relative }
section output { position: absolute; height: 100vh; width: 1px; opacity: 0; pointer-events: none }
a label { cursor: pointer }
summary { cursor: pointer; font-weight: 600; margin: .6rem 0 }
@media (max-width: 60rem) {
  table { font-size: .8rem }
  th, td { padding-inline: .35rem }
  tr > .words:first-child { min-width: 7rem }
}
"""


def format_page(report: Report) -> str:
    """Return the whole page, with its figures embedded."""
    title = _escape(report.title)
    links = "".join(_format_link(heading, heading) for heading in report.sections)
    sections = "".join(_format_section(heading, blocks) for heading, blocks in report.sections.items())
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>{title}</title>\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">\n'
        f"<style>{_STYLE}</style></head>\n"
        f"<body><h1>{title}</h1>\n{_format_blocks(report.opening)}<nav>{links}</nav>\n{sections}</body></html>\n"
    )


def _make_section_id(heading: str) -> str:
    return "section-" + "-".join(re.findall("[a-z0-9]+", heading.lower()))


def _format_link(text: str, heading: str) -> str:
    """Return a link to a section, which also works in MLflow's frame, where a page may not change its address.

    A click on the label focuses the section's marker, which scrolls there in any frame. The click is then passed on
    to the link around that marker, which changes the address where it may. The page scrolls smoothly, so it has not
    moved yet, and the browser remembers the right place to go back to.
    """
    section_id = _make_section_id(heading)
    return f'<a href="#{section_id}"><label for="top-of-{section_id}">{_escape(text)}</label></a>'


def _format_section(heading: str, blocks: Iterable[Block]) -> str:
    section_id = _make_section_id(heading)
    marker = f'<output id="top-of-{section_id}" tabindex="-1"></output>'
    return (
        f'<section id="{section_id}"><a href="#{section_id}" tabindex="-1" aria-hidden="true">{marker}</a>'
        f"<h2>{_escape(heading)}</h2>\n{_format_blocks(blocks)}</section>\n"
    )


def _escape(text: str) -> str:
    """Return HTML that shows the text as it is, in bold if it is a `Strong`."""
    escaped = html.escape(make_printable(text))
    return f"<strong>{escaped}</strong>" if isinstance(text, Strong) else escaped


def _format_blocks(blocks: Iterable[Block]) -> str:
    return "".join(f"{_format_block(block)}\n" for block in blocks)


def _format_block(block: Block) -> str:
    match block:
        case Text(text, is_warning):
            return f'<p class="warning">{_escape(text)}</p>' if is_warning else f"<p>{_escape(text)}</p>"
        case Link(text, heading):
            return f"<p>{_format_link(text, heading)}</p>"
        case Listing(text):
            return "<pre>" + "\n".join(map(_escape, text.splitlines())) + "</pre>"
        case Fold(title, contents, is_open):
            opening_tag = "<details open>" if is_open else "<details>"
            return f"{opening_tag}<summary>{_escape(title)}</summary>\n{_format_blocks(contents)}</details>"
        case Figure():
            return _format_figure(block)
        case Table():
            return _format_table(block)


def _format_figure(figure: Figure) -> str:
    caption = _escape(figure.caption)
    # The SVG is embedded as an image, so that the ids and styles of two figures cannot clash.
    source = f"data:image/svg+xml;base64,{base64.b64encode(figure.svg).decode()}"
    # A figure shrinks with the window only while its text can be read, and then it scrolls.
    image = f'<div class="scrolls"><img alt="{caption}" style="min-width: {figure.min_width}px" src="{source}"></div>'
    layout = f' class="narrow" style="width: {figure.width}px"' if figure.is_narrow else ""
    return f'<figure id="figure-{figure.name}"{layout}>{image}<figcaption>{caption}</figcaption></figure>'


def _format_table(table: Table) -> str:
    """Return a table and its caption. A wide table becomes tiles, which a narrow window wraps and does not cut."""
    tiles: Iterable[Table] = [table]
    if table.text_columns == 1:
        tiles = _split_by_column_group(table) if table.column_groups else _split_by_width(table)
    caption = f"<figcaption>{_escape(table.caption)}</figcaption>"
    content = "".join(map(_format_tile, tiles))
    return f'<figure id="table-{table.name}"><div class="tiles">{content}</div>{caption}</figure>'


def _split_by_width(table: Table) -> Iterator[Table]:
    """Yield as few tables of equally many columns as fit a narrow window. Each repeats the first column."""
    widths = []
    for title in table.header[1:]:
        longest_word = min(_measure_longest_word(title), _MAX_UNBROKEN_CHARACTERS)
        widths.append(max(longest_word + 2, _MIN_COLUMN_CHARACTERS))
    for tile_count in range(1, len(widths) + 1):
        size = math.ceil(len(widths) / tile_count)
        starts = range(0, len(widths), size)
        if all(sum(widths[start : start + size]) <= _MAX_TILE_CHARACTERS for start in starts):
            yield from (_select_columns(table, slice(1 + start, 1 + start + size)) for start in starts)
            return


def _measure_longest_word(text: str) -> int:
    return max(map(len, text.split()), default=0)


def _select_columns(table: Table, columns: slice) -> Table:
    """Return a table with the first column, which names the rows, and some of the others."""
    parts = {}
    for title, rows in table.parts.items():
        parts[title] = [[row[0], *row[columns]] for row in rows]
    return replace(table, header=[table.header[0], *table.header[columns]], parts=parts)


def _split_by_column_group(table: Table) -> Iterator[Table]:
    """Yield a table for each group of columns after the first. Each repeats the column that names the rows."""
    first_group, *other_groups = table.column_groups
    start = first_group.width
    for group in other_groups:
        tile = _select_columns(table, slice(start, start + group.width))
        yield replace(tile, column_groups=[first_group, group])
        start += group.width


def _format_tile(table: Table) -> str:
    head = _format_column_groups(table) + _format_row(table, table.header, "th")
    bodies = ""
    for title, rows in table.parts.items():
        subheading = f'<tr><th colspan="{len(table.header)}">{_escape(title)}</th></tr>' if title else ""
        body = "".join(_format_row(table, row, "td") for row in rows)
        bodies += f"<tbody>{subheading}{body}</tbody>"
    return f'<div class="scrolls"><table><thead>{head}</thead>{bodies}</table></div>'


def _format_column_groups(table: Table) -> str:
    """Return the row of the groups' titles, or "" if the table has no groups."""
    titles = ""
    for group in table.column_groups:
        css_class = " class=starts" if group.title else ""
        titles += f'<th colspan="{group.width}"{css_class}>{_escape(group.title)}</th>'
    return f"<tr>{titles}</tr>" if titles else ""


def _format_row(table: Table, row: Row, tag: str) -> str:
    group_starts = set(accumulate(group.width for group in table.column_groups))
    entries = ""
    for column, text in enumerate(row):
        classes = []
        if column < table.text_columns:
            classes.append("words")
        if column in group_starts:
            classes.append("starts")
        content = _escape(text)
        if tag == "th" or column < table.text_columns:
            if _measure_longest_word(text) > _MAX_UNBROKEN_CHARACTERS:
                classes.append("long")
        elif " (" in text:
            # A number may be parted from the brackets that follow it, but nowhere else.
            classes.append("wraps")
            pieces = (type(text)(piece) for piece in re.split(r" (?=\()", text))
            content = " ".join(f"<span>{_escape(piece)}</span>" for piece in pieces)
        attribute = f' class="{" ".join(classes)}"' if classes else ""
        entries += f"<{tag}{attribute}>{content}</{tag}>"
    return f"<tr>{entries}</tr>\n"

"""This module writes a report as one HTML page, which needs no script, no font and no request."""

import base64
import html
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate

from dashboards.blocks import Block, Figure, Fold, Listing, Report, Row, Strong, Table, Text, make_printable

_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: white; max-width: 84rem; margin: 1rem auto;
  padding: 0 1.2rem; overflow-wrap: anywhere }
h1 { margin: 0 }
h2 { margin-top: 2.6rem; border-bottom: 1px solid #ccd3db }
nav { display: flex; flex-wrap: wrap; gap: .2rem 1.3rem; margin: 1rem 0 }
a { color: #0060a0 }
p, figcaption { max-width: 52rem }
.warning { border-left: 4px solid #e69f00; background: #fdf6e6; padding: .45rem .8rem }
figure { margin: 1.6rem 0; break-inside: avoid }
figure.narrow { display: inline-block; vertical-align: top; width: min(100%, 37rem); margin: 1rem 1rem 1rem 0 }
figcaption { color: #4a5565; font-size: .875rem; margin-top: .5rem }
img { max-width: 100% }
.scrolls, pre { overflow-x: auto }
pre { background: #f4f6f8; padding: .8rem; font-size: .85rem }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums; border-block: 2px solid;
  overflow-wrap: normal }
th, td { padding: .2rem .5rem; text-align: right; white-space: nowrap }
.words { text-align: left; white-space: normal }
tr > .words:first-child { min-width: 9rem }
.starts { border-left: 1px solid #ccd3db }
th[colspan] { text-align: center; white-space: normal }
tbody { border-top: 1px solid }
tbody th[colspan] { text-align: left; font-style: italic; background: #f4f6f8 }
tbody tr:hover { background: #eef5fb }
.tiles { display: flex; flex-wrap: wrap; gap: .8rem 1.6rem; align-items: flex-start }
.tiles .scrolls { max-width: 100% }
.scrolls tr > .words:first-child { position: sticky; left: 0; background: white }
section { position: relative }
section > input { position: absolute; height: 100vh; width: 1px; margin: 0; opacity: 0; pointer-events: none }
nav label { cursor: pointer }
summary { cursor: pointer; font-weight: 600; margin: .6rem 0 }
"""


def format_page(report: Report) -> str:
    """Return the whole page, with its figures embedded."""
    title = _escape(report.title)
    links = ""
    sections = ""
    for number, (heading, blocks) in enumerate(report.sections.items(), start=1):
        # MLflow shows the page in a frame where links lead nowhere. A label still moves the focus, and so scrolls.
        links += f'<a href="#section-{number}"><label for="top-{number}">{_escape(heading)}</label></a>'
        sections += (
            f'<section id="section-{number}"><input type="radio" id="top-{number}" tabindex="-1" aria-hidden="true">'
            f"<h2>{_escape(heading)}</h2>\n{_format_blocks(blocks)}</section>\n"
        )
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>{title}</title>\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">\n'
        f"<style>{_STYLE}</style></head>\n"
        f"<body><h1>{title}</h1>\n{_format_blocks(report.opening)}<nav>{links}</nav>\n{sections}</body></html>\n"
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
    image = f'<img alt="{caption}" src="data:image/svg+xml;base64,{base64.b64encode(figure.svg).decode()}">'
    css_class = "narrow" if figure.is_narrow else "wide"
    return f'<figure id="figure-{figure.name}" class="{css_class}">{image}<figcaption>{caption}</figcaption></figure>'


def _format_table(table: Table) -> str:
    """Return a table and its caption. Groups of columns become tiles, which a narrow window wraps and does not cut."""
    is_tiled = table.text_columns == 1 and len(table.column_groups) > 2
    tiles = "".join(map(_format_tile, _split_by_column_group(table) if is_tiled else [table]))
    caption = f"<figcaption>{_escape(table.caption)}</figcaption>"
    return f'<figure id="table-{table.name}"><div class="tiles">{tiles}</div>{caption}</figure>'


def _split_by_column_group(table: Table) -> Iterator[Table]:
    """Yield a table for each group of columns after the first. Each repeats the column that names the rows."""
    first_group, *other_groups = table.column_groups
    start = first_group.width
    for group in other_groups:
        columns = slice(start, start + group.width)
        header = [table.header[0], *table.header[columns]]
        parts = {}
        for title, rows in table.parts.items():
            parts[title] = [[row[0], *row[columns]] for row in rows]
        yield replace(table, header=header, parts=parts, column_groups=[first_group, group])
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
        attribute = f' class="{" ".join(classes)}"' if classes else ""
        entries += f"<{tag}{attribute}>{_escape(text)}</{tag}>"
    return f"<tr>{entries}</tr>\n"

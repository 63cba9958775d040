"""One HTML page that needs nothing else: no script, no font, no request."""

import base64
from collections.abc import Iterable, Iterator
from dataclasses import replace
from html import escape
from itertools import accumulate, islice

from dashboards.blocks import Block, Figure, Fold, Listing, Report, Row, Strong, Table, Text, printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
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


def page(report: Report) -> str:
    title, sections = _text(report.title), list(enumerate(report.sections.items(), 1))
    # MLflow shows the page in a frame where links lead nowhere. There a label still moves the focus, and so scrolls.
    links = "".join(
        f'<a href="#section-{number}"><label for="top-{number}">{_text(name)}</label></a>'
        for number, (name, _) in sections
    )
    body = "".join(
        f'<section id="section-{number}"><input type="radio" id="top-{number}" tabindex="-1" aria-hidden="true">'
        f"<h2>{_text(name)}</h2>\n{_blocks(blocks)}</section>\n"
        for number, (name, blocks) in sections
    )
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>{title}</title>\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">\n'
        f"<style>{_STYLE}</style></head>\n"
        f"<body><h1>{title}</h1>\n{_blocks(report.opening)}<nav>{links}</nav>\n{body}</body></html>\n"
    )


def _text(text: str) -> str:
    escaped = escape(printable(text))
    return f"<strong>{escaped}</strong>" if isinstance(text, Strong) else escaped


def _blocks(blocks: Iterable[Block]) -> str:
    return "".join(f"{_block(block)}\n" for block in blocks)


def _block(block: Block) -> str:
    match block:
        case Text(text, is_warning):
            return f'<p class="warning">{_text(text)}</p>' if is_warning else f"<p>{_text(text)}</p>"
        case Listing(text):
            return "<pre>" + "\n".join(map(_text, text.splitlines())) + "</pre>"
        case Fold(title, blocks, is_open):
            return f"<details{' open' * is_open}><summary>{_text(title)}</summary>\n{_blocks(blocks)}</details>"
        case Figure(name, caption, svg):
            # As an image, so that no two figures' ids or styles can meet.
            source, kind = base64.b64encode(svg).decode(), "narrow" if block.is_narrow else "wide"
            image = f'<img alt="{_text(caption)}" src="data:image/svg+xml;base64,{source}">'
            return (
                f'<figure id="figure-{name}" class="{kind}">{image}<figcaption>{_text(caption)}</figcaption></figure>'
            )
    return _table(block)


def _table(table: Table) -> str:
    tiles = "".join(map(_grid, _by_group(table) if table.labels == 1 and len(table.groups) > 2 else [table]))
    caption = f"<figcaption>{_text(table.caption)}</figcaption>"
    return f'<figure id="table-{table.name}"><div class="tiles">{tiles}</div>{caption}</figure>'


def _by_group(table: Table) -> Iterator[Table]:
    """A table for each group of columns, so that a narrow window wraps them and cuts none."""
    for end, group in islice(zip(accumulate(span for _, span in table.groups), table.groups, strict=True), 1, None):
        own = [table.header[0], *table.header[end - group[1] : end]]
        parts = {title: [[row[0], *row[end - group[1] : end]] for row in rows] for title, rows in table.parts.items()}
        yield replace(table, header=own, parts=parts, groups=[table.groups[0], group])


def _grid(table: Table) -> str:
    starts = set(accumulate(span for _, span in table.groups))

    def row(cells: Row, tag: str) -> str:
        kinds = (" ".join(["words"] * (at < table.labels) + ["starts"] * (at in starts)) for at in range(len(cells)))
        opened = (f'<{tag} class="{kind}">' if kind else f"<{tag}>" for kind in kinds)
        return "<tr>" + "".join(f"{a}{_text(cell)}</{tag}>" for a, cell in zip(opened, cells, strict=True)) + "</tr>\n"

    groups = "".join(
        f'<th colspan="{span}"{" class=starts" * bool(title)}>{_text(title)}</th>' for title, span in table.groups
    )
    parts = [f"<thead>{f'<tr>{groups}</tr>' if groups else ''}{row(table.header, 'th')}</thead>"]
    for title, rows in table.parts.items():
        heading = f'<tr><th colspan="{len(table.header)}">{_text(title)}</th></tr>' if title else ""
        parts.append(f"<tbody>{heading}{''.join(row(cells, 'td') for cells in rows)}</tbody>")
    return f'<div class="scrolls"><table>{"".join(parts)}</table></div>'

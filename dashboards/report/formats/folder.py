"""A report in every format, as the files of one folder."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pandas as pd

from causal_tasks.errors import InputError
from causal_tasks.io.cells import format_frame_csv
from causal_tasks.io.text import write_bytes
from dashboards.blocks import Figure, Report, Table
from dashboards.report.formats.latex import latex, latex_table
from dashboards.report.formats.markdown import markdown, markdown_table
from dashboards.report.formats.page import page

PAGE = "report.html"
# The names of the last report's files, which alone may be replaced or removed.
_LIST = ".report-files.json"


def report_files(report: Report) -> dict[str, bytes]:
    texts = {PAGE: page(report), "report.md": markdown(report), "report.tex": latex(report), **report.files}
    figures: dict[str, bytes] = {}
    for block in report.blocks():
        if isinstance(block, Table):
            forms = {"csv": _csv(block), "md": markdown_table(block), "tex": latex_table(block)}
            texts |= {f"tables/{block.name}.{form}": text for form, text in forms.items()}
        elif isinstance(block, Figure):
            figures |= {f"figures/{block.name}.svg": block.svg, f"figures/{block.name}.pdf": block.pdf}
    return {name: text.encode(errors="replace") for name, text in texts.items()} | figures


def write_folder(files: Mapping[str, bytes], folder: Path) -> None:
    earlier: set[str] = set()
    with suppress(OSError, ValueError):
        earlier = {name for name in json.loads((folder / _LIST).read_bytes()) if ".." not in name and name[0] != "/"}
    others = {name for name in files if name not in earlier and (folder / name).exists()}
    for name in sorted(others):
        if not (folder / name).is_file() or (folder / name).read_bytes() != files[name]:
            raise InputError(
                f"{folder / name} is not from an earlier report, and would be replaced. Name another --out."
            )
    write_bytes(folder / _LIST, json.dumps(sorted({*earlier, *files} - others)).encode())
    for name, content in files.items():
        write_bytes(folder / name, content)
    for name in earlier - set(files):
        (folder / name).unlink(missing_ok=True)
    write_bytes(folder / _LIST, json.dumps(sorted(set(files) - others)).encode())


def _csv(table: Table) -> str:
    if table.records:
        return format_frame_csv(pd.DataFrame(table.records))
    rows = [map(str, row) for rows in table.parts.values() for row in rows]
    return format_frame_csv(pd.DataFrame(map(list, rows), columns=table.flat_header()))

"""This module renders a report in every format, and writes the files to one folder."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from causal_tasks.errors import InputError
from causal_tasks.io.cells import format_frame_csv
from causal_tasks.io.text import write_bytes
from dashboards.blocks import Figure, Report, Table
from dashboards.report.formats.latex import format_latex, format_latex_table
from dashboards.report.formats.markdown import format_markdown, format_markdown_table
from dashboards.report.formats.page import format_page

PAGE_FILE = "report.html"
# This file lists the files of the last report, which are the only ones that may be replaced or removed.
_MANIFEST_FILE = ".report-files.json"


def render_report_files(report: Report) -> dict[str, bytes]:
    """Return the content of all of a report's files, by their paths within its folder."""
    texts = {
        PAGE_FILE: format_page(report),
        "report.md": format_markdown(report),
        "report.tex": format_latex(report),
        **report.files,
    }
    figures = {}
    for block in report.iterate_blocks():
        if isinstance(block, Table):
            texts[f"tables/{block.name}.csv"] = _format_csv_table(block)
            texts[f"tables/{block.name}.md"] = format_markdown_table(block)
            texts[f"tables/{block.name}.tex"] = format_latex_table(block)
        elif isinstance(block, Figure):
            figures[f"figures/{block.name}.svg"] = block.svg
            figures[f"figures/{block.name}.pdf"] = block.pdf
    return {name: text.encode(errors="replace") for name, text in texts.items()} | figures


def write_folder(files: Mapping[str, bytes], folder: Path) -> None:
    """Write a report's files, and remove those of an earlier report that it no longer has.

    Raises:
        InputError: If that would change a file that no earlier report wrote. Nothing is written then.
    """
    earlier_files = _read_manifest(folder)
    user_files = {name for name in files if name not in earlier_files and (folder / name).exists()}
    for name in sorted(user_files):
        path = folder / name
        if not path.is_file() or path.read_bytes() != files[name]:
            raise InputError(f"{path} is not from an earlier report, and would be replaced. Name another --out.")
    own_files = set(files) - user_files
    # The manifest lists the files of both reports meanwhile, in case the writing is interrupted.
    _write_manifest(folder, earlier_files | own_files)
    for name, content in files.items():
        write_bytes(folder / name, content)
    for name in earlier_files - set(files):
        (folder / name).unlink(missing_ok=True)
    _write_manifest(folder, own_files)


def _read_manifest(folder: Path) -> set[str]:
    """Return the files of the last report, without any path that could lead out of the folder."""
    try:
        names = json.loads((folder / _MANIFEST_FILE).read_bytes())
    except (OSError, ValueError):
        return set()
    return {name for name in names if ".." not in name and name[0] != "/"}


def _write_manifest(folder: Path, names: Collection[str]) -> None:
    write_bytes(folder / _MANIFEST_FILE, json.dumps(sorted(names)).encode())


def _format_csv_table(table: Table) -> str:
    if table.records:
        return format_frame_csv(pd.DataFrame(table.records))
    rows = [list(map(str, row)) for part in table.parts.values() for row in part]
    return format_frame_csv(pd.DataFrame(rows, columns=table.flatten_header()))

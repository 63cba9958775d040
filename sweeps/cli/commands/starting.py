"""`init` and `schema`."""

import json
import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import yaml

from causal_tasks.data.loading.table_files import read_frame
from causal_tasks.data.loading.variables import Variables
from causal_tasks.errors import InputError
from causal_tasks.graphs.builtin_graphs import list_builtin_graphs
from causal_tasks.io.text import write_bytes
from causal_tasks.names import derive_name_from_path
from sweeps.cli.catalogue_arguments import find_catalogue_table, means_bundled
from sweeps.cli.options import advising_options
from sweeps.cli.printing.output import command_line, say, write
from sweeps.cli.spec_schema import schema_text
from sweeps.cli.table_arguments import offer_tiers, split_tiers
from sweeps.spec.document import load_spec
from sweeps.spec.starter import SCHEMA_FILE, Survey, starter_spec, survey
from sweeps.tasks.plan import make_plan


# Its advice is about a spec, and so keeps the spec's keys.
@advising_options(reword=str)
def init(arguments: Namespace) -> int:
    table: Path = arguments.table
    path: Path = arguments.out or Path(f"{derive_name_from_path(table.absolute())}.yaml")
    if path.exists():
        raise InputError(f"{path} exists already. Name another file with --out.")

    def from_spec(given: str | Path) -> str:
        found, folder = Path(given).expanduser(), path.parent.resolve()
        return str(found) if found.is_absolute() else os.path.relpath(found.absolute(), folder)

    published = find_catalogue_table(table)
    graph = arguments.graph and (
        arguments.graph if arguments.graph in list_builtin_graphs() else from_spec(arguments.graph)
    )
    if published:
        found = Survey(published.dataset, {}, "error", 0)
        given = {"table": published.name, "graph": graph or (published.reference and published.reference.name)}
    else:
        found = _survey_file(arguments)
        given = {"table": from_spec(table), "graph": graph, "decimal": arguments.decimal, "sheet": arguments.sheet}
    prior = None
    if arguments.prior and means_bundled(arguments.prior):
        prior = {"source": "bundled"}
    elif arguments.prior:
        prior = {"source": "file", "path": from_spec(arguments.prior)}
    elif published and published.priors:
        prior = {"source": "folder"}
    variables_path = path.with_suffix(".variables.yaml")
    if arguments.tier:
        _write_tiers(variables_path, arguments.tier, published.variables if published else Variables())
        given["variables"] = variables_path.name
    name = path.stem.strip()[:100].replace("Default", "default")
    text = starter_spec(name, {key: value for key, value in given.items() if value}, found, prior)
    if arguments.encoding:
        text += f"\n# Of the files above that are not Unicode.\nencoding: {json.dumps(arguments.encoding)}\n"
    write_bytes(path, text.encode())
    try:
        make_plan(load_spec(path))
    except InputError:
        path.unlink()
        if arguments.tier:
            variables_path.unlink()
        raise
    write_bytes(path.with_name(SCHEMA_FILE), schema_text().encode())
    for reason in found.excluded.values():
        say(f"Left out: {reason}")
    if found.incomplete_rows:
        say(f"{found.incomplete_rows:,} rows have gaps, so `missing` is `{found.missing}`.")
    if not arguments.tier:
        say(offer_tiers(found.dataset.names))
    say(f"Read this spec, and then: {command_line('run', str(path), workspace=None)}")
    write(f"{path}\n")
    return 0


def _write_tiers(path: Path, listed: Sequence[str], known: Variables) -> None:
    if path.exists():
        raise InputError(f"{path} exists already. Name another spec with --out.")
    variables = known.model_dump(mode="json", exclude_defaults=True) | {
        "tiers": [list(tier) for tier in split_tiers(listed)]
    }
    text = yaml.safe_dump(variables, allow_unicode=True, default_flow_style=None, sort_keys=False)
    write_bytes(path, f"# Nothing causes a column of an earlier tier. `*` stands for all the others.\n{text}".encode())


def _survey_file(arguments: Namespace) -> Survey:
    table = arguments.table
    try:
        return survey(read_frame(table, (), arguments.decimal, arguments.sheet))
    except InputError as error:
        raise InputError(str(error) if str(table) in str(error) else f"{table}: {error}") from None


def schema(arguments: Namespace) -> int:
    write(schema_text())
    return 0

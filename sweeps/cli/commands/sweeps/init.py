"""The command `init` writes a first spec for a table."""

import json
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from causal_tasks.errors import InputError
from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.advice import show_library_messages
from sweeps.cli.printing.output import format_command, say, write

if TYPE_CHECKING:
    from causal_tasks.evaluation.catalogue_tables import CatalogueTable
    from sweeps.spec.starter import TableSurvey

_MAX_NAME_LENGTH = 100


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_table(parser)
    parser.add_argument("--graph", help=f"Score the methods against this true graph. {options.GRAPH_HELP}")
    parser.add_argument(
        "--prior",
        metavar="FILE",
        type=Path,
        help="Use the prior knowledge in this CSV file, which has the columns cause, effect and optionally probability "
        "and constraint. Give `bundled` for a catalogue table's own prior.",
    )
    options.add_tiers(parser)
    parser.add_argument(
        "--out",
        metavar="FILE",
        type=Path,
        help="Write the spec to this file. The default is the table's name with .yaml.",
    )
    options.add_file_format(parser)


# The advice is about a spec, so its keywords stay as they are.
@show_library_messages(reword=str)
def _run(arguments: Namespace) -> int:
    from causal_tasks.io.text import write_bytes
    from causal_tasks.names import derive_name_from_path
    from sweeps.cli.arguments.catalogue import find_catalogue_table
    from sweeps.cli.spec_schema import format_spec_schema
    from sweeps.spec.document import load_spec
    from sweeps.spec.starter import SCHEMA_FILE, format_starter_spec
    from sweeps.tasks.plan import make_plan

    path: Path = arguments.out or Path(f"{derive_name_from_path(arguments.table.absolute())}.yaml")
    if path.exists():
        raise InputError(f"{path} exists already. Name another file with --out.")
    catalogue_table = find_catalogue_table(arguments.table)
    table_survey = _survey_table(arguments, catalogue_table)
    dataset_entry = _build_dataset_entry(arguments, catalogue_table, path)
    prior_entry = _build_prior_entry(arguments.prior, catalogue_table, path)
    variables_path = path.with_suffix(".variables.yaml")
    if arguments.tier:
        _write_variables(variables_path, arguments.tier, catalogue_table)
        dataset_entry["variables"] = variables_path.name
    # MLflow keeps the name "Default" for an experiment of its own.
    name = path.stem.strip()[:_MAX_NAME_LENGTH].replace("Default", "default")
    text = format_starter_spec(name, dataset_entry, table_survey, prior_entry)
    if arguments.encoding:
        text += "\n# The files above are read in this encoding, unless they are Unicode.\n"
        text += f"encoding: {json.dumps(arguments.encoding)}\n"
    write_bytes(path, text.encode())
    try:
        make_plan(load_spec(path))
    except InputError:
        # A spec that cannot run is not left behind.
        path.unlink()
        if arguments.tier:
            variables_path.unlink()
        raise
    write_bytes(path.with_name(SCHEMA_FILE), format_spec_schema().encode())
    _report_survey(table_survey, has_tiers=bool(arguments.tier))
    say(f"Read this spec, and then: {format_command('run', str(path))}")
    write(f"{path}\n")
    return ExitStatus.OK


def _survey_table(arguments: Namespace, catalogue_table: "CatalogueTable | None") -> "TableSurvey":
    """Find the columns to leave out and the way to treat gaps. A catalogue table has settled both already."""
    from causal_tasks.data.loading.table_files import read_frame
    from sweeps.spec.starter import TableSurvey, survey_table

    if catalogue_table:
        return TableSurvey(catalogue_table.dataset, excluded={}, missing="error", incomplete_rows=0)
    try:
        return survey_table(read_frame(arguments.table, (), arguments.decimal, arguments.sheet))
    except InputError as error:
        message = str(error)
        if str(arguments.table) not in message:
            message = f"{arguments.table}: {message}"
        raise InputError(message) from None


def _build_dataset_entry(
    arguments: Namespace, catalogue_table: "CatalogueTable | None", spec_path: Path
) -> dict[str, Any]:
    from causal_tasks.graphs.builtin_graphs import list_builtin_graphs

    graph = arguments.graph
    if graph and graph not in list_builtin_graphs():
        graph = _format_path_for_spec(graph, spec_path)
    if catalogue_table:
        if not graph and catalogue_table.reference:
            graph = catalogue_table.reference.name
        entry = {"table": catalogue_table.name, "graph": graph}
    else:
        table = _format_path_for_spec(arguments.table, spec_path)
        entry = {"table": table, "graph": graph, "decimal": arguments.decimal, "sheet": arguments.sheet}
    return {key: value for key, value in entry.items() if value}


def _build_prior_entry(
    prior: Path | None, catalogue_table: "CatalogueTable | None", spec_path: Path
) -> dict[str, str] | None:
    from sweeps.cli.arguments.catalogue import is_bundled_prior

    if prior and is_bundled_prior(prior):
        return {"source": "bundled"}
    if prior:
        return {"source": "file", "path": _format_path_for_spec(prior, spec_path)}
    if catalogue_table and catalogue_table.priors:
        return {"source": "folder"}
    return None


def _format_path_for_spec(path: str | Path, spec_path: Path) -> str:
    """Return a path as the spec must write it. A relative path is made relative to the spec's folder."""
    expanded = Path(path).expanduser()
    if expanded.is_absolute():
        return str(expanded)
    return os.path.relpath(expanded.absolute(), spec_path.parent.resolve())


def _write_variables(path: Path, tiers: Sequence[str], catalogue_table: "CatalogueTable | None") -> None:
    """Write a variables file with the tiers, and with what the catalogue knows about the columns."""
    import yaml

    from causal_tasks.io.text import write_bytes
    from sweeps.cli.arguments.tables import split_tiers

    if path.exists():
        raise InputError(f"{path} exists already. Name another spec with --out.")
    variables = {}
    if catalogue_table:
        variables = catalogue_table.variables.model_dump(mode="json", exclude_defaults=True)
    variables["tiers"] = [list(tier) for tier in split_tiers(tiers)]
    text = yaml.safe_dump(variables, allow_unicode=True, default_flow_style=None, sort_keys=False)
    write_bytes(path, f"# Nothing causes a column of an earlier tier. `*` stands for all the others.\n{text}".encode())


def _report_survey(table_survey: "TableSurvey", has_tiers: bool) -> None:
    from sweeps.cli.arguments.tables import format_tier_advice

    for reason in table_survey.excluded.values():
        say(f"Left out: {reason}")
    if table_survey.incomplete_rows:
        say(f"{table_survey.incomplete_rows:,} rows have gaps, so `missing` is `{table_survey.missing}`.")
    if not has_tiers:
        say(format_tier_advice(table_survey.dataset.names))


# The spec holds a catalogue table's name and not its file, so this command looks the name up by itself.
COMMAND = Command(
    name="init",
    summary="Write a first spec for a table.",
    details="The spec is a commented YAML file that compares several methods on the table. Read and edit it, and then "
    "pass it to `run`.",
    examples=["init table.csv", "init table.csv --graph truth.csv --prior prior.csv"],
    add_arguments=_add_arguments,
    run=_run,
)

"""This module expands the `datasets` of a spec into data sources, each with labels that no other has."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from causal_tasks.data.simulation.settings import check_settings_apply
from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import locate, restore_written_text
from sweeps.spec.checks import require_key, require_mapping
from sweeps.spec.data.metadata import GraphReader, read_named_graph
from sweeps.spec.data.simulated import read_scm_source, read_simulated_source
from sweeps.spec.data.source import DataSource
from sweeps.spec.data.tables import TableReader
from sweeps.spec.document import Spec
from sweeps.spec.grid import expand_section
from sweeps.spec.labels import NamedItem, disambiguate, flatten_columns
from sweeps.spec.recipes import compute_content_key


def read_data_sources(spec: Spec, entries: list[Any]) -> list[DataSource]:
    """Return each distinct cell of a list of data sets once.

    Different data that would carry the same labels get columns that name their files.

    Raises:
        InputError: If an entry, or a file that it names, has a fault.
    """
    read_graph = cache(partial(read_named_graph, spec))
    table_reader = TableReader(spec, read_graph)
    sources = []
    origins: list[dict[str, Any]] = []
    for grid in entries:
        members = []
        for cell in expand_section([grid]):
            entry = require_mapping(cell, "datasets", "{graph: asia, simulate: {rows: 1000}}", spec.document)
            members += table_reader.expand_collection(entry) if "tables" in entry else [entry]
        grid_sources = [_read_source(spec, member, read_graph, table_reader) for member in members]
        _check_simulation_settings(members, grid_sources)
        sources += grid_sources
        origins += map(_make_file_columns, members)
    return _make_distinct(sources, origins)


def _check_simulation_settings(cells: Sequence[Mapping[str, Any]], sources: Sequence[DataSource]) -> None:
    """Raise `InputError` for a key of `simulate` that has no effect in any of the cells of one entry."""
    simulations = [source.recipe.simulation for source in sources if source.recipe.simulation]
    for cell, source in zip(cells, sources, strict=True):
        if source.recipe.simulation:
            check_settings_apply(cell["simulate"], simulations)


def _read_source(spec: Spec, entry: Mapping[str, Any], read_graph: GraphReader, tables: TableReader) -> DataSource:
    if "table" in entry and "simulate" in entry:
        raise InputError(f"{locate(entry)}a data set is either a `table` or simulated. Remove one of the two keys.")
    message = "a data set needs a `table`, a folder of `tables`, an `scm`, or a `graph` with `simulate: {}`."
    require_key(entry, ["table", "simulate", "scm"], message)
    if "table" in entry:
        return tables.read_source(entry)
    if "scm" in entry:
        return read_scm_source(spec, entry)
    return read_simulated_source(spec, entry, read_graph)


def _make_file_columns(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return the files that an entry names, as result columns."""
    variables = _format_paths(entry.get("variables"))
    if "table" not in entry:
        return {"graph.path": _format_paths(entry.get("graph")), "simulate.variables": variables}
    images = flatten_columns("table.images", entry.get("images", {}))
    return {"table.path": _format_paths(entry["table"]), "table.variables": variables, **images}


def _format_paths(value: Any) -> Any:
    paths = restore_written_text(value)
    return " ".join(map(str, paths)) if isinstance(paths, list) else paths


def _make_distinct(sources: Sequence[DataSource], origins: Sequence[Mapping[str, Any]]) -> list[DataSource]:
    """Drop repeated sources, and relabel those that have the same labels but other content."""
    items = []
    for source, origin in zip(sources, origins, strict=True):
        recipe_keys = [replicate.recipe.key for replicate in source.replicates or [source]]
        content = compute_content_key(recipe_keys, source.variables.model_dump())
        items.append(NamedItem(compute_content_key(source.name, source.parameters), content, origin))

    distinct: dict[Hashable, DataSource] = {}
    for source, item, (suffix, columns) in zip(sources, items, disambiguate(items), strict=True):
        # One table with two files of variables is still that table, but two tables need two names.
        is_same_file = columns.keys().isdisjoint(("table.path", "graph.path"))
        numbered_name = source.name + suffix
        file_columns = {column: path for column, path in columns.items() if path}
        relabelled = replace(
            source,
            name=source.name if is_same_file else numbered_name,
            parameters={**source.parameters, **file_columns},
            numbered_name=numbered_name,
        )
        distinct.setdefault((item.name, item.content), relabelled)
    return list(distinct.values())

"""The `datasets` of a spec, read and checked."""

import glob
import logging
import re
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import PurePath
from typing import Annotated, Any

from pydantic import Field

from causal_tasks.data.catalogue.installed_tables import BUILTIN_TABLES, load_builtin_table
from causal_tasks.data.catalogue.networks import add_published_network
from causal_tasks.data.checks import check_shape
from causal_tasks.data.design.checks import describe_autocorrelation
from causal_tasks.data.images import with_images
from causal_tasks.data.loading.tables import TableOptions, read_column_names, read_dataset
from causal_tasks.data.loading.user_table import UserTable, make_user_table
from causal_tasks.data.loading.variables import Variables, read_variables
from causal_tasks.data.simulation.builtin_scms import find_scm
from causal_tasks.data.simulation.from_graph import simulate
from causal_tasks.data.simulation.settings import ScmSimulation, resolve_simulation
from causal_tasks.errors import InputError
from causal_tasks.evaluation.controls.columns import ControlCounts
from causal_tasks.graphs.builtin_graphs import list_builtin_graphs, load_graph
from causal_tasks.graphs.conversion import read_reference_graph
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.io.text import use_encoding
from causal_tasks.io.yaml_files import locate, replace_items, restore_written_text
from causal_tasks.names import NameMatcher, derive_name_from_path
from causal_tasks.parameters import Parameters, Text, validate
from causal_tasks.plug_ins.loading import hash_source, import_function
from sweeps.spec.data.catalogue_tables import add_own_keys, find_catalogue_table, find_folder, list_collection
from sweeps.spec.data.source import DataSource
from sweeps.spec.data.table_folders import TableFiles, tables_in
from sweeps.spec.document import Spec, blame, dotted, entry_mapping, require_key
from sweeps.spec.grid import expand_section
from sweeps.spec.labels import Named, told_apart
from sweeps.spec.recipes import DataRecipe, ScmRows, content_key

_logger = logging.getLogger(__name__)
_SAMPLE_ROWS = 256
_HeldOut = Annotated[float | None, Field(gt=0, lt=1)]


class RandomGraph(Parameters):
    random: RandomDag


class SimulatedEntry(Parameters):
    graph: Any
    simulate: dict[str, Any]
    held_out: _HeldOut = None
    variables: Text | None = None
    name: Text | None = None


class ScmEntry(Parameters):
    scm: Text
    simulate: ScmSimulation = ScmSimulation()
    held_out: _HeldOut = None
    variables: Text | None = None
    name: Text | None = None


class TableEntry(TableOptions):
    table: Text
    images: dict[str, Text] = Field(default_factory=dict)
    graph: Text | None = None
    held_out: _HeldOut = None
    controls: ControlCounts | None = None
    variables: Text | None = None
    name: Text | None = None


class TablesEntry(TableOptions):
    tables: Text
    held_out: _HeldOut = None
    controls: ControlCounts | None = None


def graph_of(spec: Spec, name: str) -> ReferenceGraph:
    if name in spec.objects:
        return replace(read_reference_graph(spec.objects[name]), name=name.strip("<>"))
    return load_graph(
        name if name in list_builtin_graphs() or not spec.path(name).exists() else str(spec.path(name)), spec.folder
    )


class _Reader:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._graph = cache(partial(graph_of, spec))
        self._warned: set[str] = set()

    def _variables(self, path: str | None) -> Variables:
        return Variables() if path is None else read_variables(self._spec.path(path))

    def members(self, entry: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """The entry itself, or one for each table of its folder or of its collection in the catalogue."""
        if "tables" not in entry:
            return [entry]
        folder = validate(TablesEntry, entry, "a folder of tables").tables
        if names := list_collection(self._spec, folder):
            shared = {key: value for key, value in entry.items() if key != "tables"}
            return [replace_items(entry, {"table": name, **shared}) for name in names]
        with blame(entry, "tables"):
            return [self._member(entry, files) for files in tables_in(self._spec, find_folder(self._spec, folder))]

    def _member(self, entry: Mapping[str, Any], files: TableFiles) -> Mapping[str, Any]:
        """One table's own entry. Columns that its graph does not list, such as dates, are no variables.

        The graph's file may name the `time`, `group` and `intervened` columns, and the entry overrules it.
        """
        options = validate(TablesEntry, entry, "a folder of tables")
        with use_encoding(options.encoding):
            reference = self._graph(files.graph)
            columns = read_column_names(self._spec.path(files.table), options.sheet)
        nodes, unwanted = NameMatcher(reference.graph.nodes), NameMatcher(options.exclude)
        exclude = [name for name in columns if unwanted.find(name) or (reference.lists_nodes and not nodes.find(name))]
        shared = {key: value for key, value in entry.items() if key != "tables"}
        return replace_items(entry, {**reference.design_columns, **shared, **vars(files), "exclude": exclude})

    def source(self, entry: Mapping[str, Any]) -> DataSource:
        if "table" in entry and "simulate" in entry:
            raise InputError(f"{locate(entry)}a data set is either a `table` or simulated. Remove one of the two keys.")
        needs = "a data set needs a `table`, a folder of `tables`, an `scm`, or a `graph` with `simulate: {}`."
        require_key(entry, ["table", "simulate", "scm"], needs)
        if "table" not in entry:
            return self._scm(entry) if "scm" in entry else self._simulated(entry)
        # The table's graph and variables are read in its encoding too.
        with use_encoding(str(entry.get("encoding") or "")):
            return self._table(entry)

    def _scm(self, entry: Mapping[str, Any]) -> DataSource:
        checked = validate(ScmEntry, entry, "a built-in SCM")
        name, rows = checked.scm, checked.simulate.rows
        with blame(entry, "scm"):
            scm = find_scm(name)
            scm.check_rows(rows)
        reference, sample = scm.reference(name), scm.sample(min(rows, _SAMPLE_ROWS), 0)
        recipe = DataRecipe(graph=reference.graph, scm=ScmRows(name=name, rows=rows), version=0)
        described = (), None, reference, self._variables(checked.variables)
        found = DataSource(checked.name or name, {"simulate.rows": rows}, recipe, sample, name, *described)
        with blame(entry, "held_out"):
            return found.holding_out(checked.held_out)

    def _simulated(self, entry: Mapping[str, Any]) -> DataSource:
        checked = validate(SimulatedEntry, entry, "a simulated data set")
        random, parameters = None, {}
        if isinstance(checked.graph, Mapping):
            random = validate(RandomGraph, checked.graph, "a random graph").random
            reference = ReferenceGraph(
                random.draw(0), f"{random.kind.replace('uniform', 'random')}_{random.nodes}_{random.edges}"
            )
            degree = checked.graph["random"].get("degree")
            parameters = dotted("graph.random", random.model_dump() | ({} if degree is None else {"degree": degree}))
        else:
            with blame(entry, "graph"):
                written = str(restore_written_text(checked.graph))
                find_file = self._spec.find_catalogue_file
                reference = add_published_network(self._graph(written), written, checked.simulate, find_file)
        simulation, graph = resolve_simulation(reference, entry["simulate"]), reference.graph
        parameters |= dotted("simulate", simulation.model_dump(mode="json"))
        own = {}
        if simulation.has_custom_mechanism:
            with blame(entry, "simulate", "mechanism"):
                import_function(simulation.mechanism, "mechanism", str(self._spec.folder))
            own = {"source": hash_source(simulation.mechanism), "folder": str(self._spec.folder)}
        recipe = DataRecipe(
            # Data simulated from a partial truth have exactly its edges.
            graph=None if random else graph.as_complete(),
            random=random,
            simulation=simulation,
            network=reference.network if simulation.mechanism == "network" else None,
            **own,
        )
        with blame(entry, "graph", about=f"{reference.name}: "):
            check_shape(simulation.rows, len(graph.nodes))
            sample = simulate(graph, simulation, 0, recipe.network, _SAMPLE_ROWS)
        name = checked.name or reference.name
        variables = self._variables(checked.variables)
        hidden = simulation.find_hidden_nodes(graph, 0)
        found = DataSource(
            name, parameters, recipe, sample, reference.name, hidden, graph.forbidden, reference, variables
        )
        with blame(entry, "held_out"):
            return found.holding_out(checked.held_out)

    def _table(self, entry: Mapping[str, Any]) -> DataSource:
        """Several files, as a literal list or a pattern, are the seeds of one data set. So may their graphs be."""
        tables, graphs = (self._several(entry, key) for key in ("table", "graph"))
        if tables is None:
            return self._one_table(entry)
        if graphs and len(graphs) != len(tables):
            raise InputError(
                f"{locate(entry, 'graph')}{len(tables)} tables need one graph or as many, got {len(graphs)}."
            )
        files = ({"table": table, **({"graph": graphs[at]} if graphs else {})} for at, table in enumerate(tables))
        first, *others = parts = [self._one_table(replace_items(entry, {**entry, **each})) for each in files]
        for part in (part for part in others if set(part.sample.variables) != set(first.sample.variables)):
            raise InputError(
                f"{locate(entry, 'table')}{part.path} has other columns than {first.path}, so it is no seed of it."
            )
        stem = first.name.rstrip("0123456789 _-")
        parameters = {name: value for name, value in first.parameters.items() if name != "table.graph" or not graphs}
        return replace(
            first,
            name=first.name if "name" in entry else stem or first.name,
            parameters=parameters,
            replicates=tuple(parts),
        )

    def _several(self, entry: Mapping[str, Any], key: str) -> list[str] | None:
        if isinstance(written := entry.get(key), list | tuple) and written:
            return [str(restore_written_text(each)) for each in written]
        if not isinstance(written, str) or "*" not in written:
            return None
        if not (found := self._spec.glob(PurePath(glob.escape(written).replace("[*]", "*")))):
            raise InputError(f"{locate(entry, key)}no file matches {written!r}.")
        return sorted(found, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path))

    def _one_table(self, entry: Mapping[str, Any]) -> DataSource:
        checked = validate(TableEntry, entry, "a table")
        is_builtin = checked.table in BUILTIN_TABLES and not self._spec.has_file(checked.table)
        with blame(entry, "table"):
            published = None if is_builtin else find_catalogue_table(self._spec, checked.table)
        variables = self._variables(checked.variables)
        if published:
            checked = validate(TableEntry, add_own_keys(entry, checked, published), "a table")
            variables = variables if checked.variables else published.variables
        with blame(entry, "table"):
            images = {name: self._spec.path(written) for name, written in checked.images.items()}
            own_name = checked.table.strip("<>")
            written = None
            if is_builtin or checked.table in self._spec.objects:
                given = load_builtin_table(checked.table) if is_builtin else self._spec.objects[checked.table]
                frame = make_user_table(given, None).frame
                table = UserTable(with_images(frame, images), checked, variables).dataset()
            elif published:
                table = read_dataset(published.path, checked, published.variables.types | variables.types, images)
            else:
                table = read_dataset(path := self._spec.path(checked.table), checked, variables.types, images)
                own_name = derive_name_from_path(path)
                written = checked.table
        if checked.table not in self._warned and (warning := describe_autocorrelation(table)):
            self._warned.add(checked.table)
            _logger.warning("%s: %s", checked.table, warning)
        truth = reference = None
        catalogue_name = checked.table if is_builtin or published else ""
        if checked.graph is not None:
            with blame(entry, "graph"):
                own = published.reference if published else None
                reference = own if own and own.name == checked.graph else self._graph(checked.graph)
                truth = reference.align_to_variables(table.variables, "the table", checked.list_non_variables())
        options = checked.model_dump(mode="json", include={"graph", *TableOptions.model_fields}, exclude_defaults=True)
        found = DataSource(
            name=checked.name or own_name,
            parameters=dotted("table", options),
            recipe=DataRecipe(graph=truth, table=table.content_hash(), version=0),
            sample=table,
            graph_name=reference.name if reference else catalogue_name,
            excluded=checked.list_non_variables(),
            forbidden=truth.forbidden if truth else None,
            reference=reference,
            variables=variables,
            path=written,
            catalogue_name=catalogue_name,
            answers=published.answers if published else None,
        )
        with blame(entry, "held_out"):
            found = found.holding_out(checked.held_out)
        with blame(entry, "controls"):
            return found.add_controls(checked.controls)


def data_sources(spec: Spec, entries: list[Any]) -> list[DataSource]:
    """Each distinct cell once. Different data that would carry the same labels get columns that name their files."""
    reader, example = _Reader(spec), "{graph: asia, simulate: {rows: 1000}}"
    cells = (entry_mapping(entry, "datasets", example, spec.document) for entry in expand_section(entries))
    read = [(reader.source(entry), _files(entry)) for cell in cells for entry in reader.members(cell)]
    named = [
        Named(
            content_key(each.name, each.parameters),
            content_key([part.recipe.key for part in each.replicates or [each]], each.variables.model_dump()),
            files,
        )
        for each, files in read
    ]
    sources: dict[Hashable, DataSource] = {}
    for (source, _), (label, content, _), (suffix, columns) in zip(read, named, told_apart(named), strict=True):
        # One table with two files of variables is still that table, but two tables need two names.
        is_same_file = columns.keys().isdisjoint(("table.path", "graph.path"))
        name, numbered = source.name + suffix * (not is_same_file), source.name + suffix
        parameters = {**source.parameters, **{column: path for column, path in columns.items() if path}}
        sources.setdefault((label, content), replace(source, name=name, parameters=parameters, numbered_name=numbered))
    return list(sources.values())


def _files(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Those that it names, as result columns."""
    written = {key: restore_written_text(entry.get(key)) for key in ("table", "graph", "variables")}
    written = {key: " ".join(map(str, each)) if isinstance(each, list) else each for key, each in written.items()}
    if "table" not in entry:
        return {"graph.path": written["graph"], "simulate.variables": written["variables"]}
    images = dotted("table.images", entry.get("images", {}))
    return {"table.path": written["table"], "table.variables": written["variables"], **images}

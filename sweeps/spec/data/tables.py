"""This module reads the entries of `datasets` that name real tables."""

import glob
import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from causal_tasks.data.catalogue.installed_tables import BUILTIN_TABLES, load_builtin_table
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.checks import describe_autocorrelation
from causal_tasks.data.images import with_images
from causal_tasks.data.loading.tables import TableOptions, read_column_names, read_dataset
from causal_tasks.data.loading.user_table import UserTable, make_user_table
from causal_tasks.data.loading.variables import Variables
from causal_tasks.errors import InputError
from causal_tasks.evaluation.catalogue_tables import CatalogueTable
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.io.text import use_encoding
from causal_tasks.io.yaml_files import locate, replace_items, restore_written_text
from causal_tasks.names import NameMatcher, derive_name_from_path
from causal_tasks.parameters import validate
from sweeps.spec.checks import locate_errors
from sweeps.spec.data.catalogue_tables import add_catalogue_keys, find_catalogue_table, find_folder, list_collection
from sweeps.spec.data.entries import TableEntry, TablesEntry
from sweeps.spec.data.metadata import GraphReader, read_named_variables
from sweeps.spec.data.source import DataSource
from sweeps.spec.data.table_folders import TableFiles, find_tables
from sweeps.spec.document import Spec
from sweeps.spec.labels import flatten_columns
from sweeps.spec.recipes import DataRecipe

_logger = logging.getLogger(__name__)
# Numbers in file names are padded to this width for sorting, so that `run2` comes before `run10`.
_PADDED_DIGITS = 20


class TableReader:
    """A `TableReader` reads the real tables of one spec. It warns only once about each table."""

    def __init__(self, spec: Spec, read_graph: GraphReader) -> None:
        self._spec = spec
        self._read_graph = read_graph
        self._warned_tables: set[str] = set()

    def expand_collection(self, entry: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """Return one entry for each table in the folder, or in the catalogue's collection, that `tables` names."""
        settings = validate(TablesEntry, entry, "a folder of tables")
        shared_keys = {key: value for key, value in entry.items() if key != "tables"}
        if names := list_collection(self._spec, settings.tables):
            return [replace_items(entry, {"table": name, **shared_keys}) for name in names]
        with locate_errors(entry, "tables"):
            tables = find_tables(self._spec, find_folder(self._spec, settings.tables))
            return [replace_items(entry, self._make_table_keys(files, settings, shared_keys)) for files in tables]

    def read_source(self, entry: Mapping[str, Any]) -> DataSource:
        """Return the data set of an entry that has the key `table`.

        Several files, given as a literal list or a pattern, are the seeds of one data set. They share one graph, or
        have one each.
        """
        # The table's graph and variables are read in its encoding too.
        with use_encoding(str(entry.get("encoding") or "")):
            table_paths = self._list_paths(entry, "table")
            graph_paths = self._list_paths(entry, "graph")
            if table_paths:
                return self._read_replicates(entry, table_paths, graph_paths)
            return self._read_table(entry)

    def _make_table_keys(
        self, files: TableFiles, settings: TablesEntry, shared_keys: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the keys of one table in a folder. Columns that its graph does not list, such as dates, are excluded.

        The graph's file may name the `time`, `group` and `intervened` columns, and the spec's keys overrule it.
        """
        with use_encoding(settings.encoding):
            reference = self._read_graph(files.graph)
            columns = read_column_names(self._spec.resolve_path(files.table), settings.sheet)
        nodes = NameMatcher(reference.graph.nodes)
        unwanted = NameMatcher(settings.exclude)
        exclude = [name for name in columns if unwanted.find(name) or (reference.lists_nodes and not nodes.find(name))]
        return {**reference.design_columns, **shared_keys, **vars(files), "exclude": exclude}

    def _list_paths(self, entry: Mapping[str, Any], key: str) -> list[str]:
        """Return the paths that a key gives as a list or a pattern. The list is empty if the key gives neither."""
        value = entry.get(key)
        if isinstance(value, list | tuple):
            return [str(restore_written_text(path)) for path in value]
        if not isinstance(value, str) or "*" not in value:
            return []
        # The star is the only wildcard.
        pattern = glob.escape(value).replace("[*]", "*")
        paths = self._spec.glob(PurePath(pattern))
        if not paths:
            raise InputError(f"{locate(entry, key)}no file matches {value!r}.")
        return sorted(paths, key=_pad_numbers)

    def _read_replicates(self, entry: Mapping[str, Any], table_paths: list[str], graph_paths: list[str]) -> DataSource:
        """Return one data set whose seeds are these tables."""
        if graph_paths and len(graph_paths) != len(table_paths):
            raise InputError(
                f"{locate(entry, 'graph')}{len(table_paths)} tables need one graph or as many, got {len(graph_paths)}."
            )
        replicates = []
        for seed, table_path in enumerate(table_paths):
            keys = {**entry, "table": table_path}
            if graph_paths:
                keys["graph"] = graph_paths[seed]
            replicates.append(self._read_table(replace_items(entry, keys)))

        first = replicates[0]
        for replicate in replicates[1:]:
            if set(replicate.sample.variables) != set(first.sample.variables):
                raise InputError(
                    f"{locate(entry, 'table')}{replicate.path} has other columns than {first.path}, "
                    "so the two cannot be seeds of one data set."
                )
        name = first.name
        if "name" not in entry:
            name = name.rstrip("0123456789 _-") or name
        parameters = dict(first.parameters)
        if graph_paths:
            parameters.pop("table.graph", None)
        return replace(first, name=name, parameters=parameters, replicates=tuple(replicates))

    def _read_table(self, entry: Mapping[str, Any]) -> DataSource:
        """Return the data set of one table, which is built in, in the catalogue, an object or a file."""
        settings = validate(TableEntry, entry, "a table")
        is_builtin = settings.table in BUILTIN_TABLES and not self._spec.has_file(settings.table)
        with locate_errors(entry, "table"):
            catalogue_table = None if is_builtin else find_catalogue_table(self._spec, settings.table)
        variables = read_named_variables(self._spec, settings.variables)
        if catalogue_table:
            settings = validate(TableEntry, add_catalogue_keys(entry, settings, catalogue_table), "a table")
            if not settings.variables:
                variables = catalogue_table.variables
        # Every deep SCM can use a table with gaps, so only a method calls for a choice.
        has_only_fits = self._spec.settings.fits and not self._spec.settings.methods
        loading = settings
        if has_only_fits and "missing" not in entry:
            loading = settings.model_copy(update={"missing": "testwise"})
        with locate_errors(entry, "table"):
            dataset = self._load_dataset(loading, variables, catalogue_table, is_builtin)
        self._warn_of_autocorrelation(settings.table, dataset)

        reference = None
        truth = None
        if settings.graph is not None:
            with locate_errors(entry, "graph"):
                reference = self._find_reference(settings.graph, catalogue_table)
                truth = reference.align_to_variables(dataset.variables, "the table", settings.list_non_variables())

        catalogue_name = settings.table if is_builtin or catalogue_table else ""
        is_file = not catalogue_name and settings.table not in self._spec.objects
        if is_file:
            default_name = derive_name_from_path(self._spec.resolve_path(settings.table))
        else:
            default_name = settings.table.strip("<>")
        options = settings.model_dump(mode="json", include={"graph", *TableOptions.model_fields}, exclude_defaults=True)
        source = DataSource(
            name=settings.name or default_name,
            parameters=flatten_columns("table", options),
            recipe=DataRecipe(graph=truth, table=dataset.content_hash(), version=0),
            sample=dataset,
            graph_name=reference.name if reference else catalogue_name,
            excluded=settings.list_non_variables(),
            forbidden=truth.forbidden if truth else None,
            reference=reference,
            variables=variables,
            path=settings.table if is_file else None,
            catalogue_name=catalogue_name,
            answers=catalogue_table.answers if catalogue_table else None,
        )
        with locate_errors(entry, "held_out"):
            source = source.hold_out(settings.held_out)
        with locate_errors(entry, "controls"):
            return source.add_controls(settings.controls)

    def _load_dataset(
        self, settings: TableEntry, variables: Variables, catalogue_table: CatalogueTable | None, is_builtin: bool
    ) -> Dataset:
        images = {name: self._spec.resolve_path(path) for name, path in settings.images.items()}
        if is_builtin or settings.table in self._spec.objects:
            table = load_builtin_table(settings.table) if is_builtin else self._spec.objects[settings.table]
            frame = make_user_table(table, None).frame
            return UserTable(with_images(frame, images), settings, variables).load_dataset()
        if catalogue_table:
            types = catalogue_table.variables.types | variables.types
            return read_dataset(catalogue_table.path, settings, types, images)
        return read_dataset(self._spec.resolve_path(settings.table), settings, variables.types, images)

    def _find_reference(self, name: str, catalogue_table: CatalogueTable | None) -> ReferenceGraph:
        if catalogue_table and catalogue_table.reference and catalogue_table.reference.name == name:
            return catalogue_table.reference
        return self._read_graph(name)

    def _warn_of_autocorrelation(self, table_name: str, dataset: Dataset) -> None:
        if table_name in self._warned_tables:
            return
        if warning := describe_autocorrelation(dataset):
            self._warned_tables.add(table_name)
            _logger.warning("%s: %s", table_name, warning)


def _pad_numbers(path: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(_PADDED_DIGITS), path)

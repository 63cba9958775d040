"""This module lets a spec name the tables of the catalogue."""

from collections.abc import Mapping
from typing import Any

from causal_tasks.data.loading.tables import TableOptions
from causal_tasks.evaluation.catalogue_tables import (
    CatalogueTable,
    is_catalogue_name,
    list_pairs,
    list_real_tables,
    open_table,
)
from causal_tasks.io.yaml_files import replace_items
from causal_tasks.names import NameMatcher
from sweeps.spec.data.table_folders import has_tables
from sweeps.spec.document import Spec

REAL_TABLES = "real"


def find_catalogue_table(spec: Spec, name: str) -> CatalogueTable | None:
    """Return the catalogue's table of that name, or None if there is none or the spec finds a file of that name."""
    if not is_catalogue_name(name) or spec.has_file(name):
        return None
    return open_table(name, spec.find_catalogue_file)


def list_collection(spec: Spec, name: str) -> list[str]:
    """Return the catalogue's tables that a value of `tables` stands for. The list is empty if it names a folder."""
    if has_tables(spec, name):
        return []
    if name == REAL_TABLES and spec.data_folder is None:
        return list_real_tables()
    return list_pairs(name)


def find_folder(spec: Spec, name: str) -> str:
    """Return the folder that a value of `tables` stands for. With `--data`, `real` stands for that folder itself."""
    return "." if name == REAL_TABLES and not has_tables(spec, name) else name


def add_catalogue_keys(entry: Mapping[str, Any], options: TableOptions, table: CatalogueTable) -> Mapping[str, Any]:
    """Return a data set's entry with the catalogue's graph and keys for the table, wherever the entry gives none.

    The catalogue's `time`, `group` or `intervened` column is not used if the entry excludes it. It is excluded if the
    entry gives that key another column.

    Args:
        entry: The entry as the spec writes it.
        options: The checked options of that entry.
        table: The table that the entry names.
    """
    defaults = table.entry.options
    excluded = NameMatcher(options.exclude)
    keys: dict[str, Any] = {"graph": table.reference.name if table.reference else None, "missing": defaults.missing}
    for key, column in defaults.get_design_columns().to_dict().items():
        if not excluded.find(column):
            keys[key] = column
    keys |= entry

    design_columns = [str(keys[key]) for key in ("time", "group", "intervened") if keys.get(key)]
    mentioned = NameMatcher([*design_columns, *options.exclude])
    unused_columns = [column for column in defaults.list_non_variables() if not mentioned.find(column)]
    keys["exclude"] = [*options.exclude, *unused_columns]
    return replace_items(entry, keys)

"""Tables of the catalogue in a spec."""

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


def find_catalogue_table(spec: Spec, written: str) -> CatalogueTable | None:
    """Return the catalogue's table of that name. It is None for any other name, or if the spec finds such a file."""
    if not is_catalogue_name(written) or spec.has_file(written):
        return None
    return open_table(written, spec.find_catalogue_file)


def list_collection(spec: Spec, written: str) -> list[str]:
    """Return the catalogue's tables that `tables` stands for. The list is empty if it stands for a folder."""
    if has_tables(spec, written):
        return []
    if written == REAL_TABLES and spec.data_folder is None:
        return list_real_tables()
    return list_pairs(written)


def find_folder(spec: Spec, written: str) -> str:
    """Return the folder that `tables` stands for. With `--data`, that folder's tables are the `real` ones."""
    return "." if written == REAL_TABLES and not has_tables(spec, written) else written


def add_own_keys(entry: Mapping[str, Any], given: TableOptions, table: CatalogueTable) -> Mapping[str, Any]:
    """Return a data set's entry with the table's own graph and keys, wherever the entry gives none.

    Args:
        entry: As the spec writes it.
        given: The options in that entry.
        table: The table that it names.

    Returns:
        The entry. A column of the table's own keys that the entry excludes, or takes the key from, is left out.
    """
    own = table.entry.options
    excluded = NameMatcher(given.exclude)
    keys: dict[str, Any] = {"graph": table.reference.name if table.reference else None, "missing": own.missing}
    keys |= {key: column for key, column in own.get_design_columns().to_dict().items() if not excluded.find(column)}
    keys |= entry
    in_use = [str(keys[key]) for key in ("time", "group", "intervened") if keys.get(key)]
    named = NameMatcher([*in_use, *given.exclude])
    keys["exclude"] = [*given.exclude, *(column for column in own.list_non_variables() if not named.find(column))]
    return replace_items(entry, keys)

"""This module lets a command take the name of a catalogue table in place of a table file."""

from argparse import Namespace
from pathlib import Path

from causal_tasks.data.loading.tables import TableOptions
from causal_tasks.errors import InputError
from causal_tasks.evaluation.catalogue_tables import CatalogueTable, is_catalogue_name, load_table
from causal_tasks.names import NameMatcher
from causal_tasks.priors.files.prior_files import find_bundled_prior_file

_BUNDLED = "bundled"
_DESIGN_OPTIONS = ("time", "group", "intervened")


def find_catalogue_table(name: Path) -> CatalogueTable | None:
    """Return the catalogue's table of that name. Return None if there is none, or if a file has that name."""
    if name.is_file() or not is_catalogue_name(name.as_posix()):
        return None
    return load_table(name.as_posix())


def is_bundled_prior(prior: Path) -> bool:
    """Return whether `--prior` asks for the table's model-labelled prior. A file of that name takes precedence."""
    return str(prior) == _BUNDLED and not prior.is_file()


def fill_in_catalogue_table(arguments: Namespace) -> None:
    """Replace a catalogue table's name by its file, and fill in the command's options that the user did not give.

    Raises:
        InputError: If the table cannot be downloaded, or `--prior bundled` is given for a table that has none.
    """
    table = find_catalogue_table(arguments.table)
    priors = getattr(arguments, "prior", [])
    if table is None:
        if any(is_bundled_prior(prior) for prior in priors):
            raise InputError(f"`--prior {_BUNDLED}` is for a table of the catalogue. Give your own table a prior file.")
        return
    arguments.table = table.path
    arguments.prior = [find_bundled_prior_file(table.name) if is_bundled_prior(prior) else prior for prior in priors]
    if hasattr(arguments, "variables") and arguments.variables is None:
        arguments.variables = table.variables_path
    if hasattr(arguments, "time"):
        _fill_in_design(arguments, table.entry.options)
    if hasattr(arguments, "exclude"):
        _exclude_non_variables(arguments, table.entry.options)


def _fill_in_design(arguments: Namespace, options: TableOptions) -> None:
    """Take the catalogue's design columns and its policy for missing values, unless the user chose otherwise."""
    excluded = NameMatcher(arguments.exclude)
    for option, column in options.get_design_columns().to_dict().items():
        if getattr(arguments, option) is None and not excluded.find(column):
            setattr(arguments, option, column)
    if arguments.missing == "error":
        arguments.missing = options.missing


def _exclude_non_variables(arguments: Namespace, options: TableOptions) -> None:
    """Exclude the columns that are not variables, unless the command uses them for the design."""
    design_columns = [getattr(arguments, option, None) for option in _DESIGN_OPTIONS]
    already_named = NameMatcher(name for name in [*design_columns, *arguments.exclude] if name)
    unused = [name for name in options.list_non_variables() if not already_named.find(name)]
    arguments.exclude = [*arguments.exclude, *unused]

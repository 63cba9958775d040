"""Letting a command that takes a table file take a catalogue table's name."""

from argparse import Namespace
from pathlib import Path

from causal_tasks.errors import InputError
from causal_tasks.evaluation.catalogue_tables import CatalogueTable, is_catalogue_name, load_table
from causal_tasks.names import NameMatcher
from causal_tasks.priors.files.prior_files import find_bundled_prior_file

BUNDLED = "bundled"


def find_catalogue_table(given: Path) -> CatalogueTable | None:
    """Return the catalogue's table of that name. It is None for any other name, or if a file has that name."""
    if given.is_file() or not is_catalogue_name(given.as_posix()):
        return None
    return load_table(given.as_posix())


def means_bundled(prior: Path) -> bool:
    """Return whether `--prior` asks for the table's model-labelled prior. A file of that name wins."""
    return str(prior) == BUNDLED and not prior.is_file()


def fill_in_catalogue_table(arguments: Namespace) -> None:
    """Replace a catalogue table's name by its file, and fill in the options that the user did not give.

    Raises:
        InputError: If the table cannot be downloaded, or `--prior bundled` is given for a table that has none.
    """
    table = find_catalogue_table(arguments.table)
    priors = getattr(arguments, "prior", [])
    if table is None:
        if any(map(means_bundled, priors)):
            raise InputError(f"`--prior {BUNDLED}` is for a table of the catalogue. Give your own table a prior file.")
        return
    arguments.table = table.path
    arguments.prior = [find_bundled_prior_file(table.name) if means_bundled(prior) else prior for prior in priors]
    if hasattr(arguments, "variables") and arguments.variables is None:
        arguments.variables = table.variables_path
    options = table.entry.options
    if hasattr(arguments, "time"):
        excluded = NameMatcher(arguments.exclude)
        for key, column in options.get_design_columns().to_dict().items():
            if getattr(arguments, key) is None and not excluded.find(column):
                setattr(arguments, key, column)
        if arguments.missing == "error":
            arguments.missing = options.missing
    if hasattr(arguments, "exclude"):
        in_use = [getattr(arguments, key, None) for key in ("time", "group", "intervened")]
        named = NameMatcher(filter(None, [*in_use, *arguments.exclude]))
        arguments.exclude = [
            *arguments.exclude,
            *(name for name in options.list_non_variables() if not named.find(name)),
        ]

"""The table that `discover`, `check` and `effect` are given."""

import shlex
from argparse import Namespace
from collections.abc import Iterable

from causal_tasks.data.loading.tables import TableOptions, read_columns
from causal_tasks.data.loading.user_table import UserTable
from causal_tasks.data.loading.variables import Variables, read_variables
from causal_tasks.errors import InputError, quote_names
from causal_tasks.priors.background import find_background


def read_given_table(arguments: Namespace, as_text: Iterable[str] = ()) -> UserTable:
    """Read the table with its options, variables and tiers. Columns in `as_text` may mix numbers with words."""
    options = TableOptions(**{name: getattr(arguments, name) for name in TableOptions.model_fields})
    variables = read_variables(arguments.variables) if arguments.variables else Variables()
    if listed := getattr(arguments, "tier", []):
        if variables.tiers:
            raise InputError(f"{arguments.variables} has tiers already. Give them there or with --tier, not both.")
        variables = variables.model_copy(update={"tiers": split_tiers(listed)})
    return UserTable(read_columns(arguments.table, options, variables.types, as_text), options, variables)


def split_tiers(listed: Iterable[str]) -> tuple[tuple[str, ...], ...]:
    """Return the columns of each `--tier`."""
    return tuple(tuple(name.strip() for name in tier.split(",")) for tier in listed)


def offer_tiers(names: Iterable[str]) -> str:
    """Return advice on tiers, with the columns whose names suggest a first one."""
    if background := find_background(names):
        flags = f"--tier {shlex.quote(','.join(background))} --tier '*'"
        return f"If no other column can cause {quote_names(background)}, say so with: {flags}"
    return "If some columns came before the others, say so with: --tier FIRST,SECOND --tier '*'"

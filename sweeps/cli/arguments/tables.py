"""This module reads the table that a command names, with the options that describe its columns."""

import shlex
from argparse import Namespace
from collections.abc import Collection, Iterable

import pandas as pd

from causal_tasks.data.images import with_images
from causal_tasks.data.loading.frames import tidy_column_names
from causal_tasks.data.loading.table_files import read_frame
from causal_tasks.data.loading.tables import TableOptions, read_columns
from causal_tasks.data.loading.user_table import UserTable
from causal_tasks.data.loading.variables import Variables, read_variables
from causal_tasks.errors import InputError, quote_names
from causal_tasks.priors.background import find_background
from sweeps.cli.arguments.assignments import parse_image_paths


def read_table_argument(arguments: Namespace, as_text: Iterable[str] = ()) -> UserTable:
    """Read TABLE with its options, variables and tiers. Columns in `as_text` may mix numbers with words."""
    options = TableOptions(**{name: getattr(arguments, name) for name in TableOptions.model_fields})
    variables = read_variables_argument(arguments)
    if tiers := getattr(arguments, "tier", []):
        if variables.tiers:
            raise InputError(f"{arguments.variables} has tiers already. Give them there or with --tier, not both.")
        variables = variables.model_copy(update={"tiers": split_tiers(tiers)})
    return UserTable(read_columns(arguments.table, options, variables.types, as_text), options, variables)


def read_variables_argument(arguments: Namespace) -> Variables:
    """Read the file that `--variables` names. Without that option, nothing is known about the variables."""
    return read_variables(arguments.variables) if arguments.variables else Variables()


def read_frame_with_images(
    arguments: Namespace, as_text: Collection[str], only: Collection[str] | None
) -> pd.DataFrame:
    """Read TABLE as a plain frame, with the images that `--images` names.

    Args:
        arguments: The command's arguments.
        as_text: The columns that may mix numbers with words.
        only: The columns that are needed, or None for all of them.
    """
    image_paths = parse_image_paths(arguments.images)
    frame = read_frame(arguments.table, [*as_text, *image_paths], arguments.decimal, arguments.sheet, only)
    return with_images(tidy_column_names(frame), image_paths)


def split_tiers(tiers: Iterable[str]) -> tuple[tuple[str, ...], ...]:
    """Return the columns of each `--tier`."""
    return tuple(tuple(name.strip() for name in tier.split(",")) for tier in tiers)


def format_tier_advice(names: Iterable[str]) -> str:
    """Return advice on `--tier`. It proposes a first tier if some columns' names, such as `age`, suggest one."""
    if background := find_background(names):
        flags = f"--tier {shlex.quote(','.join(background))} --tier '*'"
        return f"If no other column can cause {quote_names(background)}, say so with: {flags}"
    return "If some columns came before the others, say so with: --tier FIRST,SECOND --tier '*'"

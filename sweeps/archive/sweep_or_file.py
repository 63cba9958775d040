"""This module serves the commands that take either a sweep's name or an archive."""

import os
from pathlib import Path

from dashboards.statistics.sweep_view import Sweep
from sweeps.archive.contents import open_archive
from sweeps.archive.ledger_copy import report_damage
from sweeps.storage.ledger import Ledger
from sweeps.storage.reporting import read_sweep
from sweeps.storage.workspace import Workspace


def names_archive(argument: str, workspace: Workspace) -> bool:
    """Return whether the argument is meant as a file. A sweep wins over a file of its name, unless that is a `.zip`."""
    is_file = os.path.isfile(os.path.expanduser(argument))  # noqa: PTH111, PTH113 - These never raise an error.
    is_zip_name = argument.lower().endswith(".zip")
    if is_file == is_zip_name:
        return is_file
    with Ledger(workspace) as ledger:
        return argument not in ledger.list_sweep_names()


def read_sweep_or_archive(argument: str, workspace: Workspace) -> Sweep:
    """Return the sweep of that name, or the sweep in that archive without its trials' files. None of its code is run.

    Raises:
        InputError: If there is no such sweep, or the archive cannot be read or was changed after its export.
    """
    if not names_archive(argument, workspace):
        return read_sweep(argument, workspace)
    path = Path(argument).expanduser()
    with open_archive(path) as archived, report_damage(path):
        archived.check_unchanged()
        return read_sweep(archived.archive.manifest.name, archived.workspace)

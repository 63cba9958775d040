"""This module tells a method that cannot take a data set, which a sweep skips, from a fault in the spec."""

from causal_tasks.data.design.checks import check_varies_within_groups
from causal_tasks.data.determinism import LoadedTable
from causal_tasks.discovery.preparation import PreparedRun, prepare_run
from causal_tasks.errors import InputError
from causal_tasks.methods.registry import find_method
from sweeps.spec.data.source import DataSource
from sweeps.tasks.discovery.method_grid import MethodCell


def check_suits_source(source: DataSource, cell: MethodCell, run: PreparedRun) -> None:
    """Raise `InputError` if a method cannot take what only a sweep does to data, such as holding out rows."""
    if cell.llm and source.recipe.controls:
        raise InputError(
            "It asks an LLM as it runs, and an LLM is never asked about control columns. "
            "Remove `controls`, or give the LLM's answers as a prior."
        )
    has_own_prior = cell.prior is not None and not cell.prior.name
    if cell.llm or has_own_prior:
        source.check_has_meaning()
    if source.recipe.held_out and run.tags.resampling == "blocks":
        raise InputError("Holding out rows at random would break the time order that this method needs.")


def find_mismatch(source: DataSource, cell: MethodCell) -> str | None:
    """Return why a cell's method cannot take a data set, or None if it can.

    Only the method, its parameters and what comes with the data set count. The spec's priors play no part.

    Raises:
        InputError: If the data set has a fault that would stop any method.
    """
    method = find_method(cell.name)
    sample = source.method_sample
    tiers = source.tiers
    try:
        run = prepare_run(
            cell.name,
            method,
            cell.parameters,
            sample,
            prior=tiers,
            expects_beliefs=method.prior == "required",
            truth=source.truth,
        )
        check_suits_source(source, cell, run)
    except InputError as error:
        if isinstance(sample, LoadedTable):
            check_varies_within_groups(sample)
        return str(error)
    return None

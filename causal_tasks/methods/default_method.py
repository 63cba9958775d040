"""The method that `discover` runs when none is named."""

import logging
from collections.abc import Mapping
from typing import Any

from causal_tasks.data.dataset import Dataset
from causal_tasks.errors import InputError, quoted
from causal_tasks.methods.registry import find_method

RECOMMENDED = "calibrated"

_logger = logging.getLogger(__name__)


def choose_method(dataset: Dataset, parameters: Mapping[str, Any], has_beliefs: bool) -> str:
    """Return `calibrated`, or PC where only PC takes these settings or these data. A message then says why.

    Args:
        dataset: The table.
        parameters: The settings that were given.
        has_beliefs: Whether there is a prior with more than constraints.
    """
    recommended = find_method(RECOMMENDED).parameters
    other = "pc_prior" if has_beliefs else "pc"
    of_other = find_method(other).parameters
    if settings := sorted(parameters.keys() & of_other.model_fields.keys() - recommended.model_fields.keys()):
        _logger.warning("Running %r, since it takes %s and %r does not.", other, quoted(settings), RECOMMENDED)
        return other
    try:
        recommended().check_data(dataset)
    except InputError as error:
        try:
            of_other().adapt_to(dataset).check_data(dataset)
        except InputError:
            return RECOMMENDED
        _logger.warning("Running %r, since %r refuses the table: %s", other, RECOMMENDED, error)
        return other
    return RECOMMENDED

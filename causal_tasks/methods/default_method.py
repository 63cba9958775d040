"""This module chooses the method that `discover` runs when none is named."""

import logging
from collections.abc import Mapping
from typing import Any

from causal_tasks.data.dataset import Dataset
from causal_tasks.errors import InputError, quote_names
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
    fallback = "pc_prior" if has_beliefs else "pc"
    recommended_model = find_method(RECOMMENDED).parameters
    fallback_model = find_method(fallback).parameters
    fallback_only = fallback_model.model_fields.keys() - recommended_model.model_fields.keys()
    if settings := sorted(parameters.keys() & fallback_only):
        _logger.warning("Running %r, since it takes %s and %r does not.", fallback, quote_names(settings), RECOMMENDED)
        return fallback
    try:
        recommended_model().check_data(dataset)
    except InputError as error:
        try:
            fallback_model().adapt_to(dataset).check_data(dataset)
        except InputError:
            # Both refuse the data, and the user is to see the recommended method's reason.
            return RECOMMENDED
        _logger.warning("Running %r, since %r refuses the table: %s", fallback, RECOMMENDED, error)
        return fallback
    return RECOMMENDED

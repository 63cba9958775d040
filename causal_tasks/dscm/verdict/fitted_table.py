"""This module recognises the table that a model was fitted to. A verdict needs its rows, and a model keeps none."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
import torch

from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.dscm.cells import encode_column
from causal_tasks.dscm.family import FittedMechanism, Split, find_complete_rows
from causal_tasks.dscm.fitting import OTHER_ROWS_MESSAGE, Fit
from causal_tasks.dscm.mechanisms.columns import build_column_mechanism
from causal_tasks.dscm.structure.variables import Column
from causal_tasks.errors import InputError
from causal_tasks.runtime.torch_runs import use_one_thread

# Two log-likelihoods of the same rows agree within this, both relatively and absolutely.
_TOLERANCE = 1e-3
# Fitting may have changed the table in one of these ways. The first only turns codes such as -999 into gaps.
_RULES_FOR_GAPS = ("testwise", "drop", "impute")


def read_fitted_table(fit: Fit, frame: pd.DataFrame) -> tuple[Fit, dict[str, Column]]:
    """Return the model with its split known, and each node's column as it was fitted.

    Args:
        fit: The model.
        frame: The table that was given to the fit, with a column for each node and no others.

    Raises:
        InputError: If it is another table, or its rows are in another order.
    """
    with suppress(InputError):
        return _match_table(fit, frame)
    types = fit.description.get_table_types()
    for missing in _RULES_FOR_GAPS:
        with suppress(InputError):
            return _match_table(fit, build_dataset(frame, missing=missing, types=types, min_columns=1).to_frame())
    raise InputError(
        f"{OTHER_ROWS_MESSAGE} A verdict needs that whole table, because it trains its baselines on the model's own "
        "rows. To score other rows, use `log_likelihood`."
    )


def check_same_table(fit: Fit, columns: Mapping[str, Column]) -> None:
    """Raise `InputError` unless each mechanism, other than an image's, gives these columns its stored likelihoods."""
    for fitted in fit.mechanisms.values():
        if not fitted.child.shape and not _has_same_likelihoods(fitted, columns, fit.split):
            raise InputError(OTHER_ROWS_MESSAGE)


def _match_table(fit: Fit, frame: pd.DataFrame) -> tuple[Fit, dict[str, Column]]:
    matched = fit.match_table(len(frame))
    columns = {
        name: Column(fitted.child, encode_column(fitted.child, frame[name], "", allow_gaps=True))
        for name, fitted in fit.mechanisms.items()
    }
    check_same_table(matched, columns)
    return matched, columns


def _has_same_likelihoods(fitted: FittedMechanism, columns: Mapping[str, Column], table_split: Split) -> bool:
    """Return whether a mechanism gives its stored likelihoods to these held-out rows and training rows."""
    family = [columns[variable.name] for variable in (fitted.child, *fitted.parents)]
    split = table_split.select(find_complete_rows(family))
    if len(split.held_out) != len(fitted.held_out):
        return False
    rows = np.concatenate([split.held_out, split.training])
    child, *parents = (torch.tensor(column.values[rows]) for column in family)
    with use_one_thread():
        log_probs = build_column_mechanism(fitted).log_prob(child, parents).numpy()
    held_out, training = np.split(log_probs, [len(split.held_out)])
    found = np.append(held_out, training.mean())
    return np.allclose(found, np.append(fitted.held_out, fitted.in_sample), rtol=_TOLERANCE, atol=_TOLERANCE)

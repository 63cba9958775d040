"""Priors as a caller gives them."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from causal_tasks.graphs.graph import Pair
from causal_tasks.priors.combination import combined
from causal_tasks.priors.files import read_prior
from causal_tasks.priors.prior import Prior

PriorLike = Prior | str | os.PathLike[str] | Mapping[Pair, Any] | Iterable[Any]


def prior_over(given: PriorLike | None, names: Sequence[str], excluded: Collection[str] = ()) -> Prior | None:
    """A `Prior`, a file, rows or a mapping, or a list of several of those, as one prior over these columns."""
    return combined(sources_over(given, names, excluded))


def sources_over(given: PriorLike | None, names: Sequence[str], excluded: Collection[str] = ()) -> dict[str, Prior]:
    """The same before they are combined, by what to call each in an error."""
    if given is None:
        return {}
    several: Any = given
    if not (isinstance(several, list | tuple) and several and all(map(_is_whole_prior, several))):
        several = [given]
    sources = {}
    for number, each in enumerate(several, 1):
        if isinstance(each, str | os.PathLike):
            label, prior = str(each), read_prior(Path(each))
        else:
            label = "the prior" if len(several) == 1 else f"prior {number}"
            prior = each if isinstance(each, Prior) else Prior(each.to_dict() if isinstance(each, pd.Series) else each)
        sources[label] = prior.for_columns(names, excluded)
    return sources


def _is_whole_prior(given: Any) -> bool:
    """As against one row of a prior."""
    if isinstance(given, list):
        return bool(given) and all(isinstance(row, list | tuple) for row in given)
    if isinstance(given, str):
        return bool(Path(given).suffix)
    return isinstance(given, Prior | os.PathLike | Mapping | pd.Series)

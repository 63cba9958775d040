"""This module tells whether the installed methods and metrics are those that published results were measured with."""

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.rows import Design
from causal_tasks.evaluation.registry import METRICS
from causal_tasks.methods.registry import BUILTIN_METHODS, find_method
from sweeps.spec.recipes import compute_content_key

_PROBE_ROWS = 100


def compute_fingerprint(name: str) -> str:
    """Return a key that changes when a built-in method's version, its parts' versions or its defaults do.

    The key is empty if there is no such method. Defaults and parts can depend on the data, so they are read for a table
    of numbers, a table of categories and a series with gaps.
    """
    if name not in BUILTIN_METHODS:
        return ""
    method = find_method(name)
    parts = []
    for dataset in _make_probes():
        parameters = method.parameters().adapt_to(dataset)
        versions = {**method.get_tags(parameters, dataset).versions, **dataset.design.versions}
        parts.append([parameters.model_dump(mode="json", exclude_none=True), versions])
    return compute_content_key(method.version, parts)


def describe_scoring() -> str:
    """Return the versions of the metrics that every trial gets."""
    return ", ".join(METRICS)


def _make_probes() -> list[Dataset]:
    names = ("a", "b")
    steps = np.arange(_PROBE_ROWS)
    values = np.column_stack([steps % 3, steps // 3 % 3])
    levels = dict.fromkeys(names, ("low", "middle", "high"))
    series_design = Design(steps=steps, gaps=np.zeros(values.shape, dtype=bool))
    return [Dataset(names, values), Dataset(names, values, levels), Dataset(names, values, design=series_design)]

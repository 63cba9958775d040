"""This module rewrites a mechanism of format 1 or 2 as one of format 3 that computes the same function."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def upgrade_mechanism(
    document: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the document and the arrays of an older mechanism as they are stored now."""
    upgraded = dict(arrays)
    # These formats kept no ranges, so no value of a parent counts as beyond the data.
    upgraded["ranges"] = np.tile([-math.inf, math.inf], (len(arrays["centres"]), 1))
    if "is_logged" in upgraded:
        # A count was logged after adding 1.
        lower = -1 if document["variables"][0].get("count") else 0
        upgraded["link"] = np.array([lower if upgraded.pop("is_logged") else -math.inf, math.inf, math.inf])
        upgraded["is_straight"] = np.array(1.0)
    if "weights.spline" in upgraded:
        upgraded["weights.tails"] = np.zeros((2, 1))
    return {**document, "variables": list(map(_upgrade_variable, document["variables"]))}, upgraded


def _upgrade_variable(entry: Mapping[str, Any]) -> dict[str, Any]:
    if entry.get("count"):
        support = {"lower": float(entry["positive"]), "step": 1.0}
    else:
        support = {"lower": 0.0} if entry["positive"] else {}
    return {"name": entry["name"], "levels": entry["levels"], "shape": entry["shape"], "support": support}

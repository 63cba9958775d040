"""Mechanisms and models as bytes."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from causal_tasks.dscm.family import Fitted
from causal_tasks.dscm.fitting import Fit
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description import Description, Node
from causal_tasks.dscm.structure.variables import Variable
from causal_tasks.errors import InputError
from causal_tasks.io.arrays import pack, unpack

# 2 added counts, images as parents, and the edges whose directions were guessed.
MODEL_FORMAT = 2
# What a trial calls its model.
MODEL_FILE = "model.dscm"
_KIND = "causal-sweeps model"
_ROLES = ("mechanisms", "couplings")


def fitted_bytes(fitted: Fitted) -> bytes:
    return pack(_document(fitted) | {"seconds": fitted.seconds}, _arrays(fitted, ""))


def fitted_from(content: bytes) -> Fitted:
    return _fitted(*unpack(content), "")


def model_bytes(fit: Fit) -> bytes:
    nodes = [asdict(node) for node in fit.description.nodes]
    document = {"kind": _KIND, "format": MODEL_FORMAT, "nodes": nodes, "training": asdict(fit.training)}
    arrays: dict[str, np.ndarray] = {}
    for role in _ROLES:
        parts = getattr(fit, role)
        document[role] = {name: _document(fitted) for name, fitted in parts.items()}
        for number, fitted in enumerate(parts.values()):
            arrays |= _arrays(fitted, f"{role}/{number}/")
    return pack(document | {"seed": fit.seed, "guessed": fit.description.guessed}, arrays)


def model_from(content: bytes, source: str) -> Fit:
    try:
        document, arrays = unpack(content)
        if document["kind"] == _KIND and document["format"] <= MODEL_FORMAT:
            nodes = tuple(Node(**node) for node in document["nodes"])
            parts = [
                {name: _fitted(each, arrays, f"{role}/{at}/") for at, (name, each) in enumerate(document[role].items())}
                for role in _ROLES
            ]
            description = Description(nodes, tuple(map(tuple, document.get("guessed", ()))))
            return Fit(description, Training(**document["training"]), document["seed"], *parts)
        written = document["format"]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{source} is not a saved model, or is damaged. `fit` writes one.") from None
    raise InputError(f"{source} has format {written}, and this release reads {MODEL_FORMAT}. Upgrade causal-sweeps.")


def _document(fitted: Fitted) -> dict[str, Any]:
    variables = [asdict(variable) for variable in (fitted.child, *fitted.parents)]
    facts = {"in_sample": float(fitted.in_sample), "diverged": fitted.diverged, "device": fitted.device}
    return {"variables": variables, **facts}


def _arrays(fitted: Fitted, prefix: str) -> dict[str, np.ndarray]:
    arrays = {**fitted.arrays, "losses": fitted.losses, "held_out": fitted.held_out}
    return {prefix + name: values for name, values in arrays.items()}


def _fitted(document: Mapping[str, Any], arrays: Mapping[str, np.ndarray], prefix: str) -> Fitted:
    own = {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}
    child, *parents = (
        Variable(each["name"], tuple(each["levels"]), each["positive"], tuple(each["shape"]), each.get("count", False))
        for each in document["variables"]
    )
    losses, held_out = own.pop("losses"), own.pop("held_out")
    facts = document["in_sample"], document.get("seconds", 0.0), document["diverged"], document["device"]
    return Fitted(child, tuple(parents), losses, own, held_out, *facts)

"""This module converts mechanisms and models to and from bytes, as a JSON document with named arrays."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from causal_tasks.dscm.family import FittedMechanism
from causal_tasks.dscm.fitting import Fit
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.storage.migration import upgrade_mechanism
from causal_tasks.dscm.structure.description import Description, Node
from causal_tasks.dscm.structure.support import Support
from causal_tasks.dscm.structure.variables import Variable
from causal_tasks.errors import InputError
from causal_tasks.io.arrays import pack, unpack

# Format 2 added counts, images as parents, and the edges whose directions were guessed.
# Format 3 added supports, links, curves, conditional splines, coverage, and the split of the rows.
MODEL_FORMAT = 3
# A trial stores its model under this name.
MODEL_FILE = "model.dscm"
_KIND = "causal-sweeps model"


def serialise_mechanism(fitted: FittedMechanism) -> bytes:
    """Return a trained mechanism as bytes, with the time that it took."""
    document = _describe_mechanism(fitted) | {"seconds": fitted.seconds}
    return pack(document, _collect_arrays(fitted, prefix=""))


def deserialise_mechanism(content: bytes) -> FittedMechanism:
    """Read a mechanism from the bytes that `serialise_mechanism` gave."""
    document, arrays = unpack(content)
    return _read_mechanism(document, arrays, prefix="")


def serialise_model(fit: Fit) -> bytes:
    """Return the content of a model's file. It holds no timings, so the same model gives the same bytes."""
    document = {
        "kind": _KIND,
        "format": MODEL_FORMAT,
        "nodes": [asdict(node) for node in fit.description.nodes],
        "training": asdict(fit.training),
    }
    arrays: dict[str, np.ndarray] = {}
    for role, parts in (("mechanisms", fit.mechanisms), ("couplings", fit.couplings)):
        document[role] = {name: _describe_mechanism(fitted) for name, fitted in parts.items()}
        for number, fitted in enumerate(parts.values()):
            arrays |= _collect_arrays(fitted, prefix=f"{role}/{number}/")
    if fit.groups is not None:
        arrays["groups"] = fit.groups
    for number, log_probs in enumerate(fit.observed_likelihoods.values()):
        arrays[f"observed/{number}"] = log_probs
    table = {
        "rows": fit.rows,
        "complete_rows": fit.complete_rows,
        "missing_codes": fit.missing_codes,
        "observed": {name: fit.observed_training_likelihoods[name] for name in fit.observed_likelihoods},
    }
    return pack(document | {"seed": fit.seed, "guessed": fit.description.guessed} | table, arrays)


def deserialise_model(content: bytes, source: str) -> Fit:
    """Read a model from the content of its file. `source` names the file in error messages.

    Raises:
        InputError: If the content is not a model, or is of a newer format.
    """
    try:
        document, arrays = unpack(content)
        if document["kind"] == _KIND and document["format"] <= MODEL_FORMAT:
            return _read_model(document, arrays)
        file_format = document["format"]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{source} is not a saved model, or is damaged. `fit` writes one.") from None
    raise InputError(
        f"{source} has format {file_format}, and this release reads {MODEL_FORMAT}. Upgrade causal-sweeps."
    )


def _describe_mechanism(fitted: FittedMechanism) -> dict[str, Any]:
    return {
        "variables": [asdict(variable) for variable in (fitted.child, *fitted.parents)],
        "in_sample": float(fitted.in_sample),
        "diverged": fitted.diverged,
        "device": fitted.device,
    }


def _collect_arrays(fitted: FittedMechanism, prefix: str) -> dict[str, np.ndarray]:
    arrays = {**fitted.arrays, "losses": fitted.losses, "held_out": fitted.held_out}
    return {prefix + name: values for name, values in arrays.items()}


def _read_model(document: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Fit:
    def read_parts(role: str) -> dict[str, FittedMechanism]:
        return {
            name: _read_mechanism(entry, arrays, prefix=f"{role}/{number}/")
            for number, (name, entry) in enumerate(document[role].items())
        }

    nodes = tuple(_read_node(entry) for entry in document["nodes"])
    guessed = tuple(map(tuple, document.get("guessed", ())))
    observed = document.get("observed", {})
    return Fit(
        description=Description(nodes, guessed),
        training=Training(**document["training"]),
        seed=document["seed"],
        mechanisms=read_parts("mechanisms"),
        couplings=read_parts("couplings"),
        rows=document.get("rows"),
        groups=arrays.get("groups"),
        complete_rows=document.get("complete_rows", {}),
        missing_codes=document.get("missing_codes"),
        observed_likelihoods={name: arrays[f"observed/{number}"] for number, name in enumerate(observed)},
        observed_training_likelihoods=observed,
    )


def _read_mechanism(document: Mapping[str, Any], all_arrays: Mapping[str, np.ndarray], prefix: str) -> FittedMechanism:
    arrays = {name.removeprefix(prefix): values for name, values in all_arrays.items() if name.startswith(prefix)}
    losses = arrays.pop("losses")
    held_out = arrays.pop("held_out")
    if "support" not in document["variables"][0]:
        document, arrays = upgrade_mechanism(document, arrays)
    child, *parents = (_read_variable(entry) for entry in document["variables"])
    return FittedMechanism(
        child=child,
        parents=tuple(parents),
        losses=losses,
        arrays=arrays,
        held_out=held_out,
        in_sample=document["in_sample"],
        seconds=document.get("seconds", 0.0),
        diverged=document["diverged"],
        device=document["device"],
    )


def _read_node(entry: Mapping[str, Any]) -> Node:
    return Node(**_freeze_lists(entry))


def _read_variable(entry: Mapping[str, Any]) -> Variable:
    fields = _freeze_lists(entry)
    fields["support"] = Support(**_freeze_lists(entry["support"]))
    return Variable(**fields)


def _freeze_lists(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a value with the tuples that JSON turned into lists."""
    return {name: tuple(value) if isinstance(value, list) else value for name, value in entry.items()}

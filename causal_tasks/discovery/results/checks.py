"""This module validates what a method returns, in the process that ran it.

A result that passes holds plain values only, so it can be stored, mirrored and reported.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Integral, Real
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from causal_tasks.errors import quote_names, shorten_text
from causal_tasks.graphs.graph import Graph, LaggedEdge, Pair
from causal_tasks.graphs.verdicts import VERDICT_MEANINGS
from causal_tasks.priors.prior import Disagreement

# Rounding may put a probability this far outside [0, 1].
_PROBABILITY_TOLERANCE = 1e-6
_MAX_FILE_NAME_BYTES = 200
_MAX_PATH_PARTS = 10
_MAX_NOTES = 200
_MAX_NOTE_LENGTH = 2000
_MAX_QUOTED_LENGTH = 200
_TRANSCRIPT_DEFAULTS = {
    "prompt": "",
    "reply": "",
    "repeat": 0,
    "unusable": None,
    "cached": False,
    "key": "",
    "prompt_tokens": 0,
    "completion_tokens": 0,
}


def validate_result(result: Any, nodes: Collection[str]) -> Any:
    """Return a copy of a `Result` over these nodes that holds plain values only. Overlong notes are cut short.

    Raises:
        TypeError: If a field holds the wrong kind of value. The message names the field and the value.
        ValueError: If a value is out of range, or names something other than the nodes.
    """
    if not isinstance(result.graph, Graph):
        raise TypeError(f"A method's graph must be a causal_tasks.Graph, got {type(result.graph).__name__}.")
    node_set = set(nodes)
    if set(result.graph.nodes) != node_set:
        raise ValueError("A method's graph must have the data's columns as its nodes.")
    notes = [result.notes] if isinstance(result.notes, str) else list(result.notes)
    probabilities = None
    if result.probabilities is not None:
        probabilities = _validate_probabilities(result.probabilities, node_set)
    # An empty sequence becomes the field's default, which is an empty tuple.
    return replace(
        result,
        probabilities=probabilities,
        metrics=validate_metrics(result.metrics),
        files=validate_files(result.files),
        disagreements=[_validate_disagreement(disagreement) for disagreement in result.disagreements] or (),
        transcript=[_validate_transcript_entry(entry) for entry in result.transcript] or (),
        lags=sorted({_validate_lagged_edge(edge, nodes) for edge in result.lags}) or (),
        notes=[shorten_text(str(note), _MAX_NOTE_LENGTH) for note in notes[:_MAX_NOTES]] or (),
        evidence=_validate_evidence(result.evidence, node_set),
    )


def validate_metrics(metrics: Any) -> dict[str, float]:
    """Return the metrics as Python numbers by name, or raise `TypeError` if they are anything else."""
    validated = {}
    for name, value in _get_items(metrics, "metrics"):
        if not isinstance(name, str) or not name or not _is_number(value):
            raise TypeError(f"A method's `metrics` must map names to numbers, got {_quote({name: value})}.")
        validated[_replace_invalid_characters(name)] = value if type(value) is int else float(value)
    return validated


def validate_files(files: Any) -> dict[str, bytes]:
    """Return the files as bytes by relative path. Text is encoded as UTF-8.

    Raises:
        TypeError: If a file holds neither bytes nor text.
        ValueError: If a path is unsafe to write, or names both a file and a folder.
    """
    validated = {}
    for name, content in _get_items(files, "files"):
        path = PurePosixPath(_replace_invalid_characters(str(name)))
        if not _is_safe_path(path):
            raise ValueError(f"A method's `files` need short relative paths without '..', got {_quote(name)}.")
        if not isinstance(content, str | bytes | bytearray | memoryview):
            raise TypeError(
                f"A method's `files` must hold bytes or text, got {type(content).__name__} for {_quote(name)}."
            )
        validated[str(path)] = content.encode(errors="replace") if isinstance(content, str) else bytes(content)
    folders = {str(parent) for name in validated for parent in PurePosixPath(name).parents}
    if clashes := validated.keys() & folders:
        raise ValueError(f"A method's `files` have {min(clashes)!r} both as a file and as a folder.")
    return validated


def _is_safe_path(path: PurePosixPath) -> bool:
    """Return whether the path stays inside the folder that it is written to, and suits any file system."""
    if not path.parts or path.is_absolute() or len(path.parts) > _MAX_PATH_PARTS or path.suffix == ".partial":
        return False
    return all(part != ".." and "\0" not in part and len(part.encode()) <= _MAX_FILE_NAME_BYTES for part in path.parts)


def _validate_probabilities(probabilities: Any, nodes: set[str]) -> dict[Pair, float]:
    """Return the probabilities clipped to [0, 1], without the zeros of a matrix's diagonal."""
    validated = {}
    for pair, probability in _get_items(probabilities, "probabilities"):
        if not _is_pair_of_nodes(pair, nodes):
            raise ValueError(
                f"A method's `probabilities` must have (cause, effect) among the columns as keys, got {_quote(pair)}."
            )
        if not _is_number(probability) or not -_PROBABILITY_TOLERANCE <= probability <= 1 + _PROBABILITY_TOLERANCE:
            raise ValueError(f"A method's `probabilities` must be from 0 to 1, got {_quote(probability)} for {pair}.")
        cause, effect = pair
        if cause != effect:
            validated[str(cause), str(effect)] = min(max(float(probability), 0.0), 1.0)
        elif probability > _PROBABILITY_TOLERANCE:
            raise ValueError(f"A method's `probabilities` must not join {cause!r} to itself.")
    return validated


def _validate_evidence(evidence: Any, nodes: set[str]) -> dict[Pair, str]:
    validated = {}
    for pair, verdict in _get_items(evidence, "evidence"):
        if not _is_pair_of_nodes(pair, nodes) or pair[0] == pair[1]:
            raise ValueError(
                f"A method's `evidence` must have (source, target), two of the columns, as keys, got {_quote(pair)}."
            )
        if not isinstance(verdict, str) or verdict not in VERDICT_MEANINGS:
            raise ValueError(
                f"A method's `evidence` must be one of {quote_names(VERDICT_MEANINGS)}, "
                f"got {_quote(verdict)} for {pair}."
            )
        source, target = pair
        validated[str(source), str(target)] = str(verdict)
    return validated


def _validate_lagged_edge(edge: Any, nodes: Collection[str]) -> LaggedEdge:
    match edge:
        case [str(source), str(target), Integral() as lag] if source in nodes and target in nodes and int(lag) >= 0:
            return LaggedEdge(source, target, int(lag))
    raise TypeError(f"A method's `lags` must each be (source, target, lag) among the columns, got {_quote(edge)}.")


def _validate_disagreement(disagreement: Any) -> Disagreement:
    match disagreement:
        case [str(cause), str(effect), str(verdict), *numbers] if len(numbers) == 2:
            if all(map(_is_number, numbers)) and np.isfinite(numbers).all():
                return Disagreement(cause, effect, verdict, *map(float, numbers))
    raise TypeError(f"A method's `disagreements` must each be {Disagreement._fields}, got {_quote(disagreement)}.")


def _validate_transcript_entry(entry: Any) -> dict[str, Any]:
    """Return the entry as JSON would give it back, with a default for each key that it lacks."""
    try:
        validated: dict[str, Any] = _TRANSCRIPT_DEFAULTS | json.loads(json.dumps(dict(entry), allow_nan=False))
    except (TypeError, ValueError):
        raise TypeError(f"A method's `transcript` must hold mappings of plain values, got {_quote(entry)}.") from None
    for key in ("prompt", "reply", "key"):
        validated[key] = str(validated[key])
    return validated


def _get_items(mapping: Any, field: str) -> Any:
    """Return the items of a mapping, or of anything else that has `items`, such as a pandas Series."""
    if not isinstance(mapping, Mapping) and not hasattr(mapping, "items"):
        raise TypeError(f"A method's `{field}` must be a mapping, got {type(mapping).__name__}.")
    return mapping.items()


def _is_pair_of_nodes(pair: Any, nodes: set[str]) -> bool:
    return isinstance(pair, tuple) and len(pair) == 2 and nodes.issuperset(pair)


def _is_number(value: Any) -> bool:
    """Return whether the value is a real number. A NumPy or torch scalar counts as one."""
    if isinstance(value, float | int | Real | np.bool_):
        return True
    return getattr(value, "shape", None) == () and isinstance(value.item(), Real)


def _replace_invalid_characters(text: str) -> str:
    """Return the text with a question mark for each character that UTF-8 cannot encode."""
    return text.encode(errors="replace").decode()


def _quote(value: Any) -> str:
    return shorten_text(repr(value), _MAX_QUOTED_LENGTH)

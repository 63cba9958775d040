"""Checking what a method returns, where it is made. What passes can be stored, mirrored and reported."""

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

_ROUNDING = 1e-6
_LONGEST_NAME, _LONGEST_NOTE, _MOST_NOTES = 200, 2000, 200
_EXCHANGE = {"prompt": "", "reply": "", "repeat": 0, "unusable": None, "cached": False, "key": ""}
_EXCHANGE |= {"prompt_tokens": 0, "completion_tokens": 0}


def checked_result(result: Any, nodes: Collection[str]) -> Any:
    """A `Result` with plain values only.

    Raises:
        TypeError, ValueError: Naming the field and the value at fault.
    """
    if not isinstance(result.graph, Graph):
        raise TypeError(f"A method's graph must be a causal_tasks.Graph, got {type(result.graph).__name__}.")
    if set(result.graph.nodes) != set(nodes):
        raise ValueError("A method's graph must have the data's columns as its nodes.")
    notes = [result.notes] if isinstance(result.notes, str) else list(result.notes)
    return replace(
        result,
        probabilities=None if result.probabilities is None else _probabilities(result.probabilities, set(nodes)),
        metrics=checked_metrics(result.metrics),
        files=checked_files(result.files),
        disagreements=[_disagreement(each) for each in result.disagreements] or (),
        transcript=[_exchange(entry) for entry in result.transcript] or (),
        lags=sorted({_lagged_edge(each, nodes) for each in result.lags}) or (),
        notes=[shorten_text(str(note), _LONGEST_NOTE) for note in notes[:_MOST_NOTES]] or (),
        evidence=_evidence(result.evidence, set(nodes)),
    )


def checked_metrics(metrics: Any) -> dict[str, float]:
    found = {}
    for name, value in _items(metrics, "metrics"):
        if not isinstance(name, str) or not name or not _is_number(value):
            raise TypeError(f"A method's `metrics` must map names to numbers, got {_shown({name: value})}.")
        found[_valid_text(name)] = value if type(value) is int else float(value)
    return found


def checked_files(files: Any) -> dict[str, bytes]:
    """Text is encoded as UTF-8."""
    found = {}
    for name, content in _items(files, "files"):
        path = PurePosixPath(_valid_text(str(name)))
        is_plain = all(part != ".." and "\0" not in part and len(part.encode()) <= _LONGEST_NAME for part in path.parts)
        if not path.parts or path.is_absolute() or not is_plain or len(path.parts) > 10 or path.suffix == ".partial":
            raise ValueError(f"A method's `files` need short relative paths without '..', got {_shown(name)}.")
        if not isinstance(content, str | bytes | bytearray | memoryview):
            raise TypeError(f"A method's `files` hold bytes or text, got {type(content).__name__} for {_shown(name)}.")
        found[str(path)] = content.encode(errors="replace") if isinstance(content, str) else bytes(content)
    for folder in found.keys() & {str(parent) for name in found for parent in PurePosixPath(name).parents}:
        raise ValueError(f"A method's `files` have {folder!r} both as a file and as a folder.")
    return found


def _probabilities(given: Any, nodes: set[str]) -> dict[Pair, float]:
    found = {}
    for pair, chance in _items(given, "probabilities"):
        if not isinstance(pair, tuple) or len(pair) != 2 or not nodes.issuperset(pair):
            raise ValueError(f"A method's `probabilities` go by (cause, effect) among the columns, got {_shown(pair)}.")
        if not _is_number(chance) or not -_ROUNDING <= chance <= 1 + _ROUNDING:
            raise ValueError(f"A method's `probabilities` must be from 0 to 1, got {_shown(chance)} for {pair}.")
        if pair[0] != pair[1]:
            found[str(pair[0]), str(pair[1])] = min(max(float(chance), 0.0), 1.0)
        elif chance > _ROUNDING:
            raise ValueError(f"A method's `probabilities` join {pair[0]!r} to itself.")
    return found


def _evidence(given: Any, nodes: set[str]) -> dict[Pair, str]:
    found = {}
    for pair, verdict in _items(given, "evidence"):
        if not isinstance(pair, tuple) or len(pair) != 2 or not nodes.issuperset(pair) or pair[0] == pair[1]:
            raise ValueError(f"A method's `evidence` goes by (source, target), two of the columns, got {_shown(pair)}.")
        if not isinstance(verdict, str) or verdict not in VERDICT_MEANINGS:
            raise ValueError(
                f"A method's `evidence` is one of {quote_names(VERDICT_MEANINGS)}, got {_shown(verdict)} for {pair}."
            )
        found[str(pair[0]), str(pair[1])] = str(verdict)
    return found


def _lagged_edge(given: Any, nodes: Collection[str]) -> LaggedEdge:
    match given:
        case [str(source), str(target), Integral() as lag] if source in nodes and target in nodes and int(lag) >= 0:
            return LaggedEdge(source, target, int(lag))
    raise TypeError(f"A method's `lags` are each (source, target, lag) among the columns, got {_shown(given)}.")


def _disagreement(given: Any) -> Disagreement:
    match given:
        case [str(cause), str(effect), str(verdict), *both] if len(both) == 2 and all(map(_is_number, both)):
            if np.isfinite(both).all():
                return Disagreement(cause, effect, verdict, *map(float, both))
    raise TypeError(f"A method's `disagreements` are each {Disagreement._fields}, got {_shown(given)}.")


def _exchange(given: Any) -> dict[str, Any]:
    try:
        entry: dict[str, Any] = _EXCHANGE | json.loads(json.dumps(dict(given), allow_nan=False))
    except (TypeError, ValueError):
        raise TypeError(f"A method's `transcript` holds mappings of plain values, got {_shown(given)}.") from None
    return entry | {part: str(entry[part]) for part in ("prompt", "reply", "key")}


def _items(given: Any, field: str) -> Any:
    if not isinstance(given, Mapping) and not hasattr(given, "items"):
        raise TypeError(f"A method's `{field}` must be a mapping, got {type(given).__name__}.")
    return given.items()


def _is_number(value: Any) -> bool:
    """A NumPy or torch scalar is one."""
    return isinstance(value, float | int | Real | np.bool_) or (
        getattr(value, "shape", None) == () and isinstance(value.item(), Real)
    )


def _valid_text(text: str) -> str:
    return text.encode(errors="replace").decode()


def _shown(value: Any) -> str:
    return shorten_text(repr(value), 200)

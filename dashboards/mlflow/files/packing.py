"""This module packs a trial's outcome into tags of its run, from which the run's files can be drawn on demand.

Drawing and storing a run's files takes ten times as long as writing the run. A tag costs next to nothing, is written in
the same transaction as the run, and reaches everyone who can read the run.
"""

import base64
import json
import zlib
from collections.abc import Mapping
from typing import Any

from causal_tasks.graphs.graph import Graph
from causal_tasks.records import Outcome
from dashboards.mlflow.writers.rows import MAX_VALUE_LENGTH, PACKED_TAG_PREFIX

_FORMAT = 1
# MLflow loads all of a run's tags for every row of a table, so a larger outcome gets files instead.
_MAX_TAGS = 12
_PACKED_FIELDS = ("status", "error", "traceback", "probabilities", "evidence", "disagreements", "notes")
_FASTEST_COMPRESSION = 1


def pack_outcome(outcome: Outcome, truth: Graph | None) -> dict[str, str]:
    """Return the tags that hold all that `build_outcome_files` needs, or no tags if that is too much."""
    content = {
        "format": _FORMAT,
        "outcome": {name: getattr(outcome, name) for name in _PACKED_FIELDS},
        "graph": _serialise_graph(outcome.graph),
        "truth": _serialise_graph(truth),
    }
    compressed = zlib.compress(json.dumps(content, separators=(",", ":")).encode(), _FASTEST_COMPRESSION)
    text = base64.b64encode(compressed).decode()
    starts = range(0, len(text), MAX_VALUE_LENGTH)
    if len(starts) > _MAX_TAGS:
        return {}
    return {f"{PACKED_TAG_PREFIX}{part}": text[start : start + MAX_VALUE_LENGTH] for part, start in enumerate(starts)}


def unpack_outcome(tags: Mapping[str, str]) -> tuple[Outcome, Graph | None] | None:
    """Return the outcome and the true graph that a run's tags hold, or None if they hold none.

    Raises:
        ValueError: If a newer release has packed them.
    """
    text = "".join(tags.get(f"{PACKED_TAG_PREFIX}{part}", "") for part in range(_MAX_TAGS))
    if not text:
        return None
    content = json.loads(zlib.decompress(base64.b64decode(text)))
    if content["format"] > _FORMAT:
        raise ValueError("A newer causal-sweeps wrote this run. Upgrade causal-sweeps to draw its files.")
    outcome = Outcome(graph=_deserialise_graph(content["graph"]), **content["outcome"])
    return outcome, _deserialise_graph(content["truth"])


def _serialise_graph(graph: Graph | None) -> dict[str, Any] | None:
    if graph is None:
        return None
    return {"nodes": graph.nodes, "edges": graph.edges, "forbidden": graph.forbidden, "kind": graph.declared_kind}


def _deserialise_graph(fields: Mapping[str, Any] | None) -> Graph | None:
    return None if fields is None else Graph(**fields)

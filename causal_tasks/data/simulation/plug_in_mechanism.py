"""This module gets rows from a user's own simulator."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from causal_tasks.data.levels import make_categorical
from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.graph import Graph
from causal_tasks.plug_ins.loading import import_function
from causal_tasks.randomness import derive_rng
from causal_tasks.runtime.global_generators import seed_global_generators


def run_custom_mechanism(
    name: str, options: Mapping[str, Any], graph: Graph, rows: int, seed: int
) -> tuple[dict[str, np.ndarray], dict[str, tuple[str, ...]]]:
    """Call `function(graph, rows, rng, **options)`, and return its columns and the levels of the categorical ones.

    Raises:
        InputError: If the function fails, or gives anything but that many finite values for each node.
    """
    function = import_function(name, "mechanism")
    try:
        with seed_global_generators(seed, "own mechanism"):
            frame = pd.DataFrame(function(graph, rows, derive_rng(seed, "own mechanism"), **options))
    except (Exception, SystemExit) as error:
        raise InputError(f"The mechanism {name!r} failed: {type(error).__name__}: {error}") from error
    missing_nodes = [node for node in graph.nodes if node not in frame]
    if missing_nodes or len(frame) != rows:
        fault = f"no column {quote_names(missing_nodes)}" if missing_nodes else f"{len(frame):,} rows"
        raise InputError(
            f"The mechanism {name!r} must give {rows:,} rows with a column named for each node, got {fault}."
        )
    columns = {}
    levels = {}
    for node in graph.nodes:
        if frame[node].dtype.kind in "iuf":
            columns[node] = frame[node].to_numpy(np.float64, na_value=np.nan)
        else:
            categorical = make_categorical(frame[node])
            columns[node] = np.where(categorical.isna(), np.nan, categorical.codes)
            levels[node] = tuple(categorical.categories)
        if not np.isfinite(columns[node]).all():
            raise InputError(
                f"The mechanism {name!r} gave {node!r} missing or infinite values. For gaps use `missing`."
            )
    return columns, levels

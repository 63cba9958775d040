"""This module simulates a table outside a sweep."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from causal_tasks.data.catalogue.networks import add_published_network
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.simulation import from_graph
from causal_tasks.data.simulation.builtin_scms import SCMS
from causal_tasks.data.simulation.settings import ScmSimulation, Simulation, check_settings_apply, resolve_simulation
from causal_tasks.graphs.conversion import GraphLike, read_reference_graph
from causal_tasks.parameters import validate
from causal_tasks.randomness import check_seed


def simulate(graph: GraphLike, seed: int = 0, **settings: Any) -> pd.DataFrame:
    """Draw a table from a graph.

    Args:
        graph: A graph in any form that `read_graph` takes, or a built-in SCM's name.
        seed: The seed of the weights and the noise.
        **settings: The keys of `simulate` in a spec, such as `rows`, `mechanism` and `hidden`. With
            `mechanism="network"`, a network of the catalogue is downloaded and sampled from its own tables.

    Returns:
        The same rows as a sweep has under that seed, with `time` and `intervened` columns where they apply.

    Raises:
        InputError: For a graph that cannot be simulated, or a setting that is unknown or would have no effect.

    Example:
        >>> causal_tasks.simulate("asia", rows=100, hidden=1).shape
        (100, 7)
    """
    dataset, _ = simulate_dataset(graph, seed, settings, "the simulation")
    return dataset.to_frame()


def simulate_dataset(
    graph: GraphLike, seed: int, settings: Mapping[str, Any], what: str
) -> tuple[Dataset, Simulation | ScmSimulation]:
    """Draw a `Dataset` as `simulate` does, and return it with the resolved settings.

    `what` is the name that an error in a built-in SCM's settings gives them.
    """
    if isinstance(graph, str) and graph in SCMS:
        scm = SCMS[graph]
        scm_simulation = validate(ScmSimulation, settings, what)
        scm.check_rows(scm_simulation.rows)
        return scm.sample(scm_simulation.rows, check_seed(seed)), scm_simulation
    reference = add_published_network(read_reference_graph(graph), graph, settings)
    simulation = resolve_simulation(reference, settings)
    check_settings_apply(settings, [simulation])
    return from_graph.simulate(reference.graph, simulation, check_seed(seed), reference.network), simulation

"""This module says in words what was simulated, so that nobody takes invented rows for a graph's own data."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from causal_tasks.data.catalogue.networks import has_published_network
from causal_tasks.data.simulation.violations import Violations
from causal_tasks.errors import count_shown, quote_names
from causal_tasks.records import Labels

_MAX_DESCRIPTIONS = 6
_MECHANISM_NAMES = {
    "linear": "linear",
    "mlp": "MLP",
    "gp": "Gaussian-process",
    "gp_additive": "additive Gaussian-process",
}
_NOISE_NAMES = {"normal": "Gaussian", "laplace": "Laplace", "gumbel": "Gumbel"}
_SCALE_PHRASES = {"per_node": "each node standardised as it is drawn", "standardised": "standardised afterwards"}
_FURTHER_SETTINGS = ("hidden", "intervened", "missing", *Violations.model_fields)


def describe_simulation(columns: Mapping[str, Any]) -> str:
    """Return a phrase that says how data were simulated, given their result columns. It is empty for a real table."""
    if "simulate.rows" not in columns:
        return ""
    mechanism = columns.get("simulate.mechanism")
    if mechanism is None:
        return "the equations of a built-in SCM"
    if mechanism == "network":
        phrases = ["rows drawn from the network's own parameters"]
    elif mechanism in _MECHANISM_NAMES:
        phrases = _describe_additive_noise(columns)
    else:
        phrases = [f"the user's own mechanism {mechanism!r}"]
    scale = columns.get("simulate.scale")
    if scale in _SCALE_PHRASES:
        # A series and a user's mechanism can only be standardised once they are finished.
        is_drawn_by_node = mechanism in _MECHANISM_NAMES and not columns.get("simulate.max_lag")
        phrases.append(_SCALE_PHRASES[scale if is_drawn_by_node else "standardised"])
    if further := [name for name in _FURTHER_SETTINGS if columns.get(f"simulate.{name}")]:
        phrases.append(f"with {quote_names(further)}")
    return ", ".join(phrases)


def _describe_additive_noise(columns: Mapping[str, Any]) -> list[str]:
    is_series = bool(columns.get("simulate.max_lag"))
    shape = "time series" if is_series else "numeric columns"
    phrases = [f"{shape} from random {_MECHANISM_NAMES[columns['simulate.mechanism']]} mechanisms"]
    # A series gives its weights a random sign, whatever their kind.
    if not is_series and (weights := columns.get("simulate.weights.kind")):
        phrases.append(f"{weights} weights")
    noise = columns.get("simulate.noise.kind", "normal")
    phrases.append(f"{_NOISE_NAMES.get(noise, noise)} noise")
    if noise != "normal" and not is_series and columns.get("simulate.roots") != "noise":
        phrases.append("Gaussian roots")
    return phrases


def list_simulation_notes(trials: Iterable[Labels]) -> list[str]:
    """Return sentences that say how the trials' data were simulated, and which graphs have published tables instead."""
    columns_by_data = {}
    previous = None
    for labels in trials:
        # The seeds of a configuration follow each other, so a large sweep needs few descriptions.
        if (labels.dataset, labels.parameters) != previous:
            previous = (labels.dataset, labels.parameters)
            columns_by_data[labels.dataset, describe_simulation(labels.parameters)] = labels.parameters

    datasets_by_description = defaultdict(list)
    for dataset, description in columns_by_data:
        if description:
            datasets_by_description[description].append(dataset)
    notes = [
        f"Simulated data for {quote_names(datasets)}: {description}."
        for description, datasets in datasets_by_description.items()
    ]
    shown = count_shown(len(notes), _MAX_DESCRIPTIONS)
    if shown < len(notes):
        notes[shown:] = [f"The result columns 'simulate.*' describe {len(notes) - shown} more kinds of simulation."]

    mechanisms_by_graph = defaultdict(set)
    for (dataset, _), columns in columns_by_data.items():
        mechanisms_by_graph[columns.get("graph.path", dataset)].add(columns.get("simulate.mechanism"))
    unused_networks = [
        graph
        for graph, mechanisms in mechanisms_by_graph.items()
        if "network" not in mechanisms and mechanisms & _MECHANISM_NAMES.keys() and has_published_network(graph)
    ]
    if unused_networks:
        notes.append(
            f"The published probability tables of {quote_names(unused_networks)} are not used. "
            "To draw from them, simulate with 'mechanism: network'."
        )
    return notes

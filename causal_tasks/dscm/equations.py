"""This module evaluates a fitted model as structural equations on tensors: abduction, action and prediction."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import torch
from torch import Tensor

from causal_tasks.dscm.family import FittedMechanism
from causal_tasks.dscm.mechanisms.base import Mechanism
from causal_tasks.dscm.mechanisms.columns import build_column_mechanism
from causal_tasks.dscm.mechanisms.flows import ContinuousFlow, Flow
from causal_tasks.dscm.mechanisms.normal import compute_log_density
from causal_tasks.dscm.structure.description import Description, Node, list_shared_parents
from causal_tasks.randomness import derive_rng

# Each node's tensor has the rows as its first axis.
Values = Mapping[str, Tensor]


class FittedParts(Protocol):
    """`FittedParts` are what the equations take from a `Fit`, whose own module needs the equations to score gaps."""

    @property
    def description(self) -> Description:
        """This is the model's structure."""

    @property
    def mechanisms(self) -> Mapping[str, FittedMechanism]:
        """These are the nodes' mechanisms."""

    @property
    def couplings(self) -> Mapping[str, FittedMechanism]:
        """These are the couplings within chains."""


class Equations:
    """`Equations` holds the structural equations of a fitted model.

    Attributes:
        chains: The chain components in causal order. A node that shares no noise is a chain of one.
        nodes: Their members, one after another.
        mechanisms: Each node's function of its parents and its noise.
        couplings: For each member of a chain but the first, the flow from its independent noise to the noise that
            its mechanism takes.
    """

    def __init__(self, fit: FittedParts) -> None:
        self.chains = fit.description.list_components()
        self.nodes = [node for chain in self.chains for node in chain]
        self.mechanisms = {name: _build_mechanism(fitted) for name, fitted in fit.mechanisms.items()}
        self.couplings = {name: ContinuousFlow(fitted) for name, fitted in fit.couplings.items()}

    def compute_log_probs(self, values: Values) -> dict[str, Tensor]:
        """Return each node's log-likelihood in each row, given its parents and the earlier members of its chain."""
        log_probs = {}
        for chain in self.chains:
            earlier_noises: list[Tensor] = []
            for node in chain:
                mechanism = self.mechanisms[node.name]
                parents = get_parent_values(node, values)
                log_probs[node.name] = mechanism.log_prob(values[node.name], parents)
                if not (isinstance(mechanism, Flow) and node.chain):
                    continue
                noise = mechanism.abduct_for_chain(values[node.name], parents).nan_to_num(nan=0, posinf=0, neginf=0)
                if earlier_noises:
                    coupling_inputs = get_coupling_inputs(chain, earlier_noises, values)
                    coupled_log_prob = self.couplings[node.name].log_prob(noise, coupling_inputs)
                    log_probs[node.name] += coupled_log_prob - compute_log_density(noise)
                earlier_noises.append(noise)
        return log_probs

    def draw_noise(self, rows: int, seed: int) -> dict[str, Tensor]:
        """Draw each node's independent noise for that many new rows."""
        return {
            name: mechanism.draw_noise(rows, derive_rng(seed, "samples", name))
            for name, mechanism in self.mechanisms.items()
        }

    def abduct(self, values: Values, seed: int) -> dict[str, Tensor]:
        """Infer each node's independent noise from observed values."""
        independent_noise = {}
        for chain in self.chains:
            earlier_noises: list[Tensor] = []
            for node in chain:
                rng = derive_rng(seed, "abduction", node.name)
                noise = self.mechanisms[node.name].abduct(values[node.name], get_parent_values(node, values), rng)
                if earlier_noises:
                    coupling_inputs = get_coupling_inputs(chain, earlier_noises, values)
                    independent_noise[node.name] = self.couplings[node.name].abduct(noise, coupling_inputs, rng)
                else:
                    independent_noise[node.name] = noise
                earlier_noises.append(noise)
        return independent_noise

    def predict(self, noise: Values, do: Values, observed: Values | None = None) -> dict[str, Tensor]:
        """Return every node's values under an intervention.

        Args:
            noise: Each node's independent noise.
            do: The values of the nodes that are set.
            observed: The rows that the noise was inferred from, if any. Wherever a node's parents are as observed,
                the node keeps its observed value exactly, and not just up to rounding.
        """
        values: dict[str, Tensor] = {}
        for chain in self.chains:
            earlier_noises: list[Tensor] = []
            for node in chain:
                node_noise = noise[node.name]
                if earlier_noises:
                    coupling_inputs = get_coupling_inputs(chain, earlier_noises, values)
                    node_noise = self.couplings[node.name].predict(node_noise, coupling_inputs)
                # Setting one member of a chain leaves its noise, and so the other members, as they were.
                earlier_noises.append(node_noise)
                if node.name in do:
                    values[node.name] = do[node.name]
                    continue
                predicted = self.mechanisms[node.name].predict(node_noise, get_parent_values(node, values))
                if observed is not None:
                    is_unchanged = ~_find_changed_rows(node.parents, values, observed, len(predicted))
                    predicted[is_unchanged] = observed[node.name][is_unchanged]
                values[node.name] = predicted
        return values


def get_parent_values(node: Node, values: Values) -> list[Tensor]:
    """Return the values of a node's parents, in the order that its mechanism takes them."""
    return [values[parent] for parent in node.parents]


def get_coupling_inputs(chain: Sequence[Node], earlier_noises: Sequence[Tensor], values: Values) -> list[Tensor]:
    """Return a coupling's inputs: the noise of the earlier members, and then the parents that all members share."""
    shared_parents = [values[parent] for parent in list_shared_parents(chain)]
    return [*earlier_noises, *shared_parents]


def _build_mechanism(fitted: FittedMechanism) -> Mechanism:
    if fitted.child.shape:
        from causal_tasks.dscm.images.network import ImageMechanism

        return ImageMechanism(fitted)
    return build_column_mechanism(fitted)


def _find_changed_rows(names: Sequence[str], values: Values, observed: Values, rows: int) -> Tensor:
    """Return a mask of the rows in which any of those nodes differs from its observed value."""
    has_changed = torch.zeros(rows, dtype=torch.bool)
    for name in names:
        has_changed |= (values[name] != observed[name]).reshape(rows, -1).any(1)
    return has_changed

"""A fitted model as structural equations on tensors: abduction, action and prediction."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from causal_tasks.dscm.family import Fitted
from causal_tasks.dscm.fitting import Fit
from causal_tasks.dscm.mechanisms.columns import Flow, Mechanism, mechanism_of
from causal_tasks.dscm.mechanisms.network import log_normal
from causal_tasks.dscm.structure.description import Node, shared_parents
from causal_tasks.randomness import stream

Values = Mapping[str, Tensor]


def _mechanism(fitted: Fitted) -> Mechanism:
    if fitted.child.shape:
        from causal_tasks.dscm.images.network import Images

        return Images(fitted)
    return mechanism_of(fitted)


class Equations:
    def __init__(self, fit: Fit) -> None:
        self.components = fit.description.components()
        self.mechanisms = {name: _mechanism(fitted) for name, fitted in fit.mechanisms.items()}
        self.couplings = {name: Flow(fitted) for name, fitted in fit.couplings.items()}

    def log_probs(self, values: Values) -> dict[str, Tensor]:
        """A later member of a chain is scored given the earlier ones."""
        scores = {}
        for chain in self.components:
            noises: list[Tensor] = []
            for node in chain:
                mechanism, given = self.mechanisms[node.name], (values[node.name], parents_of(node, values))
                scores[node.name] = mechanism.log_prob(*given)
                if isinstance(mechanism, Flow) and node.chain:
                    noise = mechanism.noise_in_chain(*given).nan_to_num(0, 0, 0)
                    if noises:
                        coupled = self.couplings[node.name].log_prob(noise, coupled_to(chain, noises, values))
                        scores[node.name] += coupled - log_normal(noise)
                    noises.append(noise)
        return scores

    def draw_noise(self, rows: int, seed: int) -> dict[str, Tensor]:
        return {name: each.draw_noise(rows, stream(seed, "samples", name)) for name, each in self.mechanisms.items()}

    def abduct(self, values: Values, seed: int) -> dict[str, Tensor]:
        """Each node's independent noise."""
        found = {}
        for chain in self.components:
            noises: list[Tensor] = []
            for node in chain:
                rng = stream(seed, "abduction", node.name)
                noise = found[node.name] = self.mechanisms[node.name].abduct(
                    values[node.name], parents_of(node, values), rng
                )
                if noises:
                    found[node.name] = self.couplings[node.name].abduct(noise, coupled_to(chain, noises, values), rng)
                noises.append(noise)
        return found

    def predict(self, noise: Values, do: Values, observed: Values | None = None) -> dict[str, Tensor]:
        """A value whose parents are as `observed` is the observed one, exactly and not just up to rounding."""
        values: dict[str, Tensor] = {}
        for chain in self.components:
            noises: list[Tensor] = []
            for node in chain:
                own = noise[node.name]
                # Setting one member of a chain leaves its noise, and so its mates, as they were.
                noises.append(
                    self.couplings[node.name].predict(own, coupled_to(chain, noises, values)) if noises else own
                )
                if node.name in do:
                    values[node.name] = do[node.name]
                    continue
                value = self.mechanisms[node.name].predict(noises[-1], parents_of(node, values))
                if observed is not None:
                    has_moved = torch.zeros(len(value), dtype=torch.bool)
                    for parent in node.parents:
                        has_moved |= (values[parent] != observed[parent]).reshape(len(value), -1).any(1)
                    value[~has_moved] = observed[node.name][~has_moved]
                values[node.name] = value
        return values


def parents_of(node: Node, values: Values) -> list[Tensor]:
    return [values[parent] for parent in node.parents]


def coupled_to(chain: Sequence[Node], earlier_noises: Sequence[Tensor], values: Values) -> list[Tensor]:
    return [*earlier_noises, *(values[parent] for parent in shared_parents(chain))]

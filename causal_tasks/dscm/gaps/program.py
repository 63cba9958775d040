"""This module writes blocks of missing cells as one Pyro model, whose only latent variables are standard normal."""

import threading
from collections.abc import Mapping, Sequence

import numpy as np
import pyro
import torch
from pyro import distributions, poutine
from torch import Tensor

from causal_tasks.dscm.equations import Equations
from causal_tasks.dscm.gaps.blocks import Blocks
from causal_tasks.dscm.mechanisms.base import Parents
from causal_tasks.dscm.mechanisms.columns import CategoricalMechanism
from causal_tasks.dscm.mechanisms.flows import Flow
from causal_tasks.dscm.mechanisms.normal import compute_cdf, compute_log_density, find_noise
from causal_tasks.dscm.structure.description import Node, list_shared_parents

_LATENTS_SITE = "latents"
# Pyro keeps its handlers in one global stack, and the fits of a sweep share a process.
_pyro_lock = threading.Lock()


def find_latent_cells(equations: Equations, blocks: Blocks) -> np.ndarray:
    """Return a mask of the cells that have a latent variable.

    Beside the missing cells, these are the observed members of a chain. A count, say, only bounds its noise, on which
    the other members depend.
    """
    is_chained = np.array([len(chain) > 1 for chain in equations.chains for _ in chain])
    return np.asarray(blocks.is_missing | (blocks.is_evidence & is_chained))


class BlockProgram:
    """A `BlockProgram` runs the structural equations of some blocks, for many particles of each at once.

    Each mechanism runs once, on the blocks that involve it, so the blocks need not lack the same cells.

    Args:
        equations: The model.
        cells: Each node's values in all the rows, with NaN in a gap.
        blocks: The blocks, which must all have the same number of latent variables.
        latents: The values of those variables, as blocks x particles x variables.
    """

    def __init__(self, equations: Equations, cells: Mapping[str, Tensor], blocks: Blocks, latents: Tensor) -> None:
        self._equations = equations
        self._cells = cells
        self._blocks = blocks
        self._latents = latents
        self._particles = latents.shape[1]
        self._positions = {node.name: position for position, node in enumerate(equations.nodes)}
        self._slots = find_latent_cells(equations, blocks).cumsum(axis=1) - 1
        # A cell's value and noise are kept in the slot of its latent variable.
        self._values = torch.zeros_like(latents)
        self._noises = torch.zeros_like(latents)

    def compute_log_probs(self) -> tuple[Tensor, Tensor]:
        """Return each particle's log-prior and log-likelihood, from Pyro's trace of the model."""
        with _pyro_lock, poutine.block(), pyro.validation_enabled(False):
            conditioned = poutine.condition(self._run_model, {_LATENTS_SITE: self._latents})
            trace = poutine.trace(conditioned).get_trace()
            trace.compute_log_prob()
        log_probs = {name: site["log_prob"] for name, site in trace.nodes.items() if site["type"] == "sample"}
        log_prior = log_probs.pop(_LATENTS_SITE)
        log_likelihood = sum(log_probs.values(), torch.zeros_like(log_prior))
        # A particle so far out that a mechanism overflows is impossible.
        return log_prior, torch.where(log_likelihood.isfinite(), log_likelihood, -torch.inf)

    def fill_gaps(self, filled: Mapping[str, Tensor]) -> None:
        """Write the particles' values of the missing cells into tensors of particles x rows."""
        self.compute_log_probs()
        for name, position in self._positions.items():
            chosen = np.flatnonzero(self._blocks.is_missing[:, position])
            if len(chosen):
                filled[name][:, self._blocks.rows[chosen]] = self._values[chosen, :, self._slots[chosen, position]].T

    def _run_model(self) -> None:
        prior = distributions.Normal(torch.zeros_like(self._latents), 1.0).to_event(1)
        self._latents = pyro.sample(_LATENTS_SITE, prior)
        for chain in self._equations.chains:
            for member, node in enumerate(chain):
                position = self._positions[node.name]
                steps = ((self._blocks.is_missing, self._generate), (self._blocks.is_evidence, self._observe))
                for mask, step in steps:
                    chosen = np.flatnonzero(mask[:, position])
                    if len(chosen):
                        log_factor = torch.zeros(self._latents.shape[:2], dtype=torch.float64)
                        log_factor[chosen] = step(chain, member, chosen).reshape(len(chosen), -1)
                        pyro.factor(f"{node.name}.{step.__name__}", log_factor)

    def _generate(self, chain: Sequence[Node], member: int, chosen: np.ndarray) -> Tensor:
        """Turn a missing node's latent variable into its value. Return the log of the weight that this needs."""
        node = chain[member]
        mechanism = self._equations.mechanisms[node.name]
        parents = [self._get_values(name, chosen) for name in node.parents]
        noise = self._read(self._latents, node.name, chosen)
        log_weights = torch.zeros_like(noise)
        if isinstance(mechanism, CategoricalMechanism):
            values, log_weights = _choose_levels(mechanism, noise, parents)
        else:
            if member:
                noise = self._equations.couplings[node.name].predict(noise, self._get_inputs(chain, member, chosen))
            values = mechanism.predict(noise, parents)
        self._write(self._values, node.name, chosen, values)
        self._write(self._noises, node.name, chosen, noise)
        return log_weights

    def _observe(self, chain: Sequence[Node], member: int, chosen: np.ndarray) -> Tensor:
        """Return the log-likelihood of an observed node."""
        node = chain[member]
        mechanism = self._equations.mechanisms[node.name]
        parents = [self._get_values(name, chosen) for name in node.parents]
        values = self._get_values(node.name, chosen)
        log_probs = mechanism.log_prob(values, parents)
        if len(chain) == 1 or not isinstance(mechanism, Flow):
            return log_probs
        low, high = mechanism.compute_noise_bounds(values, parents)
        noise = _place_in_intervals(low, high, self._read(self._latents, node.name, chosen))
        self._write(self._noises, node.name, chosen, noise)
        if not member:
            return log_probs
        coupled = self._equations.couplings[node.name].log_prob(noise, self._get_inputs(chain, member, chosen))
        return log_probs + coupled - compute_log_density(noise)

    def _get_inputs(self, chain: Sequence[Node], member: int, chosen: np.ndarray) -> list[Tensor]:
        """Return the inputs of a member's coupling."""
        earlier_noises = [self._read(self._noises, node.name, chosen) for node in chain[:member]]
        return [*earlier_noises, *(self._get_values(name, chosen) for name in list_shared_parents(chain))]

    def _get_values(self, name: str, chosen: np.ndarray) -> Tensor:
        """Return a node's value in every particle of the chosen blocks, whether it is observed or generated."""
        observed = self._cells[name][self._blocks.rows[chosen]].repeat_interleave(self._particles, dim=0)
        if not self._blocks.is_missing[chosen, self._positions[name]].any():
            return observed
        return torch.where(observed.isnan(), self._read(self._values, name, chosen), observed)

    def _read(self, store: Tensor, name: str, chosen: np.ndarray) -> Tensor:
        return store[chosen, :, self._slots[chosen, self._positions[name]]].flatten()

    def _write(self, store: Tensor, name: str, chosen: np.ndarray, values: Tensor) -> None:
        store[chosen, :, self._slots[chosen, self._positions[name]]] = values.reshape(len(chosen), -1)


def _place_in_intervals(low: Tensor, high: Tensor, latents: Tensor) -> Tensor:
    """Turn standard normal latent variables into standard normal noise that is truncated to each interval."""
    quantiles = compute_cdf(latents)
    below = compute_cdf(low).lerp(compute_cdf(high), quantiles)
    above = compute_cdf(-low).lerp(compute_cdf(-high), quantiles)
    return find_noise(below, above).clamp(low, high)


def _choose_levels(mechanism: CategoricalMechanism, latents: Tensor, parents: Parents) -> tuple[Tensor, Tensor]:
    """Return the level that each latent variable stands for, and the log of its weight.

    Half of the probability is spread evenly, and the weight undoes that. Otherwise no particle might try a rare level
    that the row's other cells call for.
    """
    log_probs = mechanism.compute_class_log_probs(parents, len(latents))
    shares = (log_probs.exp() + 1 / log_probs.shape[1]) / 2
    levels = (shares.cumsum(1)[:, :-1] < compute_cdf(latents)[:, None]).sum(1, keepdim=True)
    log_weights = log_probs.gather(1, levels) - shares.gather(1, levels).log()
    return levels[:, 0].double(), log_weights[:, 0]

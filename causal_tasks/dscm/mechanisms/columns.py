"""This module evaluates categories and inflated numbers, and builds the mechanism of any table column, in float64."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from causal_tasks.dscm.family import FittedMechanism
from causal_tasks.dscm.mechanisms.base import Mechanism, Parents
from causal_tasks.dscm.mechanisms.flows import CensoredFlow, ContinuousFlow, Flow, OrdinalFlow, RoundedFlow
from causal_tasks.dscm.mechanisms.normal import compute_cdf, find_noise
from causal_tasks.dscm.structure.variables import Variable

# Among an inflated mechanism's arrays, the names of those that choose an atom begin with this.
ATOMS_PREFIX = "atoms."


class CategoricalMechanism(Mechanism):
    """This is a Gumbel-max mechanism: it picks the class whose log-probability plus Gumbel noise is largest."""

    def compute_class_log_probs(self, parents: Parents, rows: int) -> Tensor:
        """Return the log-probabilities of the classes, as a matrix of rows x classes."""
        inputs = self._inputs(parents, rows)
        logits = self._run_network(self._inputs.clamp(inputs))
        logits = logits + self._inputs.continue_straight(self._run_network, inputs)
        return logits[: len(self.variable.levels)].T.log_softmax(1)

    def log_prob(self, values: Tensor, parents: Parents) -> Tensor:
        """Return the log-probability of each row's class."""
        log_probs = self.compute_class_log_probs(parents, len(values))
        return log_probs.gather(1, values.long()[:, None])[:, 0]

    def abduct(self, values: Tensor, parents: Parents, rng: np.random.Generator) -> Tensor:
        """Draw Gumbel noise under which each row's class wins.

        The maximum is a standard Gumbel whichever class won, and the other classes are truncated below it.
        """
        log_probs = self.compute_class_log_probs(parents, len(values))
        gumbels = self.draw_noise(len(values), rng)
        has_won = one_hot(values.long(), len(self.variable.levels)).bool()
        maximum = gumbels[has_won][:, None]
        truncated = -torch.logaddexp(-maximum, -(gumbels + log_probs))
        return torch.where(has_won, maximum, truncated) - log_probs

    def draw_noise(self, rows: int, rng: np.random.Generator) -> Tensor:
        """Draw a standard Gumbel variable for each row and class."""
        return torch.tensor(rng.gumbel(size=(rows, len(self.variable.levels))))

    def predict(self, noise: Tensor, parents: Parents) -> Tensor:
        """Return the position of the class that wins in each row."""
        return (self.compute_class_log_probs(parents, len(noise)) + noise).argmax(1).double()


class InflatedFlow(Flow):
    """An `InflatedFlow` is a hurdle model: a classifier gives each atom a probability, and a flow gives the rest.

    The noise is the normal score of a value under the mixture, so each row keeps its rank under an intervention. The
    probabilities below and above a value are both computed, because the smaller of them keeps its digits.
    """

    def __init__(self, fitted: FittedMechanism) -> None:
        super().__init__(fitted)
        chooser, rest = split_variable(fitted.child)
        self._atoms = torch.tensor(fitted.child.support.atoms, dtype=torch.float64)
        chooser_arrays = _select_arrays(fitted.arrays, ATOMS_PREFIX)
        self._chooser = CategoricalMechanism(replace(fitted, child=chooser, arrays=chooser_arrays))
        self._rest = build_flow(replace(fitted, child=rest))

    def log_prob(self, values: Tensor, parents: Parents) -> Tensor:
        """Return an atom's log-probability, and for another value its log-likelihood under the rest."""
        log_probs = self._chooser.compute_class_log_probs(parents, len(values))
        is_atom = values[:, None] == self._atoms
        of_atom = torch.where(is_atom, log_probs[:, 1:], 0).sum(1)
        return torch.where(is_atom.any(1), of_atom, log_probs[:, 0] + self._rest.log_prob(values, parents))

    def compute_noise_bounds(self, values: Tensor, parents: Parents) -> tuple[Tensor, Tensor]:
        """Return the ends of the interval of noise that gives each value."""
        return self._find_bounds(values, parents, self._chooser.compute_class_log_probs(parents, len(values)).exp())

    def predict(self, noise: Tensor, parents: Parents) -> Tensor:
        """Return the atom whose interval holds the noise, or else the value of that rank among the rest."""
        shares = self._chooser.compute_class_log_probs(parents, len(noise)).exp()
        bounds = [self._find_bounds(atom.expand(len(noise)), parents, shares) for atom in self._atoms]
        lows, highs = (torch.stack(ends, 1) for ends in zip(*bounds, strict=True))
        below = compute_cdf(noise) - (shares[:, 1:] * (highs < noise[:, None])).sum(1)
        above = compute_cdf(-noise) - (shares[:, 1:] * (lows > noise[:, None])).sum(1)
        values = self._rest.predict(find_noise(below / shares[:, 0], above / shares[:, 0]), parents)
        for position, atom in enumerate(self._atoms):
            values = torch.where((lows[:, position] <= noise) & (noise <= highs[:, position]), atom, values)
        return values

    def _find_bounds(self, values: Tensor, parents: Parents, shares: Tensor) -> tuple[Tensor, Tensor]:
        """Return the ends of each value's interval, given the probabilities of the rest and of each atom."""
        rest_low, rest_high = self._rest.compute_noise_bounds(values, parents)
        is_atom = values[:, None] == self._atoms
        # The rest has no probability at an atom. Where the rest is discrete, the atom lies below all of it.
        rest_high = torch.where(is_atom.any(1), rest_low, rest_high)
        own = (shares[:, 1:] * is_atom).sum(1)
        below = (shares[:, 1:] * (self._atoms < values[:, None])).sum(1)
        above = (shares[:, 1:] * (self._atoms > values[:, None])).sum(1)
        rest = shares[:, 0]
        low = find_noise(below + rest * compute_cdf(rest_low), above + own + rest * compute_cdf(-rest_low))
        high = find_noise(below + own + rest * compute_cdf(rest_high), above + rest * compute_cdf(-rest_high))
        return low, high


def split_variable(variable: Variable) -> tuple[Variable, Variable]:
    """Return the two parts of a variable with atoms: the choice between the rest and each atom, and the rest."""
    levels = ("the rest", *map(repr, variable.support.atoms))
    return Variable(variable.name, levels), replace(variable, support=variable.support.remove_atoms())


def build_flow(fitted: FittedMechanism) -> Flow:
    """Build the mechanism of a number, or of an ordinal category."""
    support = fitted.child.support
    if support.atoms and _select_arrays(fitted.arrays, ATOMS_PREFIX):
        return InflatedFlow(fitted)
    if fitted.child.value_support.values:
        return OrdinalFlow(fitted)
    if support.step:
        return RoundedFlow(fitted)
    return CensoredFlow(fitted) if support.atoms else ContinuousFlow(fitted)


def build_column_mechanism(fitted: FittedMechanism) -> CategoricalMechanism | Flow:
    """Build the mechanism that suits the type of a table column."""
    if fitted.child.levels and not fitted.child.ordered:
        return CategoricalMechanism(fitted)
    return build_flow(fitted)


def _select_arrays(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}

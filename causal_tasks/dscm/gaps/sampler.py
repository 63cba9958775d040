"""This module samples many small posteriors at once, by sequential Monte Carlo with tempering.

The particles start from the standard normal prior, and the likelihood is raised to a power that grows from 0 to 1 (Del
Moral, Doucet and Jasra, 2006). Each problem takes steps as long as its weights allow. Weak evidence therefore costs one
evaluation, and evidence that pins a variable down, where plain weighting would leave one useful particle, gets as many
as it needs.

Pyro's own samplers do not serve here. They accept or reject all rows together, and draw from torch's global generator.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

# Such a function takes some problems' numbers and their particles, and returns the log-prior and log-likelihood.
LogProbs = Callable[[np.ndarray, Tensor], tuple[Tensor, Tensor]]

# A step of tempering leaves the weights worth at least this share of the particles.
_MIN_EFFECTIVE_SHARE = 0.4
_MAX_STEPS = 60
# A step is sought between 1e-16 and all of what is left, by bisection on its logarithm.
_MIN_LOG_STEP = math.log(1e-16)
_BISECTIONS = 10
# After each resampling the particles are moved until this share of them has moved, or the rounds run out.
_MOVED_SHARE = 0.8
_MAX_ROUNDS = 6
# The fitted normal distribution is widened, since a proposal that is too narrow is the worse fault.
_WIDENING = 1.1
_MIN_VARIANCE = 1e-24
_RELATIVE_RIDGE = 1e-12


class Posterior(NamedTuple):
    """A `Posterior` holds the weighted particles of each problem, and the log of its marginal likelihood."""

    latents: Tensor
    log_weights: Tensor
    log_evidence: Tensor

    def draw(self, count: int, rng: np.random.Generator) -> Tensor:
        """Draw that many particles of each problem. The first draws do not depend on `count`."""
        quantiles = torch.tensor(rng.random((count, len(self.latents)))).T
        return _gather(self.latents, _invert_weights(self.log_weights, quantiles))


def sample_posteriors(compute_log_probs: LogProbs, shape: tuple[int, int, int], rng: np.random.Generator) -> Posterior:
    """Sample the posteriors of problems whose priors are standard normal.

    Args:
        compute_log_probs: The model.
        shape: The numbers of problems, of particles for each, and of latent variables in each.
        rng: The source of all randomness.
    """
    problems, particles, _ = shape
    population = _Population(compute_log_probs, _draw_latin_hypercubes(shape, rng), rng)
    log_weights = torch.zeros(problems, particles, dtype=torch.float64)
    log_evidence = torch.zeros(problems, dtype=torch.float64)
    # An observed value that is impossible, whatever is missing, leaves the prior as it is.
    is_possible = population.log_likelihoods.isfinite().any(1)
    log_evidence[~is_possible] = -torch.inf
    active = np.flatnonzero(is_possible.numpy())
    for step_number in range(1, _MAX_STEPS + 1):
        log_likelihoods = population.log_likelihoods[active]
        remaining = 1 - population.powers[active]
        steps = remaining if step_number == _MAX_STEPS else _choose_steps(log_likelihoods, remaining)
        log_weights[active] = steps[:, None] * log_likelihoods
        log_evidence[active] += log_weights[active].logsumexp(1) - math.log(particles)
        population.powers[active] += steps
        active = active[(steps < remaining).numpy()]
        if not len(active):
            break
        population.resample(active, log_weights[active])
        population.move(active)
    return Posterior(population.latents, log_weights, log_evidence)


class _Population:
    """A `_Population` holds each problem's particles, and the power to which its likelihood has been raised so far."""

    def __init__(self, compute_log_probs: LogProbs, latents: Tensor, rng: np.random.Generator) -> None:
        self._compute_log_probs = compute_log_probs
        self._rng = rng
        self.latents = latents
        self.log_priors, self.log_likelihoods = compute_log_probs(np.arange(len(latents)), latents)
        self.powers = torch.zeros(len(latents), dtype=torch.float64)

    def resample(self, problems: np.ndarray, log_weights: Tensor) -> None:
        """Replace weighted particles by equal ones, with systematic resampling."""
        particles = log_weights.shape[1]
        quantiles = (np.arange(particles) + self._rng.random((len(problems), 1))) / particles
        chosen = _invert_weights(log_weights, torch.tensor(quantiles))
        self.latents[problems] = _gather(self.latents[problems], chosen)
        self.log_priors[problems] = self.log_priors[problems].gather(1, chosen)
        self.log_likelihoods[problems] = self.log_likelihoods[problems].gather(1, chosen)

    def move(self, problems: np.ndarray) -> None:
        """Spread the copies that resampling made, by Metropolis-Hastings moves of two kinds in turn."""
        has_moved = torch.zeros(self.latents.shape[:2], dtype=torch.bool)
        for _ in range(_MAX_ROUNDS):
            for propose in (_propose_from_normal, _propose_by_differences):
                has_moved[problems] |= self._try_moves(problems, *propose(self.latents[problems], self._rng))
                problems = problems[(has_moved[problems].double().mean(1) < _MOVED_SHARE).numpy()]
                if not len(problems):
                    return

    def _try_moves(self, problems: np.ndarray, proposals: Tensor, log_corrections: Tensor) -> Tensor:
        """Accept or reject each proposal, and return a mask of those that were accepted."""
        log_priors, log_likelihoods = self._compute_log_probs(problems, proposals)
        tempered_gains = self.powers[problems, None] * (log_likelihoods - self.log_likelihoods[problems])
        log_ratios = log_priors - self.log_priors[problems] + tempered_gains + log_corrections
        is_accepted = torch.tensor(self._rng.exponential(size=log_ratios.shape)) > -log_ratios
        self.latents[problems] = torch.where(is_accepted[..., None], proposals, self.latents[problems])
        self.log_priors[problems] = torch.where(is_accepted, log_priors, self.log_priors[problems])
        self.log_likelihoods[problems] = torch.where(is_accepted, log_likelihoods, self.log_likelihoods[problems])
        return is_accepted


def _propose_from_normal(latents: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Propose fresh draws from a normal distribution fitted to the particles, with the log of Hastings' correction."""
    means = latents.mean(1, keepdim=True)
    deviations = latents - means
    variances, axes = torch.linalg.eigh(deviations.mT @ deviations / latents.shape[1])
    floors = _MIN_VARIANCE + _RELATIVE_RIDGE * variances[:, -1:]
    spreads = _WIDENING * variances.maximum(floors).sqrt()[:, None]
    old_scores = deviations @ axes / spreads
    new_scores = torch.tensor(rng.normal(size=latents.shape))
    return means + (new_scores * spreads) @ axes.mT, (new_scores**2 - old_scores**2).sum(2) / 2


def _propose_by_differences(latents: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Propose to add a multiple of the difference of two particles (ter Braak, 2006), which is a symmetric move.

    These moves also work where the posterior has several modes or is curved. The multiples run from 1, which jumps
    between modes, down to a thirtieth.
    """
    problems, particles, _ = latents.shape
    first = rng.integers(particles, size=(problems, particles))
    second = (first + rng.integers(1, particles, size=first.shape)) % particles
    differences = _gather(latents, torch.tensor(first)) - _gather(latents, torch.tensor(second))
    multiples = np.minimum(1, 10 ** rng.uniform(-1.5, 0.3, size=(problems, particles, 1)))
    return latents + torch.tensor(multiples) * differences, torch.zeros(())


def _choose_steps(log_likelihoods: Tensor, remaining: Tensor) -> Tensor:
    """Return the longest step in each problem's power, up to `remaining`, that leaves enough effective particles."""
    centred = log_likelihoods - log_likelihoods.amax(1, keepdim=True)

    def is_short_enough(log_shares: Tensor) -> Tensor:
        weights = ((remaining * log_shares.exp())[:, None] * centred).exp()
        return weights.mean(1) ** 2 >= _MIN_EFFECTIVE_SHARE * (weights**2).mean(1)

    high = torch.zeros_like(remaining)
    low = torch.where(is_short_enough(high), high, _MIN_LOG_STEP)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_allowed = is_short_enough(middle)
        low = torch.where(is_allowed, middle, low)
        high = torch.where(is_allowed, high, middle)
    return remaining * low.exp()


def _draw_latin_hypercubes(shape: tuple[int, int, int], rng: np.random.Generator) -> Tensor:
    """Draw standard normal particles that cover each variable's quantiles evenly."""
    particles = shape[1]
    strata = rng.permuted(np.broadcast_to(np.arange(particles)[:, None], shape), axis=1)
    return torch.special.ndtri(torch.tensor((strata + rng.random(shape)) / particles)).contiguous()


def _invert_weights(log_weights: Tensor, quantiles: Tensor) -> Tensor:
    """Return the number of the particle at each quantile of the weights."""
    cumulative = log_weights.softmax(1).cumsum(1)
    return torch.searchsorted(cumulative, (quantiles * cumulative[:, -1:]).contiguous())


def _gather(latents: Tensor, chosen: Tensor) -> Tensor:
    return latents.take_along_dim(chosen[..., None], dim=1)

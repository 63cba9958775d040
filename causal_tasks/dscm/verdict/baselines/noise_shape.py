"""This module fits the shape of a baseline's noise, as a mixture of normal distributions."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import logsumexp
from sklearn.mixture import GaussianMixture

from causal_tasks.dscm.mechanisms.normal import compute_log_density, compute_log_mass

_COMPONENT_COUNTS = (1, 2, 3, 5)
# More residuals than this would add time, and under a thousandth of a nat.
_MAX_RESIDUALS = 10_000
# No component's variance is below this, in units of the residuals' squared mean size.
_MIN_VARIANCE = 1e-4
_TOLERANCE = 3e-4
# One more component is this many times wider than the residuals, so that one far outlier cannot ruin a baseline.
_OUTLIER_SPREAD = 10


@dataclass(frozen=True)
class NoiseShape:
    """A `NoiseShape` is a mixture of normal distributions. Each of its arrays has a number for each component."""

    weights: np.ndarray
    means: np.ndarray
    spreads: np.ndarray

    @classmethod
    def fit(cls, residuals: np.ndarray) -> "NoiseShape":
        """Fit a mixture to residuals whose size is about 1. Components are added for as long as the BIC improves."""
        step = -(-len(residuals) // _MAX_RESIDUALS)
        sample = np.sort(residuals)[step // 2 :: step, None]
        best = _fit_mixture(sample, _COMPONENT_COUNTS[0])
        for count in _COMPONENT_COUNTS[1:]:
            larger = _fit_mixture(sample, count)
            if larger.bic(sample) >= best.bic(sample):
                break
            best = larger
        outlier_weight = 1 / (len(residuals) + 1)
        return cls(
            weights=np.append(best.weights_ * (1 - outlier_weight), outlier_weight),
            means=np.append(best.means_, 0),
            spreads=np.append(np.sqrt(best.covariances_), _OUTLIER_SPREAD * max(residuals.std(), 1)),
        )

    def compute_log_density(self, residuals: np.ndarray) -> np.ndarray:
        """Return the log-density of each residual."""
        log_densities = compute_log_density(self._standardise(residuals)).numpy() - np.log(self.spreads)
        return np.asarray(logsumexp(log_densities, axis=1, b=self.weights))

    def compute_log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return the log-probability of each interval, whose ends may be infinite."""
        log_masses = compute_log_mass(self._standardise(low), self._standardise(high)).numpy()
        return np.asarray(logsumexp(log_masses, axis=1, b=self.weights))

    def _standardise(self, residuals: np.ndarray) -> torch.Tensor:
        return torch.tensor((residuals[:, None] - self.means) / self.spreads)


def _fit_mixture(sorted_sample: np.ndarray, count: int) -> GaussianMixture:
    """Fit a mixture that starts from equal slices of the sample, so that it depends on no random draw."""
    slices = np.array_split(sorted_sample, count)
    mixture = GaussianMixture(
        count,
        covariance_type="spherical",
        tol=_TOLERANCE,
        reg_covar=_MIN_VARIANCE,
        init_params="random_from_data",
        weights_init=np.full(count, 1 / count),
        means_init=[part.mean(axis=0) for part in slices],
        precisions_init=[1 / (part.var() + _MIN_VARIANCE) for part in slices],
        random_state=0,
    )
    return mixture.fit(sorted_sample)

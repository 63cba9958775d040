"""This module maps values between bounds onto the whole line, where a flow can model them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

# A value is kept this far from a bound, or the next float if that is further, so that it never lands on the bound.
_MIN_GAP = 1e-300


class Link(NamedTuple):
    """A `Link` is an increasing map from the interval between `lower` and `upper` onto all numbers.

    Within about `softness` of a bound it is a logarithm, and further away it is the identity. So a small softness
    leaves the data as they are, and an infinite one gives the logarithm, or between two bounds the logit. Further than
    `knee` from its one bound, a logarithm goes on as a straight line, so that a value cannot explode.
    """

    lower: float = -math.inf
    upper: float = math.inf
    softness: float = 1.0
    knee: float = math.inf

    def apply(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mapped values, and the log of the map's derivative at each."""
        is_pure = math.isinf(self.softness) and not (math.isinf(self.lower) and math.isinf(self.upper))
        mapped = torch.zeros_like(values) if is_pure else values
        slopes = torch.zeros_like(values) if is_pure else torch.ones_like(values)
        for sign, bound in ((1, self.lower), (-1, self.upper)):
            if math.isinf(bound):
                continue
            gaps = sign * (values - bound)
            if is_pure:
                bent = gaps.clamp(max=self.knee)
                mapped = mapped + sign * (bent.log() + (gaps - bent) / self.knee)
                slopes = slopes + bent.reciprocal()
            else:
                remainders = -(-gaps / self.softness).expm1()
                mapped = mapped + sign * self.softness * remainders.log()
                slopes = slopes + (1 - remainders) / remainders
        return mapped, slopes.log()

    def invert(self, mapped: Tensor) -> Tensor:
        """Return the values that are mapped to these. They lie strictly between the bounds."""
        if math.isinf(self.lower) and math.isinf(self.upper):
            return mapped
        values = self._invert_pure(mapped) if math.isinf(self.softness) else self._invert_soft(mapped)
        lowest = max(math.nextafter(self.lower, math.inf), self.lower + _MIN_GAP)
        highest = min(math.nextafter(self.upper, -math.inf), self.upper - _MIN_GAP)
        return torch.where(values.isinf(), values, values.clamp(lowest, highest))

    def _invert_pure(self, mapped: Tensor) -> Tensor:
        def exponentiate(logs: Tensor) -> Tensor:
            bent = logs.clamp(max=math.log(self.knee))
            return bent.exp() * (1 + (logs - bent))

        if math.isinf(self.upper):
            return self.lower + exponentiate(mapped)
        if math.isinf(self.lower):
            return self.upper - exponentiate(-mapped)
        return self.lower + (self.upper - self.lower) * mapped.sigmoid()

    def _invert_soft(self, mapped: Tensor) -> Tensor:
        def soften(gaps: Tensor) -> Tensor:
            return self.softness * torch.logaddexp(gaps / self.softness, torch.zeros_like(gaps))

        if math.isinf(self.lower):
            return self.upper - soften(self.upper - mapped)
        return self.lower + soften(mapped - self.lower) - soften(mapped - self.upper)

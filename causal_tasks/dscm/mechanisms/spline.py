"""Monotone rational-quadratic splines (Durkan et al., 2019), a different one for each row of a stack.

A spline maps [-BOUND, BOUND] onto itself and is the identity outside. With all parameters 0 it is the identity.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

BINS = 8
BOUND = 4.0
# Widths, heights, and the log-slopes at the inner knots. The last is spare, so that the three have one shape.
PARAMETERS = (3, BINS)
LEAST_BIN = 1e-3
_SHARED = (1 - BINS * LEAST_BIN) * 2 * BOUND


class _Bins:
    """The bin that each value lies in, found along x (`axis` 0) or y (1)."""

    def __init__(self, parameters: Tensor, values: Tensor, axis: int) -> None:
        self._shares = parameters[:, :2].softmax(-1)
        sizes = self._shares * _SHARED + LEAST_BIN * 2 * BOUND
        ends = sizes.cumsum(-1) - BOUND
        self._slopes = pad(parameters[:, 2:, :-1], (1, 1)).exp()
        table = torch.cat([ends - sizes, sizes, self._slopes[..., :-1], self._slopes[..., 1:]], 1)
        numbers = torch.searchsorted(ends[:, axis, :-1].detach().contiguous(), values.detach().contiguous(), right=True)
        self._is_within = values.new_zeros(len(values), BINS, values.shape[1]).scatter_(1, numbers[:, None], 1)
        # A product and not a gather, whose gradient a GPU sums in no fixed order.
        self.left, self.lower, self.width, self.height, self.first, self.second = table.bmm(self._is_within).unbind(1)

    def gradient(self, *by_row: Tensor) -> Tensor:
        """By the parameters, from those by `left`, `lower`, `width`, `height`, `first` and `second`."""
        starts, sizes, slopes = torch.stack(by_row, 1).bmm(self._is_within.mT).split(2, 1)
        # A size moves all later starts. Their total is left out, since a softmax ignores what is added to all.
        shares = (sizes - starts.cumsum(-1)) * self._shares
        knots = (slopes[:, :1, 1:] + slopes[:, 1:, :-1]) * self._slopes[..., 1:-1]
        return torch.cat([(shares - self._shares * shares.sum(-1, keepdim=True)) * _SHARED, pad(knots, (0, 1))], 1)


class Forward:
    """The `images` of `values` (stack x rows), and the `log_slopes` there."""

    def __init__(self, parameters: Tensor, values: Tensor) -> None:
        inside = values.clamp(-BOUND, BOUND)
        self._bins = bins = _Bins(parameters, inside, 0)
        self._excess = values - inside
        self._share = share = (inside - bins.left) / bins.width
        self._slope = slope = bins.height / bins.width
        self._rise, self._squared = slope - bins.first, share * share
        self._bend, self._mixed = bins.second - slope - self._rise, share - self._squared
        self._below = slope.addcmul(self._bend, self._mixed)
        self._risen = (slope * self._squared).addcmul(bins.first, self._mixed) / self._below
        self._steepness = bins.first.addcmul(self._rise, share, value=2).addcmul(self._bend, self._squared)
        self.images = bins.lower.addcmul(bins.height, self._risen) + self._excess
        self.log_slopes = ((slope / self._below).square() * self._steepness).log()

    def loss_gradients(self) -> tuple[Tensor, Tensor]:
        """Of the sum of images² / 2 - log_slopes, by the parameters and by the values."""
        bins, share, slope, mixed, images = self._bins, self._share, self._slope, self._mixed, self.images
        by_above = images * bins.height / self._below
        by_below = (2 / self._below).addcmul_(by_above, self._risen, value=-1)
        flatness, rest = self._steepness.reciprocal(), 1 - share
        by_share = (by_above * bins.first).addcmul_(by_below, self._bend).mul_(rest - share)
        by_share.addcmul_(by_above * slope, share, value=2).addcmul_(
            flatness, self._rise.addcmul(self._bend, share), value=-2
        )
        by_slope = by_below.addcmul(by_above, self._squared).addcmul_(by_below + flatness, mixed, value=-2)
        by_slope, by_inside = by_slope.sub_(slope.reciprocal(), alpha=2).div_(bins.width), by_share.div_(bins.width)
        by_parameters = bins.gradient(
            -by_inside,
            images,
            (by_slope * slope).addcmul_(by_inside, share).neg_(),
            by_slope.addcmul(images, self._risen),
            ((by_above + by_below) * mixed).addcmul_(flatness * rest, rest, value=-1),
            (by_below * mixed).addcmul_(flatness, self._squared, value=-1),
        )
        return by_parameters, torch.where(self._excess == 0, by_inside, images)

    def image_gradients(self, by_images: Tensor) -> tuple[Tensor, Tensor]:
        """Of a loss that depends on the images alone, by the parameters and by the values."""
        bins, share, slope, mixed = self._bins, self._share, self._slope, self._mixed
        by_above = by_images * bins.height / self._below
        by_below = -by_above * self._risen
        by_share = (by_above * bins.first + by_below * self._bend) * (1 - 2 * share) + 2 * by_above * slope * share
        by_slope, by_inside = (
            (by_below * (1 - 2 * mixed) + by_above * self._squared) / bins.width,
            by_share / bins.width,
        )
        by_width, by_height = -(by_slope * slope + by_inside * share), by_slope + by_images * self._risen
        by_knots = (by_above + by_below) * mixed, by_below * mixed
        by_parameters = bins.gradient(-by_inside, by_images, by_width, by_height, *by_knots)
        return by_parameters, torch.where(self._excess == 0, by_inside, by_images)


def inverse(parameters: Tensor, images: Tensor) -> Tensor:
    inside = images.clamp(-BOUND, BOUND)
    bins = _Bins(parameters, inside, 1)
    slope, risen = bins.height / bins.width, inside - bins.lower
    bent = risen * (bins.first + bins.second - 2 * slope)
    a, b, c = bins.height * (slope - bins.first) + bent, bins.height * bins.first - bent, slope * risen
    return bins.left + bins.width * 2 * c / (b + (b * b + 4 * a * c).clamp(min=0).sqrt()) + (images - inside)

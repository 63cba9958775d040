"""This module computes monotone rational-quadratic splines (Durkan et al., 2019), for each network of a stack.

The parameters are stack x 3 x BINS, or have the rows as a fourth axis if each row has a spline of its own. A spline
maps [-BOUND, BOUND] onto itself and is the identity outside. With all parameters 0 it is the identity.

Take a bin of width w and height h, with mean slope s = h / w and slopes d0 and d1 at its left and right knots. At the
fraction t of its width, the spline is

    y = bottom + h * numerator / denominator
    numerator = s t² + d0 t (1 - t)
    denominator = s + (d0 + d1 - 2 s) t (1 - t)
    dy/dx = (s / denominator)² * (d0 + 2 (s - d0) t + (d0 + d1 - 2 s) t²)

The code calls d0 + d1 - 2 s the `bend`, t (1 - t) the `bump`, and the last factor of dy/dx the `steepness`. `grad_x` is
the gradient of a loss with respect to `x`. For speed, `a.addcmul(b, c, value=k)` computes a + k b c in one call.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

BINS = 8
BOUND = 4.0
# The rows are the widths, the heights, and the log-slopes at the inner knots. The last log-slope is spare, so that
# the three rows have one length.
PARAMETER_SHAPE = (3, BINS)
# Each bin has at least this share of the range, and a softmax divides the rest.
_MIN_BIN_SHARE = 1e-3
_FREE_LENGTH = (1 - BINS * _MIN_BIN_SHARE) * 2 * BOUND
_X_AXIS = 0
_Y_AXIS = 1
_BIN_AXIS = 2


class _Bins:
    """`_Bins` holds the corner, the size and the knots' slopes of the bin that each value lies in along `axis`."""

    def __init__(self, parameters: Tensor, values: Tensor, axis: int) -> None:
        self._is_shared = parameters.ndim == 3
        if self._is_shared:
            parameters = parameters[..., None]
        self._shares = parameters[:, :2].softmax(_BIN_AXIS)
        sizes = self._shares * _FREE_LENGTH + _MIN_BIN_SHARE * 2 * BOUND
        ends = sizes.cumsum(_BIN_AXIS) - BOUND
        self._knot_slopes = pad(parameters[:, 2:, :-1], (0, 0, 1, 1)).exp()
        table = torch.cat([ends - sizes, sizes, self._knot_slopes[:, :, :-1], self._knot_slopes[:, :, 1:]], 1)
        inner_knots = ends[:, axis, :-1].detach()
        if self._is_shared:
            bin_numbers = torch.searchsorted(inner_knots[..., 0].contiguous(), values.detach().contiguous(), right=True)
        else:
            bin_numbers = (inner_knots <= values[:, None]).sum(1)
        self._one_hot = values.new_zeros(len(values), BINS, values.shape[1]).scatter_(1, bin_numbers[:, None], 1)
        # A product is used and not a gather, whose gradient a GPU sums in no fixed order.
        if self._is_shared:
            selected = table[..., 0].bmm(self._one_hot)
        else:
            selected = (table * self._one_hot[:, None]).sum(_BIN_AXIS)
        self.left, self.bottom, self.width, self.height, self.left_slope, self.right_slope = selected.unbind(1)

    def backpropagate(
        self, *, left: Tensor, bottom: Tensor, width: Tensor, height: Tensor, left_slope: Tensor, right_slope: Tensor
    ) -> Tensor:
        """Return the gradient with respect to the parameters, from those with respect to the named attributes."""
        grad_selected = torch.stack([left, bottom, width, height, left_slope, right_slope], 1)
        if self._is_shared:
            grad_table = grad_selected.bmm(self._one_hot.mT)[..., None]
        else:
            grad_table = grad_selected[:, :, None] * self._one_hot[:, None]
        grad_starts, grad_sizes, grad_slopes = grad_table.split(2, 1)
        # A size moves all later starts. Their total is left out, since a softmax ignores what is added to all.
        weighted = (grad_sizes - grad_starts.cumsum(_BIN_AXIS)) * self._shares
        grad_logits = (weighted - self._shares * weighted.sum(_BIN_AXIS, keepdim=True)) * _FREE_LENGTH
        grad_log_slopes = (grad_slopes[:, :1, 1:] + grad_slopes[:, 1:, :-1]) * self._knot_slopes[:, :, 1:-1]
        gradient = torch.cat([grad_logits, pad(grad_log_slopes, (0, 0, 0, 1))], 1)
        return gradient[..., 0] if self._is_shared else gradient


class ForwardPass:
    """A `ForwardPass` holds the splines' `outputs` at `values` (stack x rows), and the `log_slopes` there."""

    def __init__(self, parameters: Tensor, values: Tensor) -> None:
        inside = values.clamp(-BOUND, BOUND)
        bins = _Bins(parameters, inside, _X_AXIS)
        self._bins = bins
        self._excess = values - inside
        self._fraction = (inside - bins.left) / bins.width
        self._fraction_squared = self._fraction * self._fraction
        self._bump = self._fraction - self._fraction_squared
        self._mean_slope = bins.height / bins.width
        self._slope_gap = self._mean_slope - bins.left_slope
        self._bend = bins.right_slope - self._mean_slope - self._slope_gap
        numerator = (self._mean_slope * self._fraction_squared).addcmul(bins.left_slope, self._bump)
        self._denominator = self._mean_slope.addcmul(self._bend, self._bump)
        self._ratio = numerator / self._denominator
        linear_terms = bins.left_slope.addcmul(self._slope_gap, self._fraction, value=2)
        self._steepness = linear_terms.addcmul(self._bend, self._fraction_squared)
        self.outputs = bins.bottom.addcmul(bins.height, self._ratio) + self._excess
        self.log_slopes = ((self._mean_slope / self._denominator).square() * self._steepness).log()

    def backpropagate_likelihood(self) -> tuple[Tensor, Tensor]:
        """Return the gradients of sum(outputs² / 2 - log_slopes) with respect to the parameters and the values."""
        bins = self._bins
        fraction = self._fraction
        remainder = 1 - fraction
        inverse_steepness = self._steepness.reciprocal()
        grad_numerator = self.outputs * bins.height / self._denominator
        grad_denominator = (2 / self._denominator).addcmul_(grad_numerator, self._ratio, value=-1)

        grad_bump = (grad_numerator * bins.left_slope).addcmul_(grad_denominator, self._bend)
        grad_fraction = grad_bump.mul_(remainder - fraction)
        grad_fraction.addcmul_(grad_numerator * self._mean_slope, fraction, value=2)
        grad_fraction.addcmul_(inverse_steepness, self._slope_gap.addcmul(self._bend, fraction), value=-2)
        grad_inside = grad_fraction.div_(bins.width)

        grad_mean_slope = grad_denominator.addcmul(grad_numerator, self._fraction_squared)
        grad_mean_slope.addcmul_(grad_denominator + inverse_steepness, self._bump, value=-2)
        grad_mean_slope.sub_(self._mean_slope.reciprocal(), alpha=2)
        grad_height_via_slope = grad_mean_slope.div_(bins.width)

        grad_left_slope = (grad_numerator + grad_denominator) * self._bump
        grad_left_slope.addcmul_(inverse_steepness * remainder, remainder, value=-1)
        grad_right_slope = grad_denominator * self._bump
        grad_right_slope.addcmul_(inverse_steepness, self._fraction_squared, value=-1)
        grad_parameters = bins.backpropagate(
            left=-grad_inside,
            bottom=self.outputs,
            width=(grad_height_via_slope * self._mean_slope).addcmul_(grad_inside, fraction).neg_(),
            height=grad_height_via_slope.addcmul(self.outputs, self._ratio),
            left_slope=grad_left_slope,
            right_slope=grad_right_slope,
        )
        return grad_parameters, torch.where(self._excess == 0, grad_inside, self.outputs)

    def backpropagate(self, grad_outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradients with respect to the parameters and the values, for a loss of the outputs alone."""
        bins = self._bins
        fraction = self._fraction
        grad_numerator = grad_outputs * bins.height / self._denominator
        grad_denominator = -grad_numerator * self._ratio
        grad_bump = grad_numerator * bins.left_slope + grad_denominator * self._bend
        grad_fraction = grad_bump * (1 - 2 * fraction) + 2 * grad_numerator * self._mean_slope * fraction
        grad_inside = grad_fraction / bins.width
        grad_mean_slope = grad_denominator * (1 - 2 * self._bump) + grad_numerator * self._fraction_squared
        grad_height_via_slope = grad_mean_slope / bins.width
        grad_parameters = bins.backpropagate(
            left=-grad_inside,
            bottom=grad_outputs,
            width=-(grad_height_via_slope * self._mean_slope + grad_inside * fraction),
            height=grad_height_via_slope + grad_outputs * self._ratio,
            left_slope=(grad_numerator + grad_denominator) * self._bump,
            right_slope=grad_denominator * self._bump,
        )
        return grad_parameters, torch.where(self._excess == 0, grad_inside, grad_outputs)


def invert(parameters: Tensor, outputs: Tensor) -> Tensor:
    """Return the values at which the splines give these outputs, by solving a t² + b t = c for the fraction t."""
    inside = outputs.clamp(-BOUND, BOUND)
    bins = _Bins(parameters, inside, _Y_AXIS)
    mean_slope = bins.height / bins.width
    rise = inside - bins.bottom
    bend_term = rise * (bins.left_slope + bins.right_slope - 2 * mean_slope)
    a = bins.height * (mean_slope - bins.left_slope) + bend_term
    b = bins.height * bins.left_slope - bend_term
    c = mean_slope * rise
    discriminant = (b * b + 4 * a * c).clamp(min=0)
    return bins.left + bins.width * 2 * c / (b + discriminant.sqrt()) + (outputs - inside)


def make_smooth_changes(count: int) -> np.ndarray:
    """Return changes of the parameters, as 3 x BINS x count, that add ever faster waves to the spline's log-slope.

    The first wave skews the noise, and the second changes the weight of its tails.
    """
    knots = np.linspace(0, np.pi, BINS + 1)[:, None] * np.arange(1, count + 1)
    at_middles = np.cos((knots[:-1] + knots[1:]) / 2)
    return np.stack([-at_middles / 2, at_middles / 2, np.cos(knots[1:])])

"""This module holds the training settings. It checks them without pydantic, which a bare GPU host lacks."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from numbers import Integral, Real
from typing import Any

from causal_tasks.errors import InputError, quote_names, suggest_name

_FORMS = ("flow", "linear")
_INTEGER_RANGES = {
    "epochs": (1, 100_000),
    "batch_size": (1, 1_000_000),
    "patience": (0, 100_000),
    "image_epochs": (1, 100_000),
    "image_batch_size": (1, 100_000),
    "image_latents": (1, 1024),
}
_FLOAT_MAXIMA = {"learning_rate": math.inf, "image_learning_rate": math.inf, "held_out": 0.9}


@dataclass(frozen=True)
class Training:
    """`Training` holds the settings that mechanisms are trained with.

    Attributes:
        form: The form of a table column's mechanism, which is `flow` or `linear`.
        held_out: The share of the rows that is kept for measuring the likelihood.
        epochs: The largest number of epochs for a table column.
        patience: The number of epochs without a better validation loss after which training stops. With 0 it never
            stops early.
        learning_rate: AdamW's learning rate for a table column.
        batch_size: The rough number of rows in a step for a table column.
        image_epochs: The number of epochs for an image.
        image_learning_rate: AdamW's peak learning rate for an image.
        image_batch_size: The number of images in a step.
        image_latents: The number of an image's latent variables.
    """

    form: str = "flow"
    held_out: float = 0.2
    epochs: int = 300
    patience: int = 30
    learning_rate: float = 3e-3
    batch_size: int = 256
    image_epochs: int = 30
    image_learning_rate: float = 3e-3
    image_batch_size: int = 32
    image_latents: int = 8

    def __post_init__(self) -> None:
        if self.form not in _FORMS:
            raise InputError(f"'form' must be one of {quote_names(_FORMS)}, got {self.form!r}.")
        for name, (minimum, maximum) in _INTEGER_RANGES.items():
            object.__setattr__(self, name, _check_integer(name, getattr(self, name), minimum, maximum))
        for name, limit in _FLOAT_MAXIMA.items():
            object.__setattr__(self, name, _check_positive_number(name, getattr(self, name), limit))

    @classmethod
    def from_mapping(cls, settings: Mapping[str, Any]) -> "Training":
        """Build the settings from a user's mapping, and raise `InputError` for an unknown key or a bad value."""
        for key in settings:
            if key not in TRAINING_SETTING_NAMES:
                raise InputError(f"unknown training setting {key!r}. {suggest_name(str(key), TRAINING_SETTING_NAMES)}")
        return cls(**settings)

    def select_relevant(self, to_image: bool) -> dict[str, Any]:
        """Return the settings that shape an image's mechanism if `to_image`, and otherwise a table column's."""
        settings = asdict(self).items()
        return {name: value for name, value in settings if name.startswith("image_") == to_image or name == "held_out"}


TRAINING_SETTING_NAMES = tuple(field.name for field in fields(Training))


def _check_integer(name: str, value: Any, minimum: int, maximum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        raise InputError(f"{name!r} must be a whole number from {minimum} to {maximum:,}, got {value!r}.")
    return int(value)


def _check_positive_number(name: str, value: Any, maximum: float) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_number or not 0 < value <= maximum:
        rule = "above 0" if maximum == math.inf else f"above 0 and at most {maximum}"
        raise InputError(f"{name!r} must be a number {rule}, got {value!r}.")
    return float(value)

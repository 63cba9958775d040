"""This module turns the `search` of a tuning spec into Optuna's distributions."""

from collections.abc import Mapping
from typing import Any, get_args

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from causal_tasks.discovery.method import Method
from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import restore_written_text
from causal_tasks.parameters import Parameters, validate
from sweeps.spec.checks import locate_errors

Space = Mapping[str, BaseDistribution]
_ROUNDING_ERROR = 1e-9


class _Range(Parameters):
    low: float
    high: float
    log: bool = False
    step: float | None = None


def list_searchable_names(method: Method, entry: Mapping[str, Any]) -> list[str]:
    """Return the names of a method's parameters, and `prior` if it takes one."""
    names = method.parameters.list_names(entry)
    if method.prior != "none":
        names.append("prior")
    return names


def read_space(method: Method, entry: Mapping[str, Any], search: Mapping[str, Any]) -> dict[str, BaseDistribution]:
    """Return the distribution of each searched parameter that this method has.

    Raises:
        InputError: If a value of `search` is neither a valid range nor a list of choices.
    """
    searchable_names = list_searchable_names(method, entry)
    space = {}
    for name, value in search.items():
        if name not in searchable_names:
            continue
        bounds = validate(_Range, value, f"the range of {name!r}") if isinstance(value, Mapping) else None
        with locate_errors(search, name, about=f"{name!r}: "):
            if bounds:
                space[name] = _make_range_distribution(bounds, is_integer=_takes_integers(method, name))
            else:
                space[name] = _make_choice_distribution(name, value)
    return space


def list_extremes(distribution: Any) -> list[Any]:
    """Return all the choices of a categorical distribution, or the two ends of a range."""
    if isinstance(distribution, CategoricalDistribution):
        return list(distribution.choices)
    return [distribution.low, distribution.high]


def is_in_distribution(value: Any, distribution: Any) -> bool:
    """Return whether a distribution could give that value."""
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    if not isinstance(value, int | float) or not distribution.low <= value <= distribution.high:
        return False
    if not distribution.step:
        return True
    steps = (value - distribution.low) / distribution.step
    return bool(abs(steps - round(steps)) < _ROUNDING_ERROR)


def suggest_settings(trial: optuna.Trial, space: Space) -> dict[str, Any]:
    """Return a value for each searched parameter. Those that the trial has already, as after a restart, are kept."""
    for name, distribution in space.items():
        if isinstance(distribution, CategoricalDistribution):
            trial.suggest_categorical(name, distribution.choices)
        elif isinstance(distribution, IntDistribution):
            trial.suggest_int(name, distribution.low, distribution.high, step=distribution.step, log=distribution.log)
        elif isinstance(distribution, FloatDistribution):
            trial.suggest_float(name, distribution.low, distribution.high, step=distribution.step, log=distribution.log)
    return dict(trial.params)


def _takes_integers(method: Method, name: str) -> bool:
    field = method.parameters.model_fields.get(name)
    return field is not None and int in (field.annotation, *get_args(field.annotation))


def _make_range_distribution(bounds: _Range, is_integer: bool) -> BaseDistribution:
    low = bounds.low
    high = bounds.high
    step = bounds.step
    if low >= high:
        raise InputError(f"`low` must be below `high`, got {low:g} and {high:g}.")
    if bounds.log and (low <= 0 or step is not None):
        raise InputError("A range with `log: true` needs `low` above 0, and takes no `step`.")
    if step is not None and not _is_divisor(step, high - low):
        raise InputError(f"`step` must divide the range from {low:g} to {high:g}, got {step:g}.")
    if not is_integer:
        return FloatDistribution(low, high, log=bounds.log, step=step)
    if any(number % 1 for number in (low, high, step or 1)):
        raise InputError("It takes whole numbers.")
    return IntDistribution(int(low), int(high), log=bounds.log, step=int(step or 1))


def _is_divisor(step: float, width: float) -> bool:
    return step > 0 and abs(round(width / step) * step - width) <= _ROUNDING_ERROR


def _make_choice_distribution(name: str, choices: Any) -> BaseDistribution:
    is_flat_list = isinstance(choices, list | tuple) and not any(isinstance(item, Mapping | list) for item in choices)
    if not is_flat_list or not choices:
        raise InputError(f"Give a list of choices, or a range like {{low: 0, high: 1}}; got {choices!r}.")
    convert = restore_written_text if name == "prior" else _convert_to_builtin
    return CategoricalDistribution(list(dict.fromkeys(convert(choice) for choice in choices)))


def _convert_to_builtin(value: Any) -> Any:
    """Return a number or a boolean as Python's own type. The YAML reader gives subclasses of those."""
    for builtin_type in (bool, int, float):
        if isinstance(value, builtin_type):
            return builtin_type(value)
    return value

"""This module turns the `search` of a tuning spec into Optuna's distributions, and spreads settings over them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from causal_tasks.discovery.method import Method
from causal_tasks.errors import InputError, suggest_name
from causal_tasks.io.yaml_files import locate, replace_items, restore_written_text, set_item
from causal_tasks.methods.registry import find_method
from causal_tasks.parameters import Parameters, validate
from causal_tasks.randomness import derive_rng
from sweeps.spec.checks import locate_errors

Space = Mapping[str, BaseDistribution]
_ROUNDING_ERROR = 1e-9
# A value on a grid of decimal steps is rounded to this many digits, so that 0.1 + 0.2 is written as 0.3.
_GRID_DIGITS = 12
# Listed numbers lie along a logarithmic axis if the largest is at least this many times the smallest.
_MIN_LOG_RATIO = 10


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


def flatten_search(search: Mapping[str, Any]) -> dict[str, Any]:
    """Return `search` with `ges: {penalty: ...}` as `ges.penalty: ...`. `--set` writes a new key in the first way."""
    flat = replace_items(search, {})
    for key, value in search.items():
        is_nested = isinstance(value, Mapping) and any(isinstance(item, Mapping | list) for item in value.values())
        if is_nested and _Range.model_fields.keys().isdisjoint(value):
            for name, item in value.items():
                flat = set_item(flat, f"{key}.{name}", item, locate(value, name))
        else:
            flat = set_item(flat, key, value, locate(search, key))
    return flat


def check_searched_names(search: Mapping[str, Any], entries: Sequence[Mapping[str, Any]]) -> None:
    """Raise `InputError` if a key of `search` is for none of these entries of `methods`."""
    valid_keys = [key for entry in entries for key in _map_keys_to_parameters(entry)]
    for key in search:
        if key in valid_keys:
            continue
        owner, _, parameter = str(key).rpartition(".")
        owners = dict.fromkeys(name for entry in entries for name in _list_owner_names(entry))
        if not owner:
            names = dict.fromkeys(name for name in valid_keys if "." not in name)
            problem = f"no method here has {key!r}. {suggest_name(str(key), names)}"
        elif owner in owners:
            names = dict.fromkeys(name.rpartition(".")[2] for name in valid_keys if name.rpartition(".")[0] == owner)
            problem = f"{owner!r} has no {parameter!r}. {suggest_name(parameter, names)}"
        else:
            problem = f"`methods` has no method or label {owner!r}. {suggest_name(owner, owners)}"
        raise InputError(f"{locate(search, key)}{problem}")


def select_ranges(entry: Mapping[str, Any], search: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of `search` that are for one entry of `methods`, by parameter and with their lines.

    A key with the entry's label wins over one with its method's name, and that wins over the bare name.
    """
    parameters = _map_keys_to_parameters(entry)
    winning_keys = {parameter: key for key, parameter in parameters.items() if key in search}
    ranges = replace_items(search, {})
    for key in search:
        if key in winning_keys.values():
            ranges = set_item(ranges, parameters[key], search[key], locate(search, key))
    return ranges


def read_space(method: Method, search: Mapping[str, Any]) -> dict[str, BaseDistribution]:
    """Return the distribution of each parameter in the ranges that `select_ranges` gave for this method.

    Raises:
        InputError: If a value of `search` is neither a valid range nor a list of choices.
    """
    space = {}
    for name, value in search.items():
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


def spread_settings(space: Space, first: Sequence[Mapping[str, Any]], count: int, seed: int) -> list[Mapping[str, Any]]:
    """Return distinct settings that cover a space evenly, and that depend on no score.

    They follow a scrambled Sobol sequence, so a larger `count` only adds settings at the end.

    Args:
        space: The distribution of each parameter.
        first: Settings of that space with which to start.
        count: The number of settings. A space that has no more than these is returned whole.
        seed: The seed of the scrambling.
    """
    from scipy.stats import qmc

    count = int(min(count, count_settings(space)))
    sequence = qmc.Sobol(len(space), seed=derive_rng(seed, "sampler"))
    distinct = {tuple(settings[name] for name in space): settings for settings in first}
    while len(distinct) < count:
        (point,) = sequence.random()
        values = tuple(map(_compute_quantile, space.values(), point))
        distinct.setdefault(values, dict(zip(space, values, strict=True)))
    return list(distinct.values())


def count_settings(space: Space) -> float:
    """Return the number of distinct settings in a space, which is infinite if it has a continuous range."""
    return math.prod(map(_count_values, space.values()))


def find_scale(distribution: Any) -> str | None:
    """Return `log` or `linear` for a parameter whose values lie along an axis, and None for any other."""
    if not isinstance(distribution, CategoricalDistribution):
        return "log" if distribution.log else "linear"
    numbers: list[Any] = [choice for choice in distribution.choices if type(choice) in (int, float)]
    if len(numbers) < 2:
        return None
    return "log" if 0 < _MIN_LOG_RATIO * min(numbers) <= max(numbers) else "linear"


def _count_values(distribution: Any) -> float:
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.choices)
    return round((distribution.high - distribution.low) / distribution.step) + 1 if distribution.step else math.inf


def _compute_quantile(distribution: Any, share: float) -> Any:
    """Return the value below which this share of a distribution lies. The share is less than 1."""
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices[int(share * len(distribution.choices))]
    low = distribution.low
    high = distribution.high
    if distribution.log and isinstance(distribution, IntDistribution):
        return int(low * ((high + 1) / low) ** share)
    if distribution.log:
        return float(low * (high / low) ** share)
    if distribution.step:
        return round(low + distribution.step * int(share * _count_values(distribution)), _GRID_DIGITS)
    return float(low + share * (high - low))


def _list_owner_names(entry: Mapping[str, Any]) -> list[str]:
    """Return the name of an entry's method, and then its label if it has one."""
    names = [str(entry["method"])]
    if entry.get("label") is not None and "label" not in find_method(names[0]).parameters.model_fields:
        names.append(str(restore_written_text(entry["label"])).strip())
    return names


def _map_keys_to_parameters(entry: Mapping[str, Any]) -> dict[str, str]:
    """Return the parameter of each key that `search` can have for an entry, with the more specific keys later."""
    prefixes = ["", *(f"{owner}." for owner in _list_owner_names(entry))]
    names = list_searchable_names(find_method(entry["method"]), entry)
    return {f"{prefix}{name}": name for prefix in prefixes for name in names}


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

"""The `search` of a tuning spec, as Optuna's distributions."""

from collections.abc import Mapping
from typing import Any, get_args

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from causal_tasks.discovery.method import Method
from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import restore_written_text
from causal_tasks.parameters import Parameters, validate
from sweeps.spec.document import blame

Space = Mapping[str, BaseDistribution]


class _Range(Parameters):
    low: float
    high: float
    log: bool = False
    step: float | None = None


def searchable(method: Method) -> list[str]:
    return [*method.parameters.model_fields, *(["prior"] if method.prior != "none" else [])]


def space_for(method: Method, search: Mapping[str, Any]) -> dict[str, BaseDistribution]:
    """Over those of the searched parameters that this method has."""
    space = {}
    for name in filter(searchable(method).__contains__, search):
        annotation = getattr(method.parameters.model_fields.get(name), "annotation", None)
        given = validate(_Range, search[name], f"the range of {name!r}") if isinstance(search[name], Mapping) else None
        with blame(search, name, about=f"{name!r}: "):
            space[name] = (
                _range(given, int in (annotation, *get_args(annotation))) if given else _choices(search[name], name)
            )
    return space


def _range(given: _Range, is_whole: bool) -> BaseDistribution:
    low, high, step = given.low, given.high, given.step
    if low >= high:
        raise InputError(f"`low` must be below `high`, got {low:g} and {high:g}.")
    if given.log and (low <= 0 or step is not None):
        raise InputError("A range with `log: true` needs `low` above 0, and takes no `step`.")
    if step is not None and (step <= 0 or abs(round((high - low) / step) * step - (high - low)) > 1e-9):
        raise InputError(f"`step` must divide the range from {low:g} to {high:g}, got {step:g}.")
    if not is_whole:
        return FloatDistribution(low, high, given.log, step)
    if any(number % 1 for number in (low, high, step or 1)):
        raise InputError("It takes whole numbers.")
    return IntDistribution(int(low), int(high), given.log, int(step or 1))


def _choices(given: Any, name: str) -> BaseDistribution:
    if not isinstance(given, list | tuple) or not given or any(isinstance(each, Mapping | list) for each in given):
        raise InputError(f"Give a list of choices, or a range like {{low: 0, high: 1}}; got {given!r}.")
    plain = [restore_written_text(each) if name == "prior" else _plain(each) for each in given]
    return CategoricalDistribution(list(dict.fromkeys(plain)))


def _plain(value: Any) -> Any:
    kind = next((kind for kind in (bool, int, float) if isinstance(value, kind)), None)
    return kind(value) if kind else value


def extremes(distribution: Any) -> list[Any]:
    is_choice = isinstance(distribution, CategoricalDistribution)
    return list(distribution.choices) if is_choice else [distribution.low, distribution.high]


def holds(distribution: Any, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    if not isinstance(value, int | float) or not distribution.low <= value <= distribution.high:
        return False
    steps = (value - distribution.low) / distribution.step if distribution.step else 0
    return bool(abs(steps - round(steps)) < 1e-9)


def suggested(trial: optuna.Trial, space: Space) -> dict[str, Any]:
    """What the trial has already, as after a restart, stays."""
    for name, each in space.items():
        if isinstance(each, CategoricalDistribution):
            trial.suggest_categorical(name, each.choices)
        elif isinstance(each, IntDistribution):
            trial.suggest_int(name, each.low, each.high, step=each.step, log=each.log)
        elif isinstance(each, FloatDistribution):
            trial.suggest_float(name, each.low, each.high, step=each.step, log=each.log)
    return dict(trial.params)

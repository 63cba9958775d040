"""The base of every parameter model, and validation that reports the line, the rule and the nearest name."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from causal_tasks.errors import InputError, suggestion
from causal_tasks.io.yaml_files import as_written, locate

Share = Annotated[float, Field(ge=0, le=1)]
Text = Annotated[str, BeforeValidator(as_written)]
Texts = Annotated[
    tuple[Text, ...], BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])
]
ModelT = TypeVar("ModelT", bound=BaseModel)


class Parameters(BaseModel):
    """Immutable settings in which a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_flags_as_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        types = {annotation, *get_args(annotation)}
        if isinstance(value, bool) and bool not in types and types & {int, float}:
            raise ValueError("expected a number")
        return value


def validate(model: type[ModelT], given: Any, what: str) -> ModelT:
    """Build `model` from a mapping, or raise an `InputError` about its first fault."""
    if not isinstance(given, Mapping):
        raise InputError(f"{what} must be a mapping of keys to values, got {given!r}.")
    try:
        return model.model_validate(given)
    except ValidationError as error:
        # A misspelt key also makes the right one look missing; the misspelling is the cause.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        path = [str(part) for part in fault["loc"]]
        key = ".".join(path)
        if fault["type"] == "extra_forbidden":
            problem = f"unknown key {path[-1]!r} in {what}. {suggestion(path[-1], _keys_at(model, path[:-1]))}"
        elif fault["type"] == "missing":
            problem = f"{what} needs {key!r}."
        else:
            rule = fault["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
            if fault["type"] in ("model_type", "dict_type"):
                rule = "expected a mapping of keys to values"
            whole = isinstance(fault["input"], Mapping) and fault["type"] == "value_error"
            received = "" if whole else f", got {repr(fault['input'])[:80]}"
            problem = f"{key!r} in {what}: {rule}{received}." if key else f"{what}: {rule}{received}."
        raise InputError(locate(given, *path) + problem) from None


def _keys_at(model: type[BaseModel], path: list[str]) -> list[str]:
    for key in path:
        if key in model.model_fields:
            model = _model_within(model.model_fields[key].annotation) or model
    return list(model.model_fields)


def _model_within(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_within, get_args(annotation))), None)

"""This module holds the base of every parameter model, and validation that names the line and the rule broken."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from causal_tasks.errors import InputError, suggest_name
from causal_tasks.io.yaml_files import locate, restore_written_text

_MAX_SHOWN_INPUT_LENGTH = 80


def _wrap_single_value(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Share = Annotated[float, Field(ge=0, le=1)]
# A number that stands where text is expected keeps the spelling that it had in the file.
Text = Annotated[str, BeforeValidator(restore_written_text)]
# A single text counts as a list of one.
Texts = Annotated[tuple[Text, ...], BeforeValidator(_wrap_single_value)]
ModelT = TypeVar("ModelT", bound=BaseModel)


class Parameters(BaseModel):
    """A `Parameters` model holds immutable settings, in which a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_flags_as_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        types = {annotation, *get_args(annotation)}
        if isinstance(value, bool) and bool not in types and types & {int, float}:
            raise ValueError("expected a number")
        return value


def validate(model: type[ModelT], settings: Any, what: str) -> ModelT:
    """Build a model from a mapping.

    Args:
        model: The class to build.
        settings: The mapping of keys to values. If it was read from YAML, an error names the file and the line.
        what: The words for the mapping in an error, such as "the network".

    Raises:
        InputError: If the mapping is not valid. The message describes its first fault.
    """
    if not isinstance(settings, Mapping):
        raise InputError(f"{what} must be a mapping of keys to values, got {settings!r}.")
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        # A misspelt key also makes the right one look missing; the misspelling is the cause.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        path = [str(part) for part in fault["loc"]]
        raise InputError(locate(settings, *path) + _describe_fault(fault, path, model, what)) from None


def _describe_fault(fault: Mapping[str, Any], path: list[str], model: type[BaseModel], what: str) -> str:
    """Return our wording of one of pydantic's errors, which concerns the key at `path`."""
    key = ".".join(path)
    if fault["type"] == "extra_forbidden":
        valid_keys = _list_keys(model, path[:-1])
        return f"unknown key {path[-1]!r} in {what}. {suggest_name(path[-1], valid_keys)}"
    if fault["type"] == "missing":
        return f"{what} needs {key!r}."

    if fault["type"] in ("model_type", "dict_type"):
        rule = "expected a mapping of keys to values"
    else:
        rule = fault["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    subject = f"{key!r} in {what}" if key else what
    concerns_whole_mapping = isinstance(fault["input"], Mapping) and fault["type"] == "value_error"
    if concerns_whole_mapping:
        return f"{subject}: {rule}."
    return f"{subject}: {rule}, got {repr(fault['input'])[:_MAX_SHOWN_INPUT_LENGTH]}."


def _list_keys(model: type[BaseModel], path: list[str]) -> list[str]:
    """Return the keys of the nested model that `path` leads to."""
    for key in path:
        if key in model.model_fields:
            model = _find_nested_model(model.model_fields[key].annotation) or model
    return list(model.model_fields)


def _find_nested_model(annotation: Any) -> type[BaseModel] | None:
    """Return the first model within an annotation such as `tuple[Model, ...] | None`."""
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, BaseModel):
        return annotation
    for argument in get_args(annotation):
        if model := _find_nested_model(argument):
            return model
    return None

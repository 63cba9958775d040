"""This module defines the parameters of a method that is a program, and checks its command line."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, PrivateAttr, field_validator, model_validator

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.method import Method, MethodParameters
from causal_tasks.errors import InputError, quote_names, suggest_name
from causal_tasks.graphs.files import GRAPH_SUFFIXES
from causal_tasks.parameters import Texts
from causal_tasks.plug_ins.command_line import (
    RUN_KEY,
    fill_placeholders,
    format_argument,
    join_command,
    list_placeholders,
    split_command,
    split_option,
)
from causal_tasks.plug_ins.programs import Program, ProgramReader

GRAPH_PLACEHOLDERS = ("graph", *(f"graph{suffix}" for suffix in GRAPH_SUFFIXES))
_OWN_PLACEHOLDERS = ("table", "seed", "prior", "columns", "folder", *GRAPH_PLACEHOLDERS)
_SHELL_OPERATORS = ("|", "||", "&&", ";", "&", "<", ">", ">>", "2>", "2>&1")
_Feature = Literal["categories", "time", "group", "intervened", "missing", "determined"]
# The program has to be told of these, since it would silently misread such a table.
_DESCRIPTIONS = {
    "categories": "categorical columns, which it would get as text",
    "time": "a series, which it would get with a column `time`",
    "intervened": "experiments, which it would get in a column `intervened`",
    "missing": "missing values, which it would get as empty cells",
}


@dataclass(frozen=True)
class Launch:
    """A `Launch` holds what a sweep adds to a program's run. None of it is part of a key.

    Attributes:
        folder: The folder from which a relative path to an installed program starts.
        deadline: The time, as `time.time` gives it, at which the program is ended.
        memory_gb: The most memory that the program's processes may take together.
        secret_variables: The environment variables that the spec names as holding a credential.
    """

    folder: str = ""
    deadline: float | None = None
    memory_gb: float | None = None
    secret_variables: tuple[str, ...] = ()


class CommandParameters(MethodParameters):
    """`CommandParameters` hold a command line. Any further key is a parameter of the program, with a placeholder."""

    model_config = ConfigDict(extra="allow")

    run: str = Field(description="the command line, with {table}, {graph}, {seed} and {NAME} for each further key")
    files: Texts = Field(default=(), description="files and folders that the program needs, beside those in `run`")
    handles: Annotated[
        tuple[_Feature, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
    ] = Field(default=(), description="any of categories, time, group, intervened, missing and determined")
    _program: Program | None = PrivateAttr(default=None)
    _launch: Launch = PrivateAttr(default=Launch())

    @field_validator("run", mode="before")
    @classmethod
    def _check_words(cls, command: Any) -> str:
        words = split_command(command)
        if not words or any("\0" in word for word in words):
            raise ValueError("expected a command line")
        if "{table}" in words[0]:
            raise ValueError("expected the program first. A list holds the words of one command, and is no axis")
        if operator := next((word for word in words if word in _SHELL_OPERATORS), None):
            raise ValueError(f"no shell runs the command, so {operator!r} has no meaning. Put such steps in a script")
        return join_command(words)

    @model_validator(mode="after")
    def _check_placeholders(self) -> Self:
        placeholders = self.placeholders
        options = self.model_extra or {}
        if "table" not in placeholders or sum(name in GRAPH_PLACEHOLDERS for name in placeholders) != 1:
            raise ValueError(
                "`run` needs {table}, the file to read, and {graph}, the file to write. "
                f"The latter may have one of these endings, as in {{graph.dot}}: {' '.join(GRAPH_SUFFIXES)}"
            )
        wanted = [name for name in placeholders if name not in _OWN_PLACEHOLDERS]
        for name in options:
            if name in _OWN_PLACEHOLDERS:
                raise ValueError(f"{{{name}}} is filled in for each run, so give your parameter another name")
            if name not in wanted:
                hint = suggest_name(name, [*wanted, "files", "handles", "bootstrap"]).removesuffix(".")
                raise ValueError(f"`run` has no {{{name}}}, so the program would never get that key. {hint}")
            options[name] = _read_option(name, options[name])
        for name in wanted:
            if name not in options:
                raise ValueError(f"{{{name}}} has no value. Add the key {name!r}, or write {{{{{name}}}}} for the text")
        return self

    @classmethod
    def list_names(cls, entry: Mapping[str, Any]) -> list[str]:
        """Return `bootstrap` and the program's own parameters, which the entry's placeholders name."""
        try:
            placeholders = list_placeholders(split_command(entry.get(RUN_KEY)))
        except ValueError as error:
            raise InputError(f"`{RUN_KEY}`: {error}.") from None
        return ["bootstrap", *(name for name in placeholders if name not in _OWN_PLACEHOLDERS)]

    @property
    def words(self) -> list[str]:
        """These are the words of the command, with their placeholders."""
        return split_command(self.run)

    @property
    def placeholders(self) -> list[str]:
        """These are the names of the command's placeholders."""
        return list_placeholders(self.words)

    @property
    def options(self) -> dict[str, str]:
        """These are the program's own parameters, as it gets them."""
        return {name: format_argument(value) for name, value in (self.model_extra or {}).items()}

    @property
    def program(self) -> Program:
        """This is the copy of the program's files. Outside a sweep, they are read from the current folder."""
        if self._program is None:
            self._program = self.read_program(ProgramReader(), lambda path: Path(path).expanduser())
        return self._program

    @property
    def launch(self) -> Launch:
        """This holds the limits and the folder of the run."""
        return self._launch

    @property
    def label(self) -> str:
        """Reports call the method by this name, which is that of its script or else of its program."""
        script = next(filter(None, self.program.arguments), None)
        return PurePosixPath(script or self._list_known_words()[0]).name

    def read_program(self, reader: ProgramReader, find: Callable[[str], Path]) -> Program:
        """Read the files that the command names or declares. `find` returns the place of a written path."""
        return reader.read(self._list_known_words(), self.files, find)

    def attach(self, program: Program, launch: Launch | None = None) -> Self:
        """Return a copy that runs these files, whatever is on the disk by then."""
        copy = self.model_copy()
        copy._program = program
        copy._launch = launch or Launch()
        return copy

    def describe_for_key(self) -> dict[str, Any]:
        """Return all that determines what the program does, with each file's content in place of its path."""
        program = self.program
        words: list[Any] = []
        for word, known_word, name in zip(self.words, self._list_known_words(), program.arguments, strict=True):
            if name:
                words.append([split_option(known_word)[0], program.describe_content(name)])
            else:
                words.append([word, {key: self.options.get(key) for key in list_placeholders([word])}])
        # The program opens a declared file by its name, so that name counts.
        declared = [[PurePosixPath(name).name, program.describe_content(name)] for name in program.declared]
        return {
            "words": words,
            "files": sorted(declared, key=lambda item: item[0]),
            "handles": sorted(set(self.handles)),
            "bootstrap": self.bootstrap or None,
        }

    def is_random(self) -> bool:
        """Return whether the program is given the seed."""
        return "seed" in self.placeholders

    def adapt_method(self, method: Method, dataset: Dataset, has_prior: bool) -> Method:
        """Return the method as one that takes only what this program does. Refuse other input, and name the fix."""
        takes_prior = "prior" in self.placeholders
        if has_prior and not takes_prior:
            raise InputError("The program would not get the prior or the tiers. Add {prior} to `run`, or remove them.")
        features = [*dataset.design.keys, *(["categories"] if dataset.levels else [])]
        for feature in features:
            if feature in _DESCRIPTIONS and feature not in self.handles:
                columns = f" ({quote_names(dataset.levels)})" if feature == "categories" else ""
                raise InputError(
                    f"The program is not known to take {_DESCRIPTIONS[feature]}{columns}. "
                    f"If it does, add {feature!r} to `handles`."
                )
        handles = tuple(feature for feature in self.handles if feature != "categories")
        if takes_prior:
            return replace(method, handles=(*handles, "constraints"))
        return replace(method, prior="none", handles=handles)

    def check_data(self, dataset: Dataset) -> None:
        """Accept categories, since `adapt_method` has refused those that the program cannot take."""

    def _list_known_words(self) -> list[str]:
        """Return the words with the parameters filled in. A word that is known only at the run is empty."""
        options = self.options
        return [
            fill_placeholders(word, options) if options.keys() >= set(list_placeholders([word])) else ""
            for word in self.words
        ]


def _read_option(name: str, value: Any) -> bool | int | float | str:
    """Return a parameter of the program as one of Python's own types, or raise `ValueError` if it is no argument."""
    if isinstance(value, bool) or (isinstance(value, str) and "\0" not in value):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real) and math.isfinite(value):
        return float(value)
    raise ValueError(f"{name!r} becomes one argument, so it must be a number, a text, true or false, got {value!r}")

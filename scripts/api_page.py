"""This script prints docs/api.md, which it builds from the docstrings of the public names."""

import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from functools import cached_property
from types import ModuleType
from typing import Any

import causal_tasks
import sweeps

_MODULES = (causal_tasks, causal_tasks.independence, causal_tasks.dscm, sweeps)
# These names open their modules' sections, because later examples build on theirs.
_FIRST_NAMES = ("discover", "run_sweep", "fit")
_PROPERTY_TYPES = (property, cached_property)
_OPENING = """# Python API

This page lists the public names, and `make docs` writes it from their docstrings. Names that the manual does not show
are internal. The examples start from this table:

```pycon
>>> import numpy as np, pandas as pd, causal_tasks, sweeps
>>> noise = np.random.default_rng(0).normal(size=(500, 3))
>>> frame = pd.DataFrame(noise.cumsum(axis=1), columns=["x", "y", "z"])  # x causes y, which causes z

```

Messages go to the `logging` loggers `sweeps`, `cluster` and `dashboards`. The level `INFO` reports retries and outages.
"""


def _format_signature(value: Any) -> str:
    """Return the parameters in brackets, without annotations. A property or an exception has none."""
    is_exception = inspect.isclass(value) and issubclass(value, Exception)
    if is_exception or isinstance(value, _PROPERTY_TYPES):
        return ""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    # A default such as <factory> has no useful text.
    return re.sub(r"=<[^>]*>", "=...", str(inspect.Signature(parameters)))


def _format_docstring(value: Any) -> Iterator[str]:
    """Yield the paragraphs of a Google-style docstring as Markdown."""
    for paragraph in (inspect.getdoc(value) or "").split("\n\n"):
        title, _, body = paragraph.partition(":\n")
        body = inspect.cleandoc(f"\n{body}")
        if title == "Example":
            yield f"```pycon\n{body}\n\n```"
        elif title in ("Args", "Attributes", "Raises"):
            entries = re.sub(r"(?m)^([*\w]+):", r"- `\1`:", body)
            yield f"{title}:\n\n{entries}"
        elif title == "Returns":
            yield f"Returns: {body}"
        else:
            yield paragraph


def _format_members(public_class: type) -> Iterator[str]:
    """Yield a list item for each public method and property that the class itself defines."""
    for name in vars(public_class):
        # Names that start with `model_` are pydantic's.
        if name.startswith(("_", "model_")):
            continue
        member = getattr(public_class, name)
        if inspect.isroutine(member) or isinstance(member, _PROPERTY_TYPES):
            description = textwrap.indent("\n\n".join(_format_docstring(member)), "    ").lstrip()
            yield f"- `.{name}{_format_signature(member)}`: {description}"


def _format_module(module: ModuleType) -> Iterator[str]:
    """Yield the paragraphs of a module's section, with its functions before its classes."""
    yield f"## `{module.__name__}`"
    for name in sorted(module.__all__, key=lambda name: (name not in _FIRST_NAMES, name[0].isupper(), name)):
        value = getattr(module, name)
        if inspect.ismodule(value):
            continue
        yield f"### `{name}`"
        yield f"`{name}{_format_signature(value)}`"
        yield from _format_docstring(value)
        if inspect.isclass(value):
            yield from _format_members(value)


def format_page() -> str:
    """Return the whole page as Markdown."""
    paragraphs = [f"{paragraph}\n" for module in _MODULES for paragraph in _format_module(module)]
    return "\n".join([_OPENING, *paragraphs])


if __name__ == "__main__":
    sys.stdout.write(format_page())

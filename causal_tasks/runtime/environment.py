"""This module sets environment variables for a while, for libraries that take their settings in no other way."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager


@contextmanager
def set_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set the variables within this block, and restore their earlier values after it."""
    earlier_values = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in earlier_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def set_default_environment(variables: Mapping[str, str]) -> AbstractContextManager[None]:
    """Set the variables within this block, except for those that the user has set already."""
    return set_environment({name: value for name, value in variables.items() if name not in os.environ})

"""Setting environment variables for a while, for libraries that take their settings in no other way."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager


@contextmanager
def set_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Give the variables those values within this block, and their earlier ones after it."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def set_default_environment(variables: Mapping[str, str]) -> AbstractContextManager[None]:
    """Do what `set_environment` does, for those of the variables that the user has not set."""
    return set_environment({name: value for name, value in variables.items() if name not in os.environ})

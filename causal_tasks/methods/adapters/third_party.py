"""This module holds what the calls to causal-learn, lingam and other libraries share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec

from causal_tasks.errors import InputError

# The lingam package cannot be installed on Python 3.13, since it requires an older SciPy.
HAS_LINGAM = find_spec("lingam") is not None


@contextmanager
def silence_output() -> Iterator[None]:
    """Discard the warnings and the standard output of the code in this context."""
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        yield


def check_has_lingam() -> None:
    """Raise `InputError` if the lingam package is not installed."""
    if not HAS_LINGAM:
        raise InputError(
            "This method needs the lingam package, which cannot be installed on Python 3.13. "
            "Use Python 3.11 or 3.12, or 'direct_lingam' without `reference`."
        )

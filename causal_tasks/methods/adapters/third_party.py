"""This module holds what the calls to causal-learn, lingam and other libraries share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout


@contextmanager
def silence_output() -> Iterator[None]:
    """Discard the warnings and the standard output of the code in this context."""
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        yield

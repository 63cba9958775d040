"""This module reads R's data files."""

import warnings
from pathlib import Path
from typing import Any


def read_r_object(path: Path) -> Any:
    """Return the one object of an `.rds`, `.rda` or `.RData` file. The file is parsed as data, and no code is run."""
    import rdata

    # The library warns of each R class that it gives as a plain list or array, which is the form that we want.
    with warnings.catch_warnings(action="ignore"):
        if path.suffix == ".rds":
            return rdata.read_rds(path)
        (r_object,) = rdata.read_rda(path).values()
    return r_object

"""This module stores a JSON document with named arrays as one NumPy archive, in which nothing is pickled."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

_DOCUMENT = "document.json"


def pack(document: Any, arrays: Mapping[str, np.ndarray]) -> bytes:
    """Return an archive of the document and the arrays. The same content always gives the same bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, indent=1))
        for name, values in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                np.lib.format.write_array(file, np.asarray(values), allow_pickle=False)
    return content.getvalue()


def unpack(content: bytes) -> tuple[Any, dict[str, np.ndarray]]:
    """Return the document and the arrays of an archive that `pack` made.

    Raises:
        ValueError: If the content is not such an archive.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
                if name.endswith(".npy")
            }
            return json.loads(archive.read(_DOCUMENT)), arrays
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError) as error:
        raise ValueError(str(error)) from None

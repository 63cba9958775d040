"""This module reads and writes images. A table holds them as a column whose cells are grey 2-D arrays."""

import io
import os
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from causal_tasks.data.levels import format_level
from causal_tasks.errors import InputError, quote_names
from causal_tasks.io.text import write_bytes
from causal_tasks.names import NameMatcher, fold_name

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".pgm", ".webp")
_SIDES = range(8, 513)
# These are the weights of red, green and blue in a pixel's brightness.
_GREY_WEIGHTS = (0.299, 0.587, 0.114)


def with_images(frame: pd.DataFrame, images: Mapping[str, str | os.PathLike[str]]) -> pd.DataFrame:
    """Return a copy of `frame` in which the named columns hold images.

    Args:
        frame: The table.
        images: The path for each column. It leads to a `.npy` or `.npz` file with one image per row, in the table's
            order, or to a folder of pictures, whose file names the column already holds.

    Returns:
        The copy, whose cells in those columns are arrays.

    Raises:
        InputError: If the images cannot be read, or do not match the rows.

    Example:
        >>> np.save("scans.npy", np.zeros((500, 32, 32)))
        >>> causal_tasks.dscm.with_images(frame, {"scan": "scans.npy"}).scan[0].size
        1024
    """
    frame = frame.copy()
    matcher = NameMatcher(map(str, frame.columns))
    for name, location in images.items():
        path = Path(location).expanduser()
        if path.is_dir():
            column = matcher.require(name, f"The folder {path} needs a column of file names. `images`", "the table")
            frame[column] = _read_pictures(frame[column], path)
        else:
            pixels = _read_array_file(path, name)
            if len(pixels) != len(frame):
                raise InputError(f"{path} has {len(pixels)} images for {len(frame)} rows. Give one for each row.")
            frame[matcher.find(name) or name] = make_image_column(pixels, frame.index)
    return frame


def make_image_column(pixels: np.ndarray | list[np.ndarray | None], index: pd.Index) -> pd.Series:
    """Return a column whose cells are the given images."""
    return pd.Series(np.fromiter(pixels, dtype=object, count=len(pixels)), index=index)


def is_image_column(column: pd.Series) -> bool:
    """Return whether the first cell that is not empty holds an array."""
    return column.dtype == object and any(isinstance(cell, np.ndarray) for cell in column.dropna().iloc[:1])


def stack_images(column: pd.Series) -> np.ndarray:
    """Return a column of images as one float32 array of rows x height x width.

    Raises:
        InputError: If a cell is no finite 2-D array, or the images differ in size or are too small or too large.
    """
    shape = np.shape(column.iloc[0])
    for label, cell in column.items():
        place = f"Column {column.name!r}, {column.index.name or 'row'} {label}"
        if not isinstance(cell, np.ndarray) or cell.ndim != 2 or cell.dtype.kind not in "biuf":
            raise InputError(f"{place}: expected an image, as a 2-D array of numbers. Give one, or drop the row.")
        if cell.shape != shape:
            raise InputError(f"{place}: the image is {cell.shape} but the first is {shape}. Give all one size.")
        if not np.isfinite(cell).all():
            raise InputError(f"{place}: the image has pixels that are not finite. Fill them in.")
    if not all(side in _SIDES for side in shape):
        raise InputError(f"The images of {column.name!r} are {shape}; a side may have 8 to 512 pixels. Resize them.")
    return np.stack(column.to_list()).astype(np.float32)


def write_pictures(pixels: np.ndarray, folder: Path, stem: str) -> list[str]:
    """Write images as grey PNG files, with 0 as black and 1 as white, and return the files' names."""
    from PIL import Image

    names = [f"{stem}-{number:06}.png" for number in range(len(pixels))]
    for name, image in zip(names, np.rint(pixels.clip(0, 1) * 255).astype(np.uint8), strict=True):
        content = io.BytesIO()
        Image.fromarray(image).save(content, "PNG")
        write_bytes(folder / name, content.getvalue())
    return names


def _read_array_file(path: Path, name: str) -> np.ndarray:
    """Return the images of a `.npy` or `.npz` file. Among several arrays, `name` picks the one to read."""
    try:
        pixels = np.load(path, allow_pickle=False)
        if not isinstance(pixels, np.ndarray):
            with pixels as arrays:
                if len(arrays.files) != 1 and name not in arrays.files:
                    raise InputError(
                        f"{path} has the arrays {quote_names(arrays.files)}. Name the images' array {name!r}."
                    )
                pixels = arrays[name if name in arrays.files else arrays.files[0]]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path} is not a folder, nor a .npy or .npz file of plain numbers.") from None
    # A single colour channel may come before or after the pixels.
    if pixels.ndim == 4 and 1 in (pixels.shape[1], pixels.shape[3]):
        pixels = pixels[:, 0] if pixels.shape[1] == 1 else pixels[..., 0]
    if pixels.ndim != 3:
        raise InputError(f"{path} has the shape {pixels.shape}; expected rows x height x width, in grey.")
    return np.asarray(pixels)


def _index_pictures(folder: Path) -> dict[str, set[Path]]:
    """Return the pictures below a folder by each way to name them: with or without folders, and the suffix."""
    by_name: dict[str, set[Path]] = defaultdict(set)
    for path in folder.rglob("*"):
        if path.suffix.lower() not in _PICTURE_SUFFIXES or path.name.startswith("."):
            continue
        for start in (folder.parent, folder, path.parent):
            for form in (path, path.with_suffix("")):
                by_name[_normalise_name(form.relative_to(start).as_posix())].add(path)
    return by_name


def _read_pictures(names: pd.Series, folder: Path) -> pd.Series:
    """Return a column with the picture that each cell names. Empty cells stay empty."""
    by_name = _index_pictures(folder)
    pictures: list[np.ndarray | None] = []
    for label, name in names.items():
        if pd.isna(name):
            pictures.append(None)
            continue
        written = format_level(name).replace("\\", "/")
        matches = by_name[_normalise_name(written.removeprefix("./"))]
        if folder / written in matches:
            matches = {folder / written}
        if len(matches) != 1:
            problem = f"could mean {quote_names(sorted(matches))}" if matches else f"is no picture in {folder}"
            raise InputError(f"{written!r} in column {names.name!r}, {names.index.name or 'row'} {label}, {problem}.")
        pictures.append(_read_picture(*matches))
    return make_image_column(pictures, names.index)


def _normalise_name(name: str) -> str:
    """Return a name in the form in which it is matched. Leading zeros go, since a spreadsheet turns 007 into 7."""
    return fold_name(name.lstrip("0") if name.isdecimal() else name)


def _read_picture(path: Path) -> np.ndarray:
    """Return a picture as an upright grey float32 array."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as opened:
            picture = ImageOps.exif_transpose(opened)
            if picture.mode.startswith(("I", "F")) or picture.mode == "L":
                return np.asarray(picture, dtype=np.float32)
            return np.asarray(np.asarray(picture.convert("RGB")) @ _GREY_WEIGHTS, dtype=np.float32)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the picture {path}: {error}") from None

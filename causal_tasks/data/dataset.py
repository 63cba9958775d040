"""This module defines `Dataset`, the table that every method takes, and some basic operations on its values."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import pandas as pd

from causal_tasks.data.design.rows import Design
from causal_tasks.data.images import make_image_column
from causal_tasks.errors import InputError
from causal_tasks.randomness import derive_rng


@dataclass(frozen=True, eq=False)
class Dataset:
    """A `Dataset` holds named columns of read-only float64 values.

    A column listed in `levels` is categorical, and holds positions in its tuple of levels. Any other is continuous.

    Args:
        names: The names of the columns.
        values: An array with a row for each observation and a column for each name.
        levels: The names of the levels of each categorical column.
        images: Further variables beside those in `names`. Each is a float32 array of rows x height x width.
        design: The rows' times, groups, experiments and gaps, for a method that `handles` them.

    Example:
        >>> causal_tasks.Dataset(("x", "y", "z"), frame.to_numpy()).rows
        500
    """

    names: tuple[str, ...]
    values: np.ndarray
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    images: Mapping[str, np.ndarray] = field(default_factory=dict)
    design: Design = field(default_factory=Design)

    def __post_init__(self) -> None:
        # All data sets have the same memory layout, because the order of a sum changes its last digit.
        values = np.asfortranarray(self.values, dtype=np.float64).view()
        values.flags.writeable = False
        object.__setattr__(self, "values", values)

    @property
    def rows(self) -> int:
        """`rows` is the number of observations."""
        return len(self.values)

    @property
    def variables(self) -> tuple[str, ...]:
        """`variables` lists the names of the columns and then those of the images."""
        return (*self.names, *self.images)

    def take(self, rows: np.ndarray) -> "Dataset":
        """Return a data set of some rows, given as positions or as a boolean mask."""
        images = {name: pixels[rows] for name, pixels in self.images.items()}
        return replace(self, values=self.values[rows], images=images, design=self.design.take(rows))

    def select(self, positions: Sequence[int]) -> "Dataset":
        """Return a data set of the columns at the given positions. It keeps all images."""
        names = tuple(self.names[position] for position in positions)
        levels = {name: self.levels[name] for name in names if name in self.levels}
        return Dataset(names, self.values[:, list(positions)], levels, self.images, self.design.select(positions))

    def to_frame(self) -> pd.DataFrame:
        """Return a copy as a DataFrame, with categories by name and gaps empty.

        The columns `time`, `group` and `intervened` are added where the design has them.
        """
        frame = pd.DataFrame(self.values.copy(), columns=list(self.names))
        for name, levels in self.levels.items():
            frame[name] = pd.Categorical.from_codes(frame[name].to_numpy(int), list(levels))
        for name, pixels in self.images.items():
            frame[name] = make_image_column(pixels, frame.index)
        design = self.design
        if "missing" in design.keys:
            frame[list(self.names)] = frame[list(self.names)].mask(design.gaps)
        design_columns = {"time": design.steps, "group": design.groups}
        if design.intervened is not None:
            design_columns["intervened"] = np.array(["+".join(compress(self.names, row)) for row in design.intervened])
        for name, column in design_columns.items():
            if column is not None:
                frame[f"{name} of row" if name in frame else name] = column
        return frame

    def content_hash(self) -> str:
        """Return a SHA-256 hash of the content, which does not depend on the file that it came from."""
        digest = hashlib.sha256(json.dumps([self.names, self.levels], sort_keys=True).encode())
        digest.update(self.values.astype("<f8").tobytes())
        for name, pixels in sorted(self.images.items()):
            digest.update(json.dumps([name, pixels.shape]).encode() + pixels.astype("<f4").tobytes())
        for name, part in self.design.get_arrays().items():
            digest.update(name.encode() + part.astype("<i8").tobytes())
        return digest.hexdigest()


def count_held_out_rows(rows: int, columns: int, share: float) -> int:
    """Return the number of rows to hold out. Raise `InputError` if that leaves too few rows on either side."""
    count = round(share * rows)
    if not 1 <= count <= rows - columns - 2:
        raise InputError(f"Holding out {share:g} of {rows} rows leaves too few on one side. Change `held_out`.")
    return count


def split_rows(dataset: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset]:
    """Split the rows at random, and return the rows to fit on and the held-out `share`."""
    count = count_held_out_rows(dataset.rows, len(dataset.names), share)
    is_held = derive_rng(seed, "held-out rows").permutation(dataset.rows) < count
    return dataset.take(~is_held), dataset.take(is_held)


def standardise(values: np.ndarray) -> np.ndarray:
    """Return the columns scaled to mean 0 and sample standard deviation 1. A constant column becomes zeros."""
    centred = values - values.mean(axis=0)
    spread = centred.std(axis=0, ddof=1)
    return centred / np.where(spread > 0, spread, 1.0)


def compute_mean_ranks(values: np.ndarray) -> np.ndarray:
    """Return the rank of each value in its column, counting from 1. Ties share their mean rank.

    The result equals that of SciPy's `rankdata`, and takes a fifth of the time where there are no ties.
    """
    columns = np.ascontiguousarray(values.T).reshape(-1, len(values))
    ranks = np.empty(columns.shape)
    untied_ranks = np.arange(1.0, len(values) + 1)
    for column_ranks, column, order in zip(ranks, columns, np.argsort(columns), strict=True):
        ordered = column[order]
        if (ordered[1:] > ordered[:-1]).all():
            column_ranks[order] = untied_ranks
        else:
            column_ranks[order] = (ordered.searchsorted(ordered) + ordered.searchsorted(ordered, "right") + 1) / 2
    return ranks.T.reshape(values.shape)


def compute_correlation_root(values: np.ndarray) -> np.ndarray:
    """Return the upper triangular R for which R.T @ R is the correlation matrix.

    R comes from a QR decomposition of the data, and so keeps digits that the correlation matrix itself loses.
    """
    return np.asarray(np.linalg.qr(standardise(values) / np.sqrt(len(values) - 1), mode="r"))

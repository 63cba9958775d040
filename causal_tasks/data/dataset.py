"""The one data type."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import pandas as pd

from causal_tasks.data.design.rows import Design
from causal_tasks.data.images import image_column
from causal_tasks.errors import InputError
from causal_tasks.randomness import stream


@dataclass(frozen=True, eq=False)
class Dataset:
    """Named columns of read-only float64 values.

    A column listed in `levels` is categorical and holds positions in its tuple of levels; any other is continuous.
    `images` are variables beside those in `names`, each a float32 array of rows x height x width.

    Args:
        names: Of the columns.
        values: Rows by columns.
        levels: By categorical column.
        images: By name, each with one image for each row.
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
        # One memory layout, because the order of a sum changes its last digit.
        values = np.asfortranarray(self.values, dtype=np.float64).view()
        values.flags.writeable = False
        object.__setattr__(self, "values", values)

    @property
    def rows(self) -> int:
        """Their number."""
        return len(self.values)

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of its columns and then of its images."""
        return (*self.names, *self.images)

    def take(self, rows: np.ndarray) -> "Dataset":
        """The rows at those positions."""
        images = {name: pixels[rows] for name, pixels in self.images.items()}
        return replace(self, values=self.values[rows], images=images, design=self.design.take(rows))

    def select(self, positions: Sequence[int]) -> "Dataset":
        """The columns at those positions."""
        names = tuple(self.names[position] for position in positions)
        levels = {name: self.levels[name] for name in names if name in self.levels}
        return Dataset(names, self.values[:, list(positions)], levels, self.images, self.design.select(positions))

    def to_frame(self) -> pd.DataFrame:
        """A copy, with categories by name, gaps empty, and `time`, `group` and `intervened` where it has those."""
        frame = pd.DataFrame(self.values.copy(), columns=list(self.names))
        for name, levels in self.levels.items():
            frame[name] = pd.Categorical.from_codes(frame[name].to_numpy(int), list(levels))
        for name, pixels in self.images.items():
            frame[name] = image_column(pixels, frame.index)
        design = self.design
        if "missing" in design.keys:
            frame[list(self.names)] = frame[list(self.names)].mask(design.gaps)
        described = {"time": design.steps, "group": design.groups}
        if design.intervened is not None:
            described["intervened"] = np.array(["+".join(compress(self.names, row)) for row in design.intervened])
        for name, column in described.items():
            if column is not None:
                frame[f"{name} of row" if name in frame else name] = column
        return frame

    def content_hash(self) -> str:
        """Names its content, whatever file it came from."""
        digest = hashlib.sha256(json.dumps([self.names, self.levels], sort_keys=True).encode())
        digest.update(self.values.astype("<f8").tobytes())
        for name, pixels in sorted(self.images.items()):
            digest.update(json.dumps([name, pixels.shape]).encode() + pixels.astype("<f4").tobytes())
        for name, part in self.design.arrays().items():
            digest.update(name.encode() + part.astype("<i8").tobytes())
        return digest.hexdigest()


def rows_held_out(rows: int, columns: int, share: float) -> int:
    if not 1 <= (count := round(share * rows)) <= rows - columns - 2:
        raise InputError(f"Holding out {share:g} of {rows} rows leaves too few on one side. Change `held_out`.")
    return count


def split_rows(dataset: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset]:
    """The rows to fit on, and that share of them held out."""
    count = rows_held_out(dataset.rows, len(dataset.names), share)
    is_held = stream(seed, "held-out rows").permutation(dataset.rows) < count
    return dataset.take(~is_held), dataset.take(is_held)


def standardised(values: np.ndarray) -> np.ndarray:
    """Columns with mean 0 and sample standard deviation 1; a constant column becomes zeros."""
    centred = values - values.mean(axis=0)
    spread = centred.std(axis=0, ddof=1)
    return centred / np.where(spread > 0, spread, 1.0)


def mean_ranks(values: np.ndarray) -> np.ndarray:
    """SciPy's `rankdata` down each column, in a fifth of its time where there are no ties."""
    columns = np.ascontiguousarray(values.T).reshape(-1, len(values))
    ranks = np.empty(columns.shape)
    for found, column, order in zip(ranks, columns, np.argsort(columns), strict=True):
        ordered = column[order]
        if (ordered[1:] > ordered[:-1]).all():
            found[order] = np.arange(1, len(column) + 1)
        else:
            found[order] = (ordered.searchsorted(ordered) + ordered.searchsorted(ordered, "right") + 1) / 2
    return ranks.T.reshape(values.shape)


def correlation_root(values: np.ndarray) -> np.ndarray:
    """The upper triangular R with R.T @ R the correlation matrix. It keeps digits that the matrix itself loses."""
    return np.asarray(np.linalg.qr(standardised(values) / np.sqrt(len(values) - 1), mode="r"))

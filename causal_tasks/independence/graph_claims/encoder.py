"""This module finds the rows that a test can use, and encodes the test's columns on those rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.independence.graph_claims.variables import Column, Variable

ColumnPair = tuple[int, int]
# A set of rows is a number with a bit for each row, which is quick to intersect and can be a key.
RowSet = int

# A column is sorted once, and is encoded anew for each set of usable rows.
_ENCODED_BYTES_PER_ROW = 33
_CACHED_ENCODINGS_PER_COLUMN = 4
# The ends that are regressed together take about this much memory at most.
_TARGET_BYTES = 48 << 20


class Encoder:
    """An `Encoder` gives each test the rows that are complete for it and in which neither of its ends was set.

    Args:
        dataset: The table.
        cache_bytes: The memory for sorted and encoded columns.

    Attributes:
        get_variable: A function that returns a column, as it is encoded on a set of rows.
    """

    def __init__(self, dataset: Dataset, cache_bytes: int) -> None:
        self._dataset = dataset
        columns = range(len(dataset.names))
        find_usable_rows = dataset.design.find_usable_rows
        self._all_rows = (1 << dataset.rows) - 1
        self._condition_rows = [_pack(find_usable_rows(dataset.rows, [column], [])) for column in columns]
        self._end_rows = [_pack(find_usable_rows(dataset.rows, [column], [column])) for column in columns]

        affordable_count = cache_bytes // (_ENCODED_BYTES_PER_ROW * dataset.rows)
        useful_count = _CACHED_ENCODINGS_PER_COLUMN * len(columns)
        cached_count = min(affordable_count, useful_count)
        self.get_variable = lru_cache(cached_count)(self._encode_column)
        self._get_column = lru_cache(cached_count)(self._make_column)
        self._get_mask = lru_cache(1)(self._unpack)

    def group_by_rows(self, pairs: Sequence[ColumnPair], conditions: Sequence[int]) -> dict[RowSet, list[ColumnPair]]:
        """Return the pairs under the rows that their tests can use."""
        complete_rows = self._all_rows
        for column in conditions:
            complete_rows &= self._condition_rows[column]
        groups = defaultdict(list)
        for x, y in pairs:
            groups[complete_rows & self._end_rows[x] & self._end_rows[y]].append((x, y))
        return groups

    def split_into_batches(
        self, pairs: Sequence[ColumnPair], row_set: RowSet
    ) -> Iterator[tuple[list[ColumnPair], dict[int, Variable]]]:
        """Yield batches of pairs whose ends fit into memory together, each with those ends."""
        max_features = _TARGET_BYTES // (np.dtype(float).itemsize * row_set.bit_count())
        batch: list[ColumnPair] = []
        ends: dict[int, Variable] = {}
        feature_count = 0
        for pair in pairs:
            new_columns = [column for column in pair if column not in ends]
            if batch and new_columns and feature_count >= max_features:
                yield batch, ends
                batch = []
                ends = {}
                feature_count = 0
                new_columns = list(pair)
            for column in new_columns:
                ends[column] = self.get_variable(column, row_set)
                feature_count += ends[column].feature_count
            batch.append(pair)
        yield batch, ends

    def _make_column(self, column: int) -> Column:
        return Column(self._dataset.values[:, column], self._dataset.names[column] in self._dataset.levels)

    def _encode_column(self, column: int, row_set: RowSet) -> Variable:
        return self._get_column(column).encode(self._get_mask(row_set))

    def _unpack(self, row_set: RowSet) -> np.ndarray:
        rows = self._dataset.rows
        packed = np.frombuffer(row_set.to_bytes(rows // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, count=rows, bitorder="little").view(bool)


def _pack(mask: np.ndarray) -> RowSet:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")

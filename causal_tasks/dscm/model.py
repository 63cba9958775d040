"""This module holds the fitted model that users query with DataFrames."""

import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from causal_tasks.dscm.cells import decode_column, encode_column
from causal_tasks.dscm.equations import Equations
from causal_tasks.dscm.extrapolation import check_interventions_are_possible, judge_extrapolation
from causal_tasks.dscm.fitting import Fit
from causal_tasks.dscm.storage.serialisation import deserialise_model, serialise_model
from causal_tasks.dscm.structure.variables import check_can_be_set
from causal_tasks.dscm.verdict.results import Verdict
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph
from causal_tasks.io.text import read_bytes, write_bytes
from causal_tasks.names import NameMatcher, tidy
from causal_tasks.randomness import check_seed
from causal_tasks.runtime.torch_runs import use_one_thread

_logger = logging.getLogger(__name__)


class Model:
    """A `Model` is a fitted deep structural causal model. `fit` and `load` return one.

    Its `variables` give each node's `type` and `levels`, in causal order. Wherever a method takes `do`, that argument
    maps nodes to one value, or to one value for each row. `counterfactual` also takes a function of the node's column.
    `extrapolate` asks for an answer however far from the data the intervention leads.

    Rows may have gaps, in any column but an image's.

    Raises:
        BeyondData: If an intervention leads so far from the data that its answer would rest on nothing.
        InputError: If a method is given rows or interventions that do not suit the model's nodes.

    Example:
        >>> model = causal_tasks.dscm.fit(frame, [("x", "y"), ("y", "z")], form="linear")
        >>> round((model.counterfactual(frame, do={"x": frame.x + 1}).z - frame.z).mean())
        1
    """

    def __init__(self, fit: Fit, warn: Callable[[str], object] = _logger.warning) -> None:
        self._fit = fit
        self._warn = warn
        self._equations = Equations(fit)
        self._nodes = self._equations.nodes
        self.variables = {node.name: fit.mechanisms[node.name].child for node in self._nodes}

    @property
    def graph(self) -> Graph:
        """This is the graph that the model was fitted to."""
        return self._fit.description.to_graph()

    def summary(self) -> pd.DataFrame:
        """Return a row for each node, with its held-out `log_likelihood` in nats per row and its standard error.

        `rows` counts the table's rows that are complete for the node and its parents.
        """
        rows = []
        for node in self._nodes:
            rows.append(
                {
                    "node": node.name,
                    "type": self.variables[node.name].type,
                    "parents": ", ".join(node.parents),
                    "chain": node.chain or "",
                    "log_likelihood": self._fit.compute_held_out_likelihoods(node.name).mean(),
                    "standard_error": self._fit.compute_standard_error(node.name),
                    "training_log_likelihood": self._fit.compute_training_likelihood(node.name),
                    "epochs": len(self._fit.mechanisms[node.name].losses) - 1,
                    "rows": self._fit.complete_rows.get(node.name),
                }
            )
        return pd.DataFrame(rows).set_index("node")

    def verdict(self, frame: pd.DataFrame) -> Verdict:
        """Judge each node on the held-out rows: its likelihood beside two baselines', its calibration and its noise.

        `frame` must be the table that the model was fitted to. Print the verdict, or call its `to_frame`.
        """
        from causal_tasks.dscm.verdict.judging import judge_fit

        names = {label: name for name, label in self._match_columns(frame).items()}
        return judge_fit(self._fit, frame.loc[:, frame.columns.isin(names)].rename(columns=names))

    def log_likelihood(self, frame: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
        """Return the log-likelihood of each node in each row of `frame`, given the node's parents.

        The sum of a row is its joint log-likelihood. The figure for an image is a lower bound.

        A missing cell has NaN, and the row's sum is then the log-likelihood of the cells that it has. A node whose
        parent is missing is scored given the observed cells earlier in `variables`, by a simulation under `seed`.
        """
        cells = self._encode_frame(frame)
        with use_one_thread():
            if _has_gaps(cells):
                from causal_tasks.dscm.gaps.inference import compute_observed_log_probs

                log_probs = compute_observed_log_probs(self._equations, cells, check_seed(seed))
            else:
                log_probs = self._equations.compute_log_probs(cells)
        return pd.DataFrame({name: log_probs[name].numpy() for name in self.variables}, index=frame.index)

    def sample(
        self, rows: int, do: Mapping[str, Any] | None = None, seed: int = 0, *, extrapolate: bool = False
    ) -> pd.DataFrame:
        """Draw that many new rows, from the observational distribution or under the intervention `do`."""
        _check_count("rows", rows)
        index = pd.RangeIndex(rows)
        with use_one_thread():
            noise = self._equations.draw_noise(rows, check_seed(seed))
            set_values = self._encode_interventions(do or {}, index)
            values = self._equations.predict(noise, set_values)
            self._check_extrapolation(values, set_values, extrapolate)
        columns = {
            name: decode_column(variable, values[name].numpy(), index) for name, variable in self.variables.items()
        }
        return pd.DataFrame(columns)

    def impute(self, frame: pd.DataFrame, seed: int = 0, draws: int = 1) -> pd.DataFrame:
        """Return `frame` with a draw in each gap, from the model's posterior given all that the row has.

        With several `draws`, that many completed copies of `frame` follow each other. The first is the one that
        `counterfactual` starts from under the same `seed`.
        """
        _check_count("draws", draws)
        cells = self._encode_frame(frame)
        labels = self._match_columns(frame)
        filled = frame.iloc[np.tile(np.arange(len(frame)), draws)].copy()
        for name, values in self._draw_missing_cells(cells, draws, seed).items():
            like = self._get_cells(frame, name, labels[name])
            filled[labels[name]] = decode_column(self.variables[name], values.flatten().numpy(), filled.index, like)
        return filled

    def counterfactual(
        self, frame: pd.DataFrame, do: Mapping[str, Any], seed: int = 0, *, extrapolate: bool = False
    ) -> pd.DataFrame:
        """Return the rows of `frame` as they would have been under the intervention `do`.

        Columns that the model lacks, and nodes that `do` cannot reach, stay as they are. The noise of a category or a
        count is not determined by its value, so its counterfactual is a draw under `seed`.

        A row's gaps are first filled as by `impute`. A gap that `do` can reach then gets its counterfactual, and any
        other stays a gap. To change a value that may be missing, give a function, such as `lambda age: age + 5`.
        """
        cells = self._encode_frame(frame)
        labels = self._match_columns(frame)
        inferred = self._draw_missing_cells(cells, 1, seed)
        observed = cells | {name: values[0] for name, values in inferred.items()}
        set_values = self._encode_interventions(do, frame.index, observed)
        reached = self._fit.description.find_descendants(set_values).union(set_values)
        if warning := self._fit.description.describe_guessed_directions(set_values):
            self._warn(warning)
        with use_one_thread():
            noise = self._equations.abduct(observed, check_seed(seed))
            values = self._equations.predict(noise, set_values, observed)
            self._check_extrapolation(values, set_values, extrapolate)
        changed = frame.copy()
        for name, variable in self.variables.items():
            if not values[name].isfinite().all():
                raise InputError(self._explain_non_finite(name, observed))
            if name in reached and not torch.equal(values[name], cells[name]):
                like = self._get_cells(frame, name, labels[name])
                changed[labels[name]] = decode_column(variable, values[name].numpy(), frame.index, like)
        return changed

    def pyro_model(self, rows: int = 1) -> dict[str, Tensor]:
        """Run the model in Pyro, with a sample site for each node in a plate "rows", and return the sites' values.

        A category is given as the position of its level.
        """
        from causal_tasks.dscm.pyro_sites import sample_sites

        if self._fit.has_image_parent():
            raise InputError("A model in which an image is a parent has no Pyro model. Use `sample`.")
        return sample_sites(self._equations, rows)

    @property
    def losses(self) -> dict[str, np.ndarray]:
        """These arrays hold each node's training and validation loss, before training and after each epoch."""
        return {name: self._fit.mechanisms[name].losses for name in self.variables}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, without pickle."""
        write_bytes(Path(path).expanduser(), serialise_model(self._fit))

    def _match_columns(self, frame: pd.DataFrame) -> dict[str, Any]:
        """Return the label of each node's column, as `frame` spells it."""
        if not isinstance(frame, pd.DataFrame) or frame.empty:
            raise InputError("`frame` must be a pandas DataFrame with at least one row.")
        columns = [tidy(label) for label in frame.columns]
        matcher = NameMatcher(columns)
        matches = {name: matcher.require(name, "The model", "the table") for name in self.variables}
        for column in matches.values():
            if columns.count(column) > 1:
                raise InputError(f"Two columns are named {column!r}. Rename one.")
        return {name: frame.columns[columns.index(column)] for name, column in matches.items()}

    def _encode_frame(self, frame: pd.DataFrame) -> dict[str, Tensor]:
        """Return each node's values, with NaN in a gap."""
        cells = {}
        for name, label in self._match_columns(frame).items():
            column = self._get_cells(frame, name, label)
            cells[name] = torch.tensor(encode_column(self.variables[name], column, f"Column {name!r}", allow_gaps=True))
        return cells

    def _get_cells(self, frame: pd.DataFrame, name: str, label: Any) -> pd.Series:
        """Return a node's column, in which a code that stood for a gap in the model's own table is a gap too."""
        codes = (self._fit.missing_codes or {}).get(name)
        return frame[label].mask(frame[label].isin(codes)) if codes else frame[label]

    def _draw_missing_cells(self, cells: Mapping[str, Tensor], draws: int, seed: int) -> dict[str, Tensor]:
        """Return the completed values of each node that has a gap, as draws x rows. Only gaps need Pyro."""
        if not _has_gaps(cells):
            return {}
        from causal_tasks.dscm.gaps.inference import draw_missing_cells

        with use_one_thread():
            return draw_missing_cells(self._equations, cells, draws, check_seed(seed))

    def _encode_interventions(
        self, do: Mapping[str, Any], index: pd.Index, observed: Mapping[str, Tensor] | None = None
    ) -> dict[str, Tensor]:
        if not isinstance(do, Mapping):
            raise InputError(f"`do` must map nodes to values, such as {{'age': 70}}, got {do!r}.")
        matcher = NameMatcher(self.variables)
        set_values = {}
        for name, value in do.items():
            variable = self.variables[matcher.require(tidy(name), "`do`", "the model")]
            check_can_be_set(variable)
            if not callable(value):
                cells = _expand_to_rows(name, value, index)
            elif observed is not None:
                column = decode_column(variable, observed[variable.name].numpy(), index)
                cells = _expand_to_rows(name, value(column), index)
            else:
                raise InputError(f"`do` gives {name!r} a function, but new rows have no values for it to change.")
            set_values[variable.name] = torch.tensor(encode_column(variable, cells, "`do`"))
        check_interventions_are_possible(self._fit, set_values)
        return set_values

    def _check_extrapolation(self, values: Mapping[str, Tensor], do: Mapping[str, Tensor], allow: bool) -> None:
        for warning in judge_extrapolation(self._fit, values, do, allow):
            self._warn(warning)

    def _explain_non_finite(self, name: str, observed: Mapping[str, Tensor]) -> str:
        for other, variable in self.variables.items():
            if not variable.is_number:
                continue
            values = observed[other].numpy()
            support = variable.support
            beyond = values[~variable.contains(values) & ((values <= support.lower) | (values >= support.upper))]
            if len(beyond) and support.lower == 0 and beyond[0] <= 0:
                return (
                    f"Column {other!r} holds {beyond[0]:g}, but the model takes it to be positive. "
                    "Fit again with `positive: false` in its description."
                )
            if len(beyond):
                return (
                    f"Column {other!r} holds {beyond[0]:g}, but the model keeps it between {support.lower:g} and "
                    f"{support.upper:g}. Fit again with wider `bounds` in its description."
                )
        return f"The intervention is so far outside the data that {name!r} overflows."


def _expand_to_rows(name: str, value: Any, index: pd.Index) -> pd.Series:
    """Return an intervention's value in each row. A Series with a unique index is aligned by that index."""
    if isinstance(value, pd.Series) and not value.index.equals(index) and value.index.is_unique:
        value = value.reindex(index)
    cells = [value] * len(index) if np.ndim(value) == 0 else list(value)
    if len(cells) != len(index) or np.ndim(value) > 1:
        raise InputError(f"`do` gives {name!r} {np.size(value)} values for {len(index)} rows.")
    expanded = pd.Series(cells, index=index, dtype=object)
    if np.ndim(value) and expanded.isna().any():
        raise InputError(
            f"`do` has no value for {name!r} in {index.name or 'row'} {expanded.isna().idxmax()}. To change a value "
            f"that may be missing, give a function, as in {{{name!r}: lambda values: values + 5}}."
        )
    return expanded


def _has_gaps(cells: Mapping[str, Tensor]) -> bool:
    return any(values.isnan().any() for values in cells.values())


def _check_count(name: str, count: Any) -> None:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"`{name}` must be a whole number of 1 or more, got {count!r}.")


def load(path: str | os.PathLike[str]) -> Model:
    """Load a model that `Model.save`, the command `fit` or a sweep wrote.

    Args:
        path: The model's file.

    Returns:
        The fitted model.

    Raises:
        InputError: If the file is not a model, or is of a newer format.

    Example:
        >>> causal_tasks.dscm.fit(frame, [("x", "y")], form="linear").save("model.dscm")
        >>> causal_tasks.dscm.load("model.dscm").graph.arrows
        [('x', 'y')]
    """
    content = read_bytes(Path(path).expanduser())
    return Model(deserialise_model(content, str(path)))

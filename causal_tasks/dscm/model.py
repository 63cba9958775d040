"""A fitted model, for use with DataFrames."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from causal_tasks.dscm.cells import cells_of, numbers_in
from causal_tasks.dscm.equations import Equations
from causal_tasks.dscm.fitting import Fit
from causal_tasks.dscm.storage.serialisation import model_bytes, model_from
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph
from causal_tasks.io.text import read_bytes, write_bytes
from causal_tasks.names import NameMatcher, tidy
from causal_tasks.randomness import check_seed
from causal_tasks.runtime.torch_runs import one_thread

_logger = logging.getLogger(__name__)


class Model:
    """Made by `fit` or `load`. `variables` has each node's `type` and `levels`, in causal order.

    `do` maps nodes to one value, or to one for each row.

    Raises:
        InputError: From any method, for rows or interventions that do not fit its nodes.

    Example:
        >>> model = causal_tasks.dscm.fit(frame, [("x", "y"), ("y", "z")], form="linear")
        >>> round((model.counterfactual(frame, do={"x": frame.x + 1}).z - frame.z).mean())
        1
    """

    def __init__(self, fit: Fit) -> None:
        self._fit, self._equations = fit, Equations(fit)
        ordered = [node.name for chain in self._equations.components for node in chain]
        self.variables = {name: fit.mechanisms[name].child for name in ordered}

    @property
    def graph(self) -> Graph:
        """The graph that it was fitted to."""
        return self._fit.description.graph()

    def summary(self) -> pd.DataFrame:
        """A row for each node, with its held-out `log_likelihood` in nats a row, and that mean's standard error."""
        fit, rows = self._fit, []
        for node in (node for chain in self._equations.components for node in chain):
            scores = fit.held_out(node.name)
            structure = node.name, self.variables[node.name].type, ", ".join(node.parents), node.chain or ""
            figures = scores.mean(), scores.std(ddof=1) / len(scores) ** 0.5, fit.in_sample(node.name)
            rows.append((*structure, *figures, len(fit.mechanisms[node.name].losses) - 1))
        figure_names = ["log_likelihood", "standard_error", "training_log_likelihood", "epochs"]
        return pd.DataFrame(rows, columns=["node", "type", "parents", "chain", *figure_names]).set_index("node")

    def log_likelihood(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Of each node in each row, given its parents; a row's sum is its joint one. An image's is a lower bound."""
        with one_thread():
            scores = self._equations.log_probs(self._values(frame))
        return pd.DataFrame({name: scores[name].numpy() for name in self.variables}, index=frame.index)

    def sample(self, rows: int, do: Mapping[str, Any] | None = None, seed: int = 0) -> pd.DataFrame:
        """New rows, from the observational distribution or under an intervention."""
        if isinstance(rows, bool) or not isinstance(rows, int | np.integer) or rows < 1:
            raise InputError(f"`rows` must be a whole number of 1 or more, got {rows!r}.")
        index = pd.RangeIndex(rows)
        with one_thread():
            noise = self._equations.draw_noise(rows, check_seed(seed))
            values = self._equations.predict(noise, self._interventions(do or {}, index))
        return pd.DataFrame({name: cells_of(v, values[name].numpy(), index) for name, v in self.variables.items()})

    def counterfactual(self, frame: pd.DataFrame, do: Mapping[str, Any], seed: int = 0) -> pd.DataFrame:
        """These rows as they would have been under `do`. Other columns, and all that `do` cannot reach, stay.

        The noise of a category or a count is not determined by its value, so its counterfactual is a draw under `seed`.
        """
        observed, labels = self._values(frame), self._labels(frame)
        settings = self._interventions(do, frame.index)
        if guesses := self._fit.description.guesses_behind(settings):
            _logger.warning(guesses)
        with one_thread():
            values = self._equations.predict(self._equations.abduct(observed, check_seed(seed)), settings, observed)
        changed = frame.copy()
        for name, variable in self.variables.items():
            if not values[name].isfinite().all():
                raise InputError(self._why_not_finite(name, observed))
            if not torch.equal(values[name], observed[name]):
                changed[labels[name]] = cells_of(variable, values[name].numpy(), frame.index, frame[labels[name]])
        return changed

    def pyro_model(self, rows: int = 1) -> dict[str, Tensor]:
        """A Pyro model with a sample site for each node, in a plate "rows". A category is its level's position."""
        from causal_tasks.dscm.pyro_sites import sample_sites

        if self._fit.image_parents():
            raise InputError("A model in which an image is a parent has no Pyro model. Use `sample`.")
        return sample_sites(self._equations, rows)

    @property
    def losses(self) -> dict[str, np.ndarray]:
        """Each node's training and validation loss, before training and after each epoch."""
        return {name: self._fit.mechanisms[name].losses for name in self.variables}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to one file, without pickle."""
        write_bytes(Path(path).expanduser(), model_bytes(self._fit))

    def _labels(self, frame: pd.DataFrame) -> dict[str, Any]:
        if not isinstance(frame, pd.DataFrame) or frame.empty:
            raise InputError("`frame` must be a pandas DataFrame with at least one row.")
        columns = [tidy(label) for label in frame.columns]
        found = {name: NameMatcher(columns).require(name, "The model", "the table") for name in self.variables}
        for name in (name for name in found.values() if columns.count(name) > 1):
            raise InputError(f"Two columns are named {name!r}. Rename one.")
        return {name: frame.columns[columns.index(column)] for name, column in found.items()}

    def _values(self, frame: pd.DataFrame) -> dict[str, Tensor]:
        columns = {name: frame[label] for name, label in self._labels(frame).items()}
        return {n: torch.tensor(numbers_in(self.variables[n], cells, f"Column {n!r}")) for n, cells in columns.items()}

    def _interventions(self, do: Mapping[str, Any], index: pd.Index) -> dict[str, Tensor]:
        if not isinstance(do, Mapping):
            raise InputError(f"`do` must map nodes to values, such as {{'age': 70}}, got {do!r}.")
        matcher, found = NameMatcher(self.variables), {}
        for given, value in do.items():
            variable = self.variables[matcher.require(tidy(given), "`do`", "the model")]
            if variable.shape:
                raise InputError(f"The image {variable.name!r} cannot be set. Intervene on its causes.")
            if isinstance(value, pd.Series) and not value.index.equals(index) and value.index.is_unique:
                value = value.reindex(index)
            cells = [value] * len(index) if np.ndim(value) == 0 else list(value)
            if len(cells) != len(index) or np.ndim(value) > 1:
                raise InputError(f"`do` gives {given!r} {np.size(value)} values for {len(index)} rows.")
            found[variable.name] = torch.tensor(numbers_in(variable, pd.Series(cells, index, object), "`do`"))
        return found

    def _why_not_finite(self, name: str, observed: Mapping[str, Tensor]) -> str:
        for other, variable in self.variables.items():
            if variable.positive and (least := float(observed[other].min())) <= 0:
                fix = "Fit again with `positive: false` in its description."
                return f"Column {other!r} holds {least:g}, but the model takes it to be positive. {fix}"
        return f"The intervention is so far outside the data that {name!r} overflows."


def load(path: str | os.PathLike[str]) -> Model:
    """A model that `Model.save`, the command `fit` or a sweep wrote.

    Args:
        path: Its file.

    Returns:
        The model.

    Raises:
        InputError: If the file is not a model, or is of a newer format.

    Example:
        >>> causal_tasks.dscm.fit(frame, [("x", "y")], form="linear").save("model.dscm")
        >>> causal_tasks.dscm.load("model.dscm").graph.arrows
        [('x', 'y')]
    """
    return Model(model_from(read_bytes(Path(path).expanduser()), str(path)))

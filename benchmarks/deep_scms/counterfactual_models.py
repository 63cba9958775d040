"""These models answer counterfactual questions: ours, its peers, and a baseline that changes nothing."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import torch

from causal_tasks import InputError, dscm

Edges = Sequence[tuple[str, str]]

# The network, the learning rate, its decay and the limit on epochs are those of the causal flows' authors.
_HIDDEN_UNITS = (32, 32, 32)
_LEARNING_RATE = 1e-3
_DECAY = 0.95
_DECAY_PATIENCE = 60
_MAX_EPOCHS = 1000
_VALIDATION_SHARE = 0.1
# The authors take five steps in an epoch of 20,000 rows. This size keeps about that many in a few thousand.
_BATCH_SIZE = 512
# This is the patience that the authors' settings give for early stopping.
_PATIENCE = 100


class Unchanged:
    """`Unchanged` answers that an intervention changes no other node. It also shows what every model offers.

    Attributes:
        refusals: The number of questions that the model answered only when it was told to extrapolate.
    """

    refusals = 0

    def __init__(self, frame: pd.DataFrame, edges: Edges, seed: int) -> None:
        """Fit the model to a table whose columns are in causal order."""

    def answer(self, rows: pd.DataFrame, node: str, value: float) -> pd.DataFrame:
        """Return the rows as they would have been, had `node` been set to `value`."""
        return rows.assign(**{node: value})


class DeepScm(Unchanged):
    """`DeepScm` is our model, at its defaults."""

    def __init__(self, frame: pd.DataFrame, edges: Edges, seed: int) -> None:
        self._model = dscm.fit(frame, list(edges), seed, device="cpu")

    def answer(self, rows: pd.DataFrame, node: str, value: float) -> pd.DataFrame:
        """Return the counterfactual rows, and count it if the model has to be told to extrapolate."""
        try:
            return self._model.counterfactual(rows, {node: value})
        except InputError as error:
            if "extrapolate" not in str(error):
                raise
            self.refusals += 1
            return self._model.counterfactual(rows, {node: value}, extrapolate=True)


class CausalFlow(Unchanged):
    """`CausalFlow` is a flow of the package `causalflows`, of one layer that is masked by the graph."""

    def __init__(self, architecture: str, frame: pd.DataFrame, edges: Edges, seed: int) -> None:
        from causalflows import flows

        self._means = frame.mean()
        self._spreads = frame.std()
        adjacency = torch.eye(frame.shape[1], dtype=torch.bool)
        for parent, child in edges:
            adjacency[frame.columns.get_loc(child), frame.columns.get_loc(parent)] = True
        torch.manual_seed(seed)
        self._flow = getattr(flows, architecture)(
            frame.shape[1], adjacency=adjacency, hidden_features=_HIDDEN_UNITS, activation=torch.nn.ELU
        )
        self._train(self._standardise(frame))

    def answer(self, rows: pd.DataFrame, node: str, value: float) -> pd.DataFrame:
        """Return the counterfactual rows, in the units of the data."""
        position = rows.columns.get_loc(node)
        standard_value = float((value - self._means[node]) / self._spreads[node])
        with torch.no_grad():
            answers = self._flow().compute_counterfactual(self._standardise(rows), position, standard_value)
        return pd.DataFrame(answers.numpy(), columns=rows.columns) * self._spreads + self._means

    def _standardise(self, frame: pd.DataFrame) -> torch.Tensor:
        return torch.tensor(((frame - self._means) / self._spreads).to_numpy(), dtype=torch.float32)

    def _train(self, rows: torch.Tensor) -> None:
        """Maximise the likelihood, and keep the weights of the epoch that was best on the validation rows."""
        validation_count = round(_VALIDATION_SHARE * len(rows))
        validation_rows = rows[:validation_count]
        training_rows = rows[validation_count:]
        batch_count = math.ceil(len(training_rows) / _BATCH_SIZE)
        optimiser = torch.optim.Adam(self._flow.parameters(), lr=_LEARNING_RATE)
        schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=_DECAY, patience=_DECAY_PATIENCE)
        best_loss = math.inf
        best_epoch = 0
        best_weights = copy.deepcopy(self._flow.state_dict())
        for epoch in range(_MAX_EPOCHS):
            for batch in training_rows[torch.randperm(len(training_rows))].tensor_split(batch_count):
                optimiser.zero_grad()
                self._compute_loss(batch).backward()
                optimiser.step()
            with torch.no_grad():
                loss = float(self._compute_loss(validation_rows))
            schedule.step(loss)
            if loss < best_loss:
                best_loss = loss
                best_epoch = epoch
                best_weights = copy.deepcopy(self._flow.state_dict())
            elif epoch - best_epoch >= _PATIENCE:
                break
        self._flow.load_state_dict(best_weights)

    def _compute_loss(self, rows: torch.Tensor) -> torch.Tensor:
        return -self._flow().log_prob(rows).mean()


class Gcm(Unchanged):
    """`Gcm` is DoWhy's invertible model, with the mechanisms that it assigns by default."""

    def __init__(self, frame: pd.DataFrame, edges: Edges, seed: int) -> None:
        from dowhy import gcm

        gcm.config.disable_progress_bars()
        # Work in other processes would escape the measurement of CPU time.
        gcm.config.set_default_n_jobs(1)
        gcm.util.general.set_random_seed(seed)
        self._model = gcm.InvertibleStructuralCausalModel(nx.DiGraph(edges))
        gcm.auto.assign_causal_mechanisms(self._model, frame)
        gcm.fit(self._model, frame)

    def answer(self, rows: pd.DataFrame, node: str, value: float) -> pd.DataFrame:
        """Return the counterfactual rows, which keep each node's residual."""
        from dowhy import gcm

        return gcm.counterfactual_samples(self._model, {node: lambda _: np.float64(value)}, observed_data=rows)


OURS = "ours"
UNCHANGED = "unchanged"
MODELS: dict[str, Callable[[pd.DataFrame, Edges, int], Unchanged]] = {
    OURS: DeepScm,
    "affine flow": partial(CausalFlow, "CausalMAF"),
    "spline flow": partial(CausalFlow, "CausalNSF"),
    "gcm": Gcm,
    UNCHANGED: Unchanged,
}

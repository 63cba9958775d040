"""This module fits a deep SCM with a given graph to one data set."""

import logging
import threading
import time
from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple

import numpy as np
import pandas as pd

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.simulation.builtin_scms import find_scm
from causal_tasks.dscm.fitting import Fit, Fitter
from causal_tasks.dscm.interventions import encode_interventions, parse_interventions
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.storage.serialisation import MODEL_FILE, serialise_model
from causal_tasks.dscm.structure.description import Description, Node
from causal_tasks.dscm.verdict.results import CALIBRATION_FILE, VERDICT_TABLE_FILE, VERDICT_TEXT_FILE, Verdict
from causal_tasks.errors import InputError
from causal_tasks.evaluation.metrics import Scores, score
from causal_tasks.graphs.graph import Graph
from causal_tasks.io.cells import format_frame_csv
from causal_tasks.libraries import find_version, list_loaded_versions
from causal_tasks.records import Outcome
from cluster.task import Services
from sweeps.tasks.data import TrialData
from sweeps.tasks.trial import Trial

# Raise this when a fit with `do` reports other figures.
COUNTERFACTUALS_VERSION = 2
_MAX_PLOTTED_SAMPLES = 2000
# Fits share a process, and Matplotlib's fonts serve one thread at a time.
_drawing_lock = threading.Lock()
_logger = logging.getLogger(__name__)


class _Counterfactuals(NamedTuple):
    """`_Counterfactuals` hold the rows before and after a fit's `do`, with its mean effects and their metrics."""

    compared_rows: dict[str, pd.DataFrame]
    effects: pd.DataFrame
    metrics: dict[str, float]
    warnings: list[str]


@dataclass(slots=True, eq=False, kw_only=True)
class FitTrial(Trial):
    """A `FitTrial` fits one graph to one data set. It holds no worker, and waits while trainers fit its families.

    Attributes:
        has_pictures: Whether to plot the fit. Only the first seed does, since pictures can take longer than the fit.
    """

    kind = "fit"
    has_pictures: bool = False

    def compute_outcome(self, services: Services) -> Outcome:
        """Fit the model, score and judge it, and compute the counterfactuals that `do` asks for."""
        data: TrialData = services.get_value(self.needs[0])
        # The first fit in a process would otherwise be charged the seconds that torch takes to load.
        with services.untimed():
            import_module("causal_tasks.dscm.model")
        started = time.time()
        description = self._build_description(data.truth)
        fitter = Fitter(data.dataset, Training(**self.parameters["training"]), self.seed, services.train)
        fit = fitter.fit(description)

        graph = description.to_graph()
        scores = Scores()
        if data.truth and data.truth.nodes == graph.nodes:
            scores = score(graph, data.truth)
        metrics = fit.compute_likelihoods() | scores.values | fitter.get_metrics()
        metrics |= {"rows": data.dataset.rows, "seconds": time.time() - started}
        files = {MODEL_FILE: serialise_model(fit)}
        notes = [fit.describe_gaps()] if fit.has_gaps else []
        compared_rows = None
        if self.parameters["do"]:
            try:
                counterfactuals = self._compute_counterfactuals(fit, data.dataset)
            except InputError as error:
                # The model and its likelihoods stand, whether or not it can answer this question.
                refusal = f"do({', '.join(self.parameters['do'])}) was refused, so the fit has no effects. {error}"
                warnings = [refusal]
            else:
                compared_rows = counterfactuals.compared_rows
                files["effects.csv"] = format_frame_csv(counterfactuals.effects).encode()
                metrics |= counterfactuals.metrics
                warnings = counterfactuals.warnings
            for warning in warnings:
                _logger.warning("%s: %s", self.labels.dataset, warning)
            notes += warnings
        if "verdict" in self.parameters.get("versions", {}):
            # The baselines are not the fit's work, and their time depends on what other fits have left in their cache.
            with services.untimed():
                verdict = self._judge(fit, data.dataset)
                metrics |= verdict.compute_metrics()
                files |= self._make_verdict_files(verdict)
        if self.has_pictures:
            with services.untimed():
                files |= self._draw_pictures(fit, data.dataset, compared_rows)

        software = list_loaded_versions() | {"torch": find_version("torch")}
        return Outcome(
            status="ok",
            started=started,
            finished=time.time(),
            metrics=metrics,
            undefined=scores.undefined,
            graph=graph,
            steps=fit.list_epoch_losses(),
            software=software,
            files=files,
            notes=notes,
        )

    def _build_description(self, truth: Graph | None) -> Description:
        """Return the model's structure. A trial without `nodes` fits the random graph of its own seed."""
        nodes = self.parameters["nodes"]
        if nodes is None and truth is not None:
            return Description.from_graph(truth)
        guessed_edges = tuple(self.parameters.get("guessed", ()))
        return Description(tuple(Node(**node) for node in nodes), guessed_edges)

    def _judge(self, fit: Fit, dataset: Dataset) -> Verdict:
        from causal_tasks.dscm.model import Model

        return Model(fit).verdict(dataset.to_frame())

    def _make_verdict_files(self, verdict: Verdict) -> dict[str, bytes]:
        """Return the verdict as a table and in words, and as a plot if the trial has pictures."""
        files = {
            VERDICT_TABLE_FILE: format_frame_csv(verdict.to_frame().reset_index()).encode(),
            VERDICT_TEXT_FILE: f"{verdict}\n".encode(errors="replace"),
        }
        if self.has_pictures:
            from dashboards.plots.model_plots import plot_calibration

            with _drawing_lock:
                if picture := plot_calibration(verdict):
                    files[CALIBRATION_FILE] = picture
        return files

    def _compute_counterfactuals(self, fit: Fit, dataset: Dataset) -> _Counterfactuals:
        """Apply `do` to every row. For a built-in SCM, also measure the error against its true counterfactuals."""
        from causal_tasks.evaluation.counterfactual_effects import Counterfactuals

        frame = dataset.to_frame()
        variables = [mechanism.child for mechanism in fit.mechanisms.values()]
        interventions = parse_interventions(self.parameters["do"], frame, fit.description.names)
        answer = Counterfactuals(fit, frame, interventions, self.seed, "extrapolate" in self.parameters)
        rows = answer.rows
        effects = answer.tabulate_effects()
        metrics = {}
        for node, measure, effect in zip(effects.node, effects.measure, effects.effect, strict=True):
            # A categorical node has one measure for each level, named "share of LEVEL".
            level_suffix = measure.replace("share of ", ".") if measure.startswith("share") else ""
            metrics[f"effect.{node}{level_suffix}"] = float(effect)

        scm = self.data.scm
        if scm and self.data.held_out is None:
            encoded = encode_interventions(interventions, dataset, fit.description)
            true_rows = find_scm(scm.name).sample(scm.rows, self.seed, encoded).to_frame()
            for variable in variables:
                name = variable.name
                if not variable.levels and name not in interventions:
                    errors = np.stack(rows[name].to_list()) - np.stack(true_rows[name].to_list())
                    metrics[f"counterfactual_error.{name}"] = float(np.sqrt(np.mean(errors**2)))
        return _Counterfactuals(answer.get_compared_rows(), effects, metrics, answer.warnings)

    def _draw_pictures(self, fit: Fit, dataset: Dataset, compared: dict[str, pd.DataFrame] | None) -> dict[str, bytes]:
        """Plot the model's samples, and any counterfactual rows, beside the data. Return the files by name."""
        from causal_tasks.dscm.model import Model
        from dashboards.plots.model_plots import plot_side_by_side

        frame = dataset.to_frame()
        variables = [mechanism.child for mechanism in fit.mechanisms.values()]
        samples = Model(fit).sample(min(dataset.rows, _MAX_PLOTTED_SAMPLES), seed=self.seed)
        with _drawing_lock:
            frames = {"data": frame, "samples": samples}
            pictures = plot_side_by_side("samples", variables, frames, "The model's samples beside the data")
            if compared is not None:
                title = f"do({', '.join(self.parameters['do'])})"
                pictures |= plot_side_by_side("counterfactuals", variables, compared, title)
        return pictures

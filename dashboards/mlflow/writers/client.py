"""This module writes runs one by one through MLflow's client, which every store takes."""

import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag, ViewType

from causal_tasks.io.text import write_bytes
from dashboards.mlflow import internals
from dashboards.mlflow.files.trial_files import encode_file
from dashboards.mlflow.writers import rows
from dashboards.mlflow.writers.rows import CONTENT_TAG, Changes, RunRows, StoredRun
from dashboards.mlflow.writers.traces import write_traces

_RUNS_PER_SEARCH = 1000


class ClientWriter:
    """A `ClientWriter` takes several calls to write a run. The run is `RUNNING` until the last has been made.

    Args:
        client: An `MlflowClient`.
    """

    def __init__(self, client: Any) -> None:
        self._client = client

    def read_runs(self, experiment_id: str, run_ids: Sequence[str] | None = None) -> list[StoredRun]:
        """Return the runs that sweeps have written to an experiment, deleted or not, or only those with these ids."""
        condition = f"tags.`{CONTENT_TAG}` LIKE '%/%'"
        if run_ids is not None:
            quoted_ids = ", ".join(f"'{run_id}'" for run_id in run_ids)
            condition += f" AND attributes.run_id IN ({quoted_ids})"
        return list(self._search_runs(experiment_id, condition))

    def find_runs(self, experiment_id: str, identity: str) -> list[StoredRun]:
        """Return the runs of an experiment that have this identity, deleted or not."""
        return list(self._search_runs(experiment_id, f"tags.`{CONTENT_TAG}` LIKE '{identity}/%'"))

    def apply(self, experiment_id: str, changes: Changes) -> None:
        """Set the tags and delete the runs that the changes name. New runs need `create_run` and `fill_run`."""
        for run_id, tags in changes.tags.items():
            for name, value in tags.items():
                self._client.set_tag(run_id, name, value)
        for run_id in changes.deleted:
            self._client.delete_run(run_id)

    def create_run(self, experiment_id: str, name: str, start_time: int, tags: Mapping[str, str]) -> StoredRun:
        """Make a run that has only its name and these tags."""
        return _describe_run(self._client.create_run(experiment_id, start_time, dict(tags), name))

    def upload_files(self, artifact_uri: str, files: Mapping[str, str | bytes]) -> None:
        """Store files, given by their paths, at the address of a run's files. The run need not exist yet."""
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                write_bytes(Path(folder, name), encode_file(content))
            internals.open_artifact_repository(artifact_uri, self._client.tracking_uri).log_artifacts(folder)

    def fill_run(
        self, experiment_id: str, run: RunRows, transcript: Sequence[Mapping[str, Any]], overwrites: bool
    ) -> None:
        """Add values and traces to a run that exists, and give it its status. Doing so again doubles nothing.

        Args:
            experiment_id: The id of the run's experiment.
            run: What to write.
            transcript: The run's exchanges with an LLM.
            overwrites: Whether the metrics take the place of earlier ones at the same steps. They then get the present
                time, since MLflow shows the latest.
        """
        timestamp = round(time.time() * 1000) if overwrites else run.start_time
        self._client.log_batch(
            run.run_id,
            metrics=[Metric(name, value, timestamp, step) for name, value, step in run.metrics],
            params=[Param(name, value) for name, value in run.parameters.items()],
            tags=[RunTag(name, value) for name, value in run.tags.items()],
        )
        if run.dataset:
            dataset = Dataset(*run.dataset, rows.DATASET_SOURCE_TYPE, rows.DATASET_SOURCE)
            input_tags = [InputTag(name, value) for name, value in rows.DATASET_TAGS.items()]
            self._client.log_inputs(run.run_id, [DatasetInput(dataset, input_tags)])
        if transcript:
            write_traces(self._client.tracking_uri, experiment_id, run, transcript)
        if run.end_time is not None:
            # This comes last, because any status but RUNNING says that the run is whole.
            self._client.set_terminated(run.run_id, run.status, run.end_time)

    def _search_runs(self, experiment_id: str, condition: str) -> Iterator[StoredRun]:
        token = None
        while True:
            page = self._client.search_runs(
                [experiment_id], condition, ViewType.ALL, _RUNS_PER_SEARCH, page_token=token
            )
            yield from map(_describe_run, page)
            token = page.token
            if not token:
                return


def _describe_run(mlflow_run: Any) -> StoredRun:
    info = mlflow_run.info
    return StoredRun.from_tags(
        mlflow_run.data.tags,
        run_id=info.run_id,
        name=info.run_name,
        status=info.status,
        start_time=info.start_time,
        artifact_uri=info.artifact_uri,
        is_deleted=info.lifecycle_stage == "deleted",
    )

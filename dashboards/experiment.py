"""Writing runs to one MLflow experiment, each exactly once, wherever an earlier attempt stopped."""

import hashlib
import re
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

from causal_tasks.files.text import write_bytes
from dashboards.mlflow_ui.pages import CONFIGURATION, DESCRIPTION, GRAPH_IMAGE, Place
from dashboards.runs import RUNNING, Run
from dashboards.traces import write_traces

# MLflow chooses run ids itself, so a run is recognised by this tag: "identity/revision".
_CONTENT_TAG = "causal_sweeps.content"
_DESCRIBED_TAG = "mlflow.causal_sweeps.described"
_REFUSED_IN_NAMES = re.compile(r"[^\w.\- ]")
_LONGEST_VALUE = 5000


class Experiment:
    """`sibling` gives the id of another part of its sweep, for links."""

    def __init__(
        self, client: Any, name: str, artifact_location: str | None, sibling: Callable[[str], str] = str
    ) -> None:
        self._client, self._sibling = client, sibling
        found = client.get_experiment_by_name(name)
        if found is None:
            kind = {"mlflow.experimentKind": "custom_model_development"}
            self.id: str = client.create_experiment(name, artifact_location, kind)
        else:
            self.id = found.experiment_id
            if found.lifecycle_stage == "deleted":
                client.restore_experiment(self.id)
        self._present: dict[str, list[tuple[str, Any]]] = {}
        self._open: dict[str, Any] = {}
        # Runs of earlier releases, which their summary's link would not find.
        self._unlinked: set[str] = set()
        self._read("")

    def read_again(self, identity: str) -> None:
        """After a write that failed, and may have been carried out in part. Raises if MLflow does not answer."""
        if self._client.get_experiment(self.id).lifecycle_stage == "deleted":
            self._client.restore_experiment(self.id)
        self._present.pop(identity, None)
        self._read(f"tags.`{_CONTENT_TAG}` LIKE '{identity}/%'")

    def _read(self, condition: str) -> None:
        page = None
        while page is None or page.token:
            page = self._client.search_runs([self.id], condition, max_results=1000, page_token=page and page.token)
            for run in page:
                identity, _, revision = run.data.tags.get(_CONTENT_TAG, "").partition("/")
                self._present.setdefault(identity, []).append((revision, run.info))
                self._unlinked |= set() if CONFIGURATION in run.data.tags else {run.info.run_id}

    def describe(self, tags: Callable[[Place], Mapping[str, str]]) -> None:
        """Set the experiment's own tags. A description that we did not write is the user's, and stays."""
        present, new = self._client.get_experiment(self.id).tags, dict(tags(Place(self._sibling, self.id)))
        if DESCRIPTION in present and _hash(present[DESCRIPTION]) != present.get(_DESCRIBED_TAG):
            del new[DESCRIPTION]
        else:
            new[_DESCRIBED_TAG] = _hash(new[DESCRIPTION])
        for name, value in new.items() - present.items():
            self._client.set_experiment_tag(self.id, name, value)

    def write(self, run: Run) -> None:
        """Parameters cannot be changed, so an outdated run is deleted. One that was cut short is completed."""
        kept = self._open.pop(run.identity, None)
        tags = {_CONTENT_TAG: f"{run.identity}/{run.revision}"}
        if kept is not None and (kept.start_time != _milliseconds(run.started) or not run.continues):
            # Its steps are from an attempt that was given up, or go on past its result.
            self._client.delete_run(kept.run_id)
            kept = None
        elif kept is not None:
            self._client.set_tag(kept.run_id, _CONTENT_TAG, tags[_CONTENT_TAG])
        for revision, info in self._present.pop(run.identity, []):
            if revision == run.revision and kept is None and run.status != RUNNING:
                kept = info
            else:
                self._client.delete_run(info.run_id)
        if kept is None:
            kept = self._client.create_run(self.id, _milliseconds(run.started), tags, run.name[:250]).info
        if kept.status == RUNNING:
            self._fill(kept, run)
        elif kept.run_id in self._unlinked and CONFIGURATION in run.tags:
            self._client.set_tag(kept.run_id, CONFIGURATION, run.tags[CONFIGURATION])

    def _fill(self, info: Any, run: Run) -> None:
        page = run.page(Place(self._sibling, self.id, info.run_id))
        tags = {**run.tags, DESCRIPTION: page.description}
        if files := run.files():
            with tempfile.TemporaryDirectory() as folder:
                for name, content in files.items():
                    write_bytes(
                        Path(folder, name), content.encode(errors="replace") if isinstance(content, str) else content
                    )
                self._client.log_artifacts(info.run_id, folder)
        for step, draw in page.images.items():
            self._client.log_image(
                info.run_id, draw(), key=GRAPH_IMAGE, step=step, timestamp=info.start_time, synchronous=True
            )
        # After the files, since MLflow reads the whole run to learn where those go.
        self._client.log_batch(
            info.run_id,
            metrics=[Metric(_name(name), value, info.start_time, step) for name, value, step in run.metrics],
            params=[Param(_name(name), _value(value)) for name, value in run.parameters.items() if value is not None],
            tags=[RunTag(_name(name), _value(value)) for name, value in tags.items() if value],
        )
        for name, table in page.tables.items():
            self._client.log_table(info.run_id, dict(table), name)
        if page.dataset:
            source = Dataset(_value(page.dataset[0])[:400], page.dataset[1], "code", "{}")
            self._client.log_inputs(info.run_id, [DatasetInput(source, [InputTag("mlflow.data.context", "discovery")])])
        if transcript := run.transcript():
            write_traces(self._client.tracking_uri, info, _value(run.name)[:250], transcript)
        if run.status == RUNNING:
            self._open[run.identity] = info
        else:
            # Last, because any status but RUNNING says that the run is whole.
            self._client.set_terminated(info.run_id, run.status, _milliseconds(run.finished))


def _name(name: str) -> str:
    """One refused character would lose the whole batch."""
    return _REFUSED_IN_NAMES.sub("_", name).strip(".")[:250] or "_"


def _value(value: object) -> str:
    text = str(value).replace("\0", " ").encode(errors="replace").decode()
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 6]} [cut]"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)

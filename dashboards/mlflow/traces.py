"""A run's exchanges with an LLM, as MLflow traces."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from mlflow.entities import Span, TraceData, TraceInfo, TraceLocation, TraceState
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.rest_store import RestStore
from mlflow.tracing.client import TracingClient
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, Status, StatusCode

from causal_tasks.errors import shortened

# The UI loads a trace whole.
_SPANS_A_TRACE = 200


def write_traces(uri: str, run: Any, name: str, transcript: Sequence[Mapping[str, Any]]) -> None:
    """Each exchange is a span. Ids follow from the run's, so writing again doubles nothing.

    MLflow's usual tracing would send them to the process's global store, which need not be this one.

    Args:
        uri: Of the tracking store.
        run: MLflow's `RunInfo`.
        name: What to call them.
        transcript: The exchanges. Their times are not recorded, so spans only keep their order.
    """
    client = TracingClient(uri)
    if _is_before_version_3(client):
        return
    for first in range(0, len(transcript), _SPANS_A_TRACE):
        entries, number = transcript[first : first + _SPANS_A_TRACE], _number(run.run_id, first)
        asked = f"{name}: exchanges {first + 1:,} to {first + len(entries):,}"
        root = _span(number, 0, run.start_time, name, "CHAIN", {"run": asked}, {"replies": len(entries)})
        spans = [_exchange(number, at, first, run.start_time, entry) for at, entry in enumerate(entries, 1)]
        location = TraceLocation.from_experiment_id(run.experiment_id)
        info = TraceInfo(root.trace_id, location, run.start_time, TraceState.OK, request_preview=asked)
        info.execution_duration = 0
        info.trace_metadata = {"mlflow.sourceRun": run.run_id}
        info.tags = {"mlflow.traceName": name}
        if not (started := _start_trace(client, info)):
            return
        if first == 0 and started.trace_id != info.trace_id:
            _delete_earlier_traces(client, run, started.trace_id)
        try:
            client.log_spans(run.experiment_id, [root, *spans])
        except (NotImplementedError, MlflowException):
            # Servers before 3.4, and some hosted ones, keep a trace's spans as one file.
            client._upload_trace_data(started, TraceData([root, *spans]))


def _is_before_version_3(client: TracingClient) -> bool:
    """Such a server would take today's spans, but could not show them."""
    if not isinstance(client.store, RestStore):
        return False
    version = client.store._get_server_version(client.store.get_host_creds())
    return version is not None and version.major < 3


def _delete_earlier_traces(client: TracingClient, run: Any, kept: str) -> None:
    """An older server chooses the ids itself, so those of an attempt that was cut short would stay."""
    found = client.search_traces(locations=[run.experiment_id], run_id=run.run_id, include_spans=False)
    if earlier := [trace.info.trace_id for trace in found if trace.info.trace_id != kept]:
        client.delete_traces(run.experiment_id, trace_ids=earlier)


def _start_trace(client: TracingClient, info: TraceInfo) -> TraceInfo | None:
    """Return the trace as the server has it, or None if the server keeps no traces. The run has its transcript."""
    try:
        return client.start_trace(info)
    except NotImplementedError:
        return None
    except MlflowException as error:
        if error.error_code in ("ENDPOINT_NOT_FOUND", "NOT_IMPLEMENTED"):
            return None
        # An older server refuses an id that an earlier attempt has used.
        with suppress(MlflowException):
            return client.get_trace_info(info.trace_id)
        raise


def _exchange(trace: int, position: int, before: int, started: int, entry: Mapping[str, Any]) -> Span:
    message = {"role": "assistant", "content": entry["reply"]}
    message |= {"reasoning": entry["reasoning"]} if entry.get("reasoning") else {}
    asked, replied = {"messages": [{"role": "user", "content": entry["prompt"]}]}, {"choices": [{"message": message}]}
    name = f"{before + position}. {shortened(entry.get('subject') or 'question', 100)}"
    return _span(trace, position, started, name, "CHAT_MODEL", asked, replied, entry["unusable"])


def _span(
    trace: int, position: int, started: int, name: str, kind: str, inputs: Any, outputs: Any, fault: str | None = None
) -> Span:
    """The one at position 0 is the parent of the others."""
    fields = {"traceRequestId": f"tr-{trace:032x}", "spanType": kind, "spanInputs": inputs, "spanOutputs": outputs}
    own, parent = (SpanContext(trace, _number(trace, at) >> 65 | 1, is_remote=False) for at in (position, 0))
    nanoseconds = started * 1_000_000 + position * 1000
    return Span(
        ReadableSpan(
            name.encode(errors="replace").decode(),
            own,
            parent if position else None,
            attributes={f"mlflow.{key}": json.dumps(value) for key, value in fields.items()},
            status=Status(StatusCode.ERROR, fault) if fault else Status(StatusCode.OK),
            start_time=nanoseconds,
            end_time=nanoseconds,
        )
    )


def _number(*parts: object) -> int:
    return int(hashlib.sha256(repr(parts).encode()).hexdigest()[:32], 16)

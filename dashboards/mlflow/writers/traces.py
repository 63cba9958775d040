"""This module writes a run's exchanges with an LLM as MLflow traces."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from mlflow.entities import Span, TraceData, TraceInfo, TraceLocation, TraceState
from mlflow.exceptions import MlflowException
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, Status, StatusCode

from causal_tasks.errors import shorten_text
from dashboards.mlflow import internals
from dashboards.mlflow.writers.rows import RunRows

# The UI loads a trace whole, so a long transcript is split into several.
_EXCHANGES_PER_TRACE = 200
# An older server would take today's spans, but could not show them.
_MIN_SERVER_VERSION = 3
_MAX_SUBJECT_LENGTH = 100
_ROOT_POSITION = 0


class _Trace(NamedTuple):
    """A `_Trace` holds what all the spans of a trace share."""

    id: int
    start_milliseconds: int


def write_traces(uri: str, experiment_id: str, run: RunRows, transcript: Sequence[Mapping[str, Any]]) -> None:
    """Write each exchange as a span. The ids follow from the run's, so writing again doubles nothing.

    MLflow's usual tracing would send the spans to the process's global store, which need not be this one.

    Args:
        uri: The address of the tracking store.
        experiment_id: The id of the run's experiment.
        run: The run that the traces belong to, and are named after.
        transcript: The exchanges. Their times are not recorded, so the spans only keep their order.
    """
    client = internals.open_tracing_client(uri)
    server_version = internals.fetch_server_major_version(client)
    if server_version is not None and server_version < _MIN_SERVER_VERSION:
        return
    for offset in range(0, len(transcript), _EXCHANGES_PER_TRACE):
        info, spans = _build_trace(experiment_id, run, transcript[offset : offset + _EXCHANGES_PER_TRACE], offset)
        stored_info = _start_trace(client, info)
        if stored_info is None:
            # The run still has its transcript as a file.
            return
        if offset == 0 and stored_info.trace_id != info.trace_id:
            _delete_earlier_traces(client, experiment_id, run.run_id, stored_info.trace_id)
        try:
            client.log_spans(experiment_id, spans)
        except (NotImplementedError, MlflowException):
            # Servers before 3.4, and some hosted ones, keep a trace's spans as one file.
            internals.upload_trace_file(client, stored_info, TraceData(spans))


def _build_trace(
    experiment_id: str, run: RunRows, exchanges: Sequence[Mapping[str, Any]], offset: int
) -> tuple[TraceInfo, list[Span]]:
    """Return a trace and its spans, for exchanges that follow `offset` earlier ones in the transcript."""
    name = run.name
    trace = _Trace(_hash_to_128_bits(run.run_id, offset), run.start_time)
    preview = f"{name}: exchanges {offset + 1:,} to {offset + len(exchanges):,}"
    root = _build_span(
        trace, _ROOT_POSITION, name, kind="CHAIN", inputs={"run": preview}, outputs={"replies": len(exchanges)}
    )
    spans = [root]
    for position, exchange in enumerate(exchanges, start=1):
        spans.append(_build_exchange_span(trace, position, offset + position, exchange))
    location = TraceLocation.from_experiment_id(experiment_id)
    info = TraceInfo(root.trace_id, location, run.start_time, TraceState.OK, request_preview=preview)
    info.execution_duration = 0
    info.trace_metadata = {"mlflow.sourceRun": run.run_id}
    info.tags = {"mlflow.traceName": name}
    return info, spans


def _delete_earlier_traces(client: Any, experiment_id: str, run_id: str, kept_id: str) -> None:
    """Delete the traces of an attempt that was cut short. They would stay on a server that chooses the ids itself."""
    traces = client.search_traces(locations=[experiment_id], run_id=run_id, include_spans=False)
    if earlier_ids := [trace.info.trace_id for trace in traces if trace.info.trace_id != kept_id]:
        client.delete_traces(experiment_id, trace_ids=earlier_ids)


def _start_trace(client: Any, info: TraceInfo) -> TraceInfo | None:
    """Return the trace as the server has it, or None if the server keeps no traces."""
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


def _build_exchange_span(trace: _Trace, position: int, number: int, exchange: Mapping[str, Any]) -> Span:
    """Return the span of an exchange, which has that `position` in its trace and that `number` in the transcript."""
    reply = {"role": "assistant", "content": exchange["reply"]}
    if exchange.get("reasoning"):
        reply["reasoning"] = exchange["reasoning"]
    subject = shorten_text(exchange.get("subject") or "question", _MAX_SUBJECT_LENGTH)
    return _build_span(
        trace,
        position,
        f"{number}. {subject}",
        kind="CHAT_MODEL",
        inputs={"messages": [{"role": "user", "content": exchange["prompt"]}]},
        outputs={"choices": [{"message": reply}]},
        error=exchange["unusable"],
    )


def _build_span(
    trace: _Trace, position: int, name: str, *, kind: str, inputs: Any, outputs: Any, error: str | None = None
) -> Span:
    """Return a span of no duration. The root span is the parent of the others."""
    fields = {"traceRequestId": f"tr-{trace.id:032x}", "spanType": kind, "spanInputs": inputs, "spanOutputs": outputs}
    # The spans lie a microsecond apart, which keeps their order.
    nanoseconds = trace.start_milliseconds * 1_000_000 + position * 1000
    span = ReadableSpan(
        name.encode(errors="replace").decode(),
        context=_build_span_context(trace, position),
        parent=None if position == _ROOT_POSITION else _build_span_context(trace, _ROOT_POSITION),
        attributes={f"mlflow.{key}": json.dumps(value) for key, value in fields.items()},
        status=Status(StatusCode.ERROR, error) if error else Status(StatusCode.OK),
        start_time=nanoseconds,
        end_time=nanoseconds,
    )
    return Span(span)


def _build_span_context(trace: _Trace, position: int) -> SpanContext:
    # The id keeps 63 bits of the hash, and is made odd because 0 is not a valid id.
    span_id = (_hash_to_128_bits(trace.id, position) >> 65) | 1
    return SpanContext(trace.id, span_id, is_remote=False)


def _hash_to_128_bits(*parts: object) -> int:
    return int(hashlib.sha256(repr(parts).encode()).hexdigest()[:32], 16)

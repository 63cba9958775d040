"""What a method of the user's own may return."""

import numpy as np
import pytest

from causal_tasks import Graph, Method, MethodParameters, Result
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.running import run_method
from cluster.task import Failure
from tests.examples import frame_of, graph

DATA = build_dataset(frame_of(graph("a-->b"), rows=20))


def returning(**fields):
    method = Method(lambda *_: Result(**{"graph": Graph("ab"), **fields}))
    return run_method(method, None, MethodParameters(), Context(DATA, 0))


@pytest.mark.parametrize(
    ("field", "value", "told"),
    [
        ("graph", np.eye(2), "must be a causal_tasks.Graph"),
        ("probabilities", {("a", "b"): float("nan")}, "from 0 to 1, got nan"),
        ("probabilities", {("a", "b"): 7.0}, "from 0 to 1, got 7.0"),
        ("probabilities", {("a", "b"): "0.5"}, "from 0 to 1"),
        ("probabilities", {("a", "ghost"): 0.5}, "ghost"),
        ("probabilities", {("a", "a"): 0.5}, "to itself"),
        ("probabilities", np.eye(2), "must be a mapping"),
        ("metrics", {"loss": [1, 2]}, "names to numbers"),
        ("metrics", {3: 1.0}, "names to numbers"),
        ("files", {"../outside": b""}, "relative paths"),
        ("files", {"/outside": b""}, "relative paths"),
        ("files", {"x" * 300: b""}, "relative paths"),
        ("files", {"a": b"", "a/b": b""}, "both as a file and as a folder"),
        ("files", {"a": 3}, "bytes or text"),
        ("evidence", {("a", "b"): "agree"}, "one of 'supported'.*got 'agree'"),
        ("evidence", {("a", "ghost"): "supported"}, "ghost"),
        ("evidence", {("a", "a"): "supported"}, "two of the columns"),
        ("evidence", [("a", "b", "supported")], "must be a mapping"),
        ("disagreements", [("a", "b")], "disagreements"),
        ("transcript", [{"prompt": object()}], "plain values"),
    ],
)
def test_what_cannot_be_stored_is_refused_by_field(field, value, told):
    with pytest.raises((TypeError, ValueError), match=told):
        returning(**{field: value})


def test_what_is_plainly_meant_is_made_plain():
    chances = {("a", "b"): np.float32(1.0000001), ("a", "a"): 0}
    found = returning(files={"note.txt": "é"}, probabilities=chances, metrics={"n": np.array(2)}, notes="One.")
    assert (found.files, found.probabilities) == ({"note.txt": "é".encode()}, {("a", "b"): 1.0})
    assert (found.metrics, found.notes) == ({"n": 2}, ["One."])


def test_a_huge_error_keeps_its_start_and_its_end():
    failure = Failure.from_error(ValueError(f"start {'x' * 5_000_000} end"))
    assert (failure.cause[:17], failure.cause[-3:]) == ("ValueError: start", "end")
    assert len(failure.cause) + len(failure.traceback) < 25_000

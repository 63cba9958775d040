"""This module describes one trial in full, for `show` and `rerun`."""

from typing import Any

from causal_tasks.priors.prior import Disagreement
from causal_tasks.records import TrialRecord


def describe_trial(record: TrialRecord) -> dict[str, Any]:
    """Return the trial's labels and outcome, ready for JSON. Empty parts are left out, except a graph's edges."""
    outcome = record.outcome
    edges = [list(edge) for edge in outcome.graph.edges] if outcome.graph else None
    evidence = [
        {"source": source, "target": target, "evidence": verdict} for source, target, verdict in outcome.evidence
    ]
    details = {
        "error": outcome.error,
        "traceback": outcome.traceback.splitlines(),
        "notes": outcome.notes,
        "metrics": outcome.metrics,
        "undefined": outcome.undefined,
        "edges": edges,
        "probabilities": outcome.probabilities,
        "evidence": evidence,
        "disagreements": [Disagreement(*fields)._asdict() for fields in outcome.disagreements],
        "steps": outcome.steps,
        "software": outcome.software,
    }
    description = {"trial": record.key, "status": outcome.status, **vars(record.labels)}
    for name, value in details.items():
        if value or (name == "edges" and edges is not None):
            description[name] = value
    return description

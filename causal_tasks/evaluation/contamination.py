"""This module tells whether an LLM may have been trained on the graph that it is scored against."""

from causal_tasks.dates import is_later

POSSIBLE = "possible"
UNKNOWN = "unknown"
NONE = "none"
# The bundled priors were labelled in this month.
BUNDLED_CUTOFF = "2026-12"
WARNINGS = {
    POSSIBLE: "{model} may have been trained on the true graph of {data}, which is no newer than its cutoff. "
    "Its scores there may show memory.",
    UNKNOWN: "{model} may have been trained on the true graph of {data}: its `training_cutoff`, or the date that the "
    "graph was `published`, is not known.",
}


def assess_contamination(cutoff: str | None, published: str | None) -> str:
    """Return `none` for a graph published plainly after the cutoff, `unknown` without both dates, else `possible`."""
    if not cutoff or not published:
        return UNKNOWN
    return NONE if is_later(published, cutoff) else POSSIBLE

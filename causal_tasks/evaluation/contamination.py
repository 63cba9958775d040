"""Whether a model may have been trained on the graph that it is scored against."""

from causal_tasks.dates import is_later

POSSIBLE, UNKNOWN, NONE = "possible", "unknown", "none"
# When the bundled priors were labelled.
BUNDLED_CUTOFF = "2026-12"
WARNINGS = {
    POSSIBLE: "{model} may have been trained on the true graph of {data}, which is no newer than its cutoff. "
    "Its scores there may show memory.",
    UNKNOWN: "{model} may have been trained on the true graph of {data}: its `training_cutoff`, or the date that the "
    "graph was `published`, is not known.",
}


def contamination(cutoff: str | None, published: str | None) -> str:
    """`possible` unless the graph is plainly later than the cutoff, and `unknown` without both dates."""
    if not cutoff or not published:
        return UNKNOWN
    return NONE if is_later(published, cutoff) else POSSIBLE

"""Warnings of models that may have been trained on the graphs that they are scored against."""

from collections import defaultdict
from collections.abc import Iterable

from causal_tasks.errors import quote_names
from causal_tasks.evaluation.contamination import WARNINGS
from causal_tasks.records import Labels


def contamination_warnings(trials: Iterable[Labels]) -> list[str]:
    """One for each model and kind of doubt."""
    found: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for labels in (each for each in trials if each.contamination in WARNINGS):
        model = labels.parameters.get("llm.model") or labels.parameters.get("method.llm")
        subject = f"The model {model!r}" if model else "The model that labelled the prior"
        found[labels.contamination, subject][labels.dataset] = None
    return [WARNINGS[kind].format(model=model, data=quote_names(data)) for (kind, model), data in found.items()]

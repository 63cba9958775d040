"""This module warns of models that may have been trained on the graphs that they are scored against."""

from collections import defaultdict
from collections.abc import Iterable

from causal_tasks.errors import quote_names
from causal_tasks.evaluation.contamination import WARNINGS
from causal_tasks.records import Labels


def list_contamination_warnings(trials: Iterable[Labels]) -> list[str]:
    """Return a warning for each model and each verdict on contamination, which names the data sets concerned."""
    # The inner dictionaries serve as ordered sets.
    datasets: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for labels in trials:
        if labels.contamination not in WARNINGS:
            continue
        model = labels.parameters.get("llm.model") or labels.parameters.get("method.llm")
        subject = f"The model {model!r}" if model else "The model that labelled the prior"
        datasets[labels.contamination, subject][labels.dataset] = None
    return [
        WARNINGS[verdict].format(model=subject, data=quote_names(names))
        for (verdict, subject), names in datasets.items()
    ]

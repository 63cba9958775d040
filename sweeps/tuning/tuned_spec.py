"""This module writes the winners of a search as a spec that is ready to run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from causal_tasks.io.yaml_files import format_yaml
from sweeps.spec.document import MAX_NAME_LENGTH, PRESETS_FOLDER
from sweeps.tuning.design import TuningDesign

# This leaves room for the suffix of the tuned spec's name.
_MAX_STEM_LENGTH = MAX_NAME_LENGTH - 10


def format_tuned_spec(design: TuningDesign, winners: Mapping[str, Sequence[Mapping[str, Any]]]) -> str:
    """Return the text of a spec that runs the winners and the baselines on all the data sets, under the test seeds."""
    settings = design.spec.settings
    entries = [method.make_entry(winner) for method in design.tuned_methods for winner in winners[method.name]]
    entries += [dict(baseline.entry) for baseline in design.baselines]
    changes = {
        "name": f"{settings.name[:_MAX_STEM_LENGTH]}-tuned",
        "seeds": design.test_seeds,
        "datasets": [*settings.datasets, *design.tune.test_datasets],
        "llms": settings.llms,
        "methods": [_mark_literal_lists(entry) for entry in entries],
        "tune": None,
    }
    # The placeholders put `name` and `seeds` first.
    document = {"name": "", "seeds": (), **design.spec.document, **changes}

    # Splitting at white space keeps a line break in a name from ending the comment.
    objective_words = " and ".join(design.objectives).split()
    header = f"# Tuned for {' '.join(objective_words)}."
    if set(design.seeds).isdisjoint(design.test_seeds):
        header += " The search did not use these seeds."
    return f"{header}\n" + format_yaml({key: value for key, value in document.items() if value})


def _mark_literal_lists(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Write each list as `{value: ...}`, so that it does not become an axis of the grid."""
    return {key: {"value": value} if isinstance(value, list | tuple) else value for key, value in entry.items()}


def save_tuned_spec(design: TuningDesign, text: str) -> Path:
    """Save a tuned spec beside the original, where its paths and plug-ins are found, and return its path.

    The tuned spec of a preset goes to the current folder. A file with other content is never replaced: the new one
    gets a number instead.
    """
    folder = Path.cwd() if design.spec.folder == PRESETS_FOLDER else design.spec.folder
    path = folder / f"{design.plan.name}-tuned.yaml"
    number = 1
    while path.exists():
        if path.is_file() and path.read_bytes() == text.encode():
            return path
        number += 1
        path = folder / f"{design.plan.name}-tuned-{number}.yaml"
    path.write_text(text, encoding="utf-8")
    return path

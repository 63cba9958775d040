"""The winners, as a spec that is ready to run."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from causal_tasks.io.yaml_files import format_yaml
from sweeps.spec.document import PRESETS
from sweeps.tuning.design import Design


def tuned_spec_text(design: Design, winners: Mapping[str, Sequence[Mapping[str, Any]]]) -> str:
    settings = design.spec.settings
    entries = [subject.with_settings(chosen) for subject in design.subjects for chosen in winners[subject.name]]
    entries += [dict(baseline.entry) for baseline in design.baselines]
    changes = {
        "name": f"{settings.name[:90]}-tuned",
        "seeds": design.test_seeds,
        "datasets": [*settings.datasets, *design.tune.test_datasets],
        "llms": settings.llms,
        "methods": [{key: _literal(value) for key, value in entry.items()} for entry in entries],
    }
    document = {"name": "", "seeds": (), **design.spec.document, **changes, "tune": None}
    fresh = " The search did not use these seeds." if set(design.seeds).isdisjoint(design.test_seeds) else ""
    header = f"# Tuned for {' '.join(' and '.join(design.objectives).split())}.{fresh}\n"
    return header + format_yaml({key: value for key, value in document.items() if value})


def _literal(value: Any) -> Any:
    return {"value": value} if isinstance(value, list | tuple) else value


def save_beside_spec(design: Design, text: str) -> Path:
    """There its paths and its own methods are found. A file that says something else is never replaced."""
    folder = Path.cwd() if design.spec.folder == PRESETS else design.spec.folder
    for number in count(1):
        path = folder / f"{design.plan.name}-tuned{f'-{number}' if number > 1 else ''}.yaml"
        if not path.exists():
            path.write_text(text, encoding="utf-8")
        if path.is_file() and path.read_bytes() == text.encode():
            break
    return path

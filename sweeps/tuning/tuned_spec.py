"""This module writes the winners of a search as a spec that is ready to run."""

from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from causal_tasks.io.yaml_files import format_yaml, restore_written_text
from causal_tasks.methods.registry import find_method
from sweeps.spec.document import MAX_NAME_LENGTH, PRESETS_FOLDER
from sweeps.spec.grid import is_literal
from sweeps.tuning.design import TuningDesign

# This leaves room for the suffix of the tuned spec's name.
_MAX_STEM_LENGTH = MAX_NAME_LENGTH - 10


def format_tuned_spec(design: TuningDesign, winners: Mapping[str, Sequence[Mapping[str, Any]]]) -> str:
    """Return the text of a spec that runs the winners and the baselines on the data sets and seeds of the final test.

    If there are `test_datasets`, it has only those. A mean over them and the searched ones would be optimistic.
    """
    settings = design.spec.settings
    tuned = [method.make_entry(winner) for method in design.tuned_methods for winner in winners[method.name]]
    entries = [*tuned, *(dict(baseline.entry) for baseline in design.baselines)]
    datasets = settings.datasets
    priors = settings.priors
    comments = [f"Tuned for {' and '.join(design.objectives)}.", *_describe_independence(design)]
    if design.tune.test_datasets:
        names = {name for source in design.test_sources for name in source.names}
        test_priors = {name: kept for name, prior in priors.items() if (kept := _restrict(prior, names))}
        dropped_priors = priors.keys() - test_priors.keys()
        usable = [entry for entry in entries if dropped_priors.isdisjoint(_list_priors(entry))]
        untested = [entry for entry in tuned if entry not in usable or not _restrict(entry, names)]
        if len(untested) == len(tuned):
            comments[1:] = [
                "No tuned method meets the test data sets. These are the search's, so scores are optimistic."
            ]
        else:
            comments += [f"This meets none of them: {format_yaml(entry)}" for entry in untested]
            datasets = design.tune.test_datasets
            priors = test_priors
            entries = _restrict(usable, names)
    changes = {
        "name": f"{settings.name[:_MAX_STEM_LENGTH]}-tuned",
        "seeds": design.test_seeds,
        "datasets": datasets,
        "priors": priors,
        "llms": settings.llms,
        "methods": [_mark_literal_lists(entry) for entry in entries],
        "tune": None,
    }
    # The placeholders put `name` and `seeds` first.
    document = {"name": "", "seeds": (), **design.spec.document, **changes}
    # Splitting at white space keeps a line break in a name from ending a comment.
    header = "".join(f"# {' '.join(comment.split())}\n" for comment in comments)
    return header + format_yaml({key: value for key, value in document.items() if value})


def _describe_independence(design: TuningDesign) -> list[str]:
    """Return sentences on how far the scores of the tuned spec can be trusted."""
    if design.leaves_out:
        return [
            "The settings were chosen on all these data sets, so their scores here are optimistic.",
            f"For the scores on data sets that were left out, see the report of {design.plan.name}.",
        ]
    if leaks := dict.fromkeys(method.leak for method in design.tuned_methods if method.leak):
        return [f"Tuned scores here are optimistic, because {leak}." for leak in leaks]
    return [f"The search did not use these {'data sets' if design.tune.test_datasets else 'seeds'}."]


def _restrict(entry: Any, names: Set[str]) -> Any:
    """Return an entry whose `only` has no other data sets than these, or None if it has none of them.

    For a list of entries, return those that remain.
    """
    if isinstance(entry, list | tuple):
        return [kept for item in entry if (kept := _restrict(item, names))]
    is_parameter = "method" in entry and "only" in find_method(entry["method"]).parameters.model_fields
    if entry.get("only") is None or is_parameter:
        return entry
    kept_names = [name for name in _list_names(entry["only"]) if name in names]
    return {**entry, "only": {"value": kept_names}} if kept_names else None


def _list_priors(entry: Mapping[str, Any]) -> list[str]:
    """Return the names of the priors that an entry of `methods` takes, or asks as its expert."""
    ask = entry.get("ask")
    return _list_names([entry.get("prior"), ask.get("expert") if isinstance(ask, Mapping) else None])


def _list_names(value: Any) -> list[str]:
    """Return the names in a value that is one name, a list, or a list that is written as `{value: ...}`."""
    if is_literal(value):
        return _list_names(value["value"])
    if isinstance(value, list | tuple):
        return [name for item in value for name in _list_names(item)]
    return [] if value is None else [str(restore_written_text(value))]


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

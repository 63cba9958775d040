"""This module reads the files of the programs that a spec runs as methods."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.methods.command.parameters import CommandParameters
from sweeps.spec.document import Spec


def attach_program(parameters: CommandParameters, spec: Spec) -> CommandParameters:
    """Return the parameters with the copy of their program's files, and record those among the spec's files.

    Raises:
        InputError: If a file cannot be read, or holds the true graph of one of the spec's data sets.
    """
    program = parameters.read_program(spec.programs, spec.find_path)
    # Each file is checked once, however many cells use it.
    for written_path in spec.programs.files.keys() - spec.programs.checked:
        _check_has_no_truth(written_path, spec)
        spec.resolve_path(written_path)
        spec.programs.checked.add(written_path)
    return parameters.attach(program)


def _check_has_no_truth(written_path: str, spec: Spec) -> None:
    entries = [spec.settings.datasets, (spec.settings.tune or {}).get("test_datasets")]
    truths = {spec.find_path(name).resolve() for text in _iterate_graphs(entries) for name in spec.glob(Path(text))}
    truths |= {spec.files[text].resolve() for text in _iterate_graphs(entries) if text in spec.files}
    for file in spec.programs.files[written_path]:
        if file.path.resolve() in truths:
            raise InputError(
                f"The program would get {file.path.name!r}, which is the true graph of a data set. "
                "Leave it out of `run` and `files`."
            )


def _iterate_graphs(value: Any, is_graph: bool = False) -> Iterator[str]:
    """Yield each text that stands under a key `graph`."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _iterate_graphs(item, key == "graph")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iterate_graphs(item, is_graph)
    elif is_graph and isinstance(value, str | Path):
        yield str(value)

"""A method that a study tunes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from causal_tasks.io.yaml_files import replace_items
from causal_tasks.methods.registry import find_method
from sweeps.tuning.space import Space, extremes


@dataclass(frozen=True)
class Subject:
    """One cell of `methods` and its space. `key` names all that its study's values depend on."""

    entry: Mapping[str, Any]
    space: Space
    name: str
    key: str = ""

    def with_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return replace_items(self.entry, {**self.entry, **settings})

    def fixed(self) -> dict[str, Any]:
        return {name: value for name, value in self.entry.items() if name not in self.space}

    def defaults(self) -> dict[str, Any]:
        """What the spec would run without tuning. A needed prior that it leaves to the search is the first choice."""
        method = find_method(self.entry["method"])
        fields = method.parameters.model_fields
        usual = {name: fields[name].default for name in self.space if name in fields and not fields[name].is_required()}
        usual |= {"prior": None} if method.prior == "optional" else {}
        return {name: self.entry.get(name, usual.get(name, extremes(each)[0])) for name, each in self.space.items()}


def labelled(winners: Sequence[Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    return {"tuned" if len(winners) == 1 else f"tuned {number}": each for number, each in enumerate(winners, 1)}

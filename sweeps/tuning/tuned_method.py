"""This module describes a method that a study tunes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from causal_tasks.io.yaml_files import replace_items
from causal_tasks.methods.registry import find_method
from sweeps.tuning.space import Space, is_in_distribution, list_extremes


@dataclass(frozen=True)
class TunedMethod:
    """A `TunedMethod` is one cell of `methods`, with the space in which its parameters are searched.

    Attributes:
        entry: The cell as the spec writes it.
        space: The distribution of each searched parameter. It is empty for a baseline.
        name: The method's name, with a number if an earlier cell has the same method.
        key: A hash of all that the values of its study depend on.
        test: The kind of its final test, as the column `tune.test` gives it.
        leak: Why that test is not independent of the search, as a clause. It is empty if the test is independent.
    """

    entry: Mapping[str, Any]
    space: Space
    name: str
    key: str = ""
    test: str = ""
    leak: str = ""

    @property
    def has_defaults_in_space(self) -> bool:
        """This is true if the search could propose the defaults."""
        return all(is_in_distribution(value, self.space[name]) for name, value in self.find_defaults().items())

    @property
    def fixed_keys(self) -> dict[str, Any]:
        """These keys of the entry are not searched."""
        return {name: value for name, value in self.entry.items() if name not in self.space}

    def make_entry(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the entry with these values of the searched parameters."""
        return replace_items(self.entry, {**self.entry, **settings})

    def find_defaults(self) -> dict[str, Any]:
        """Return the values that the searched parameters would have without tuning.

        One that has no default, such as a required prior, takes its first choice or the low end of its range.
        """
        method = find_method(self.entry["method"])
        fields = method.parameters.model_fields
        defaults = {}
        for name, distribution in self.space.items():
            if name in self.entry:
                defaults[name] = self.entry[name]
            elif name == "prior" and method.prior == "optional":
                defaults[name] = None
            elif name in fields and not fields[name].is_required():
                defaults[name] = fields[name].default
            else:
                defaults[name] = list_extremes(distribution)[0]
        return defaults


def label_winners(winners: Sequence[Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    """Return a method's winning settings by their labels, which are "tuned" for one, or "tuned 1" and so on."""
    if len(winners) == 1:
        return {"tuned": winners[0]}
    return {f"tuned {number}": settings for number, settings in enumerate(winners, start=1)}

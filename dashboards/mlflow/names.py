"""This module gives a sweep's runs the names that its report gives to their configurations."""

from collections.abc import Mapping
from typing import NamedTuple

from causal_tasks.records import TrialRecord
from dashboards.statistics.summary import is_about_data
from dashboards.statistics.sweep_view import group_by, make_unique_names

# A run's name has this between its method and its data set.
NAME_SEPARATOR = " · "
# A summary has the name of its method, with the settings and the prior, in this tag.
VARIANT_TAG = "method_variant"


class ConfigurationName(NamedTuple):
    """A `ConfigurationName` holds the name of a method with its settings and prior, and the name of its data set."""

    method: str
    data: str

    @property
    def text(self) -> str:
        """This is the name of a run. The method comes before the data, since MLflow's lists cut names short."""
        # A search would take a name with `=` in it for a filter.
        return f"{self.method}{NAME_SEPARATOR}{self.data}".replace("=", " ")


def name_configurations(examples: Mapping[str, TrialRecord]) -> dict[str, ConfigurationName]:
    """Return the name of each configuration of a sweep, given one of its trials. Both are keyed by its key."""
    names: dict[str, ConfigurationName] = {}
    # As in the report, fits and memorisation tests are named apart from the trials of discovery.
    for keys in group_by(examples, lambda key: (examples[key].is_fit, examples[key].is_memorisation)).values():
        data_settings = []
        method_settings = []
        for key in keys:
            settings = examples[key].labels.get_configuration()
            data_settings.append({name: value for name, value in settings.items() if is_about_data(name)})
            method_settings.append({name: value for name, value in settings.items() if not is_about_data(name)})
        named = map(ConfigurationName, make_unique_names(method_settings), make_unique_names(data_settings))
        names.update(zip(keys, named, strict=True))
    return names

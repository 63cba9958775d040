"""This module describes the page of a run or an experiment: where it is, and what it shows beside its metrics."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dashboards.mlflow.store import RANKING_VIEW, format_runs_url

DESCRIPTION_TAG = "mlflow.note.content"
CONFIGURATION_TAG = "configuration"
GRAPH_IMAGE_KEY = "graph"
# A larger graph gets no image on its run's page.
MAX_IMAGE_NODES = 40
# A sweep has an experiment for each of its parts. That of the trials bears the sweep's own name.
TRIALS_PART = ""
SUMMARY_PART = "summary"
# Markdown would read these characters as markup, or as part of an address to link to.
_MARKUP = re.compile(r"[][<>&*`\\|~#!\n\r]|_(?!\w)|(?<!\w)_|:(?=//)|\.(?<=www\.)|@")


class PageLocation(NamedTuple):
    """A `PageLocation` says where a page is, so that the page can link to its files and to the rest of its sweep.

    Attributes:
        find_experiment_id: A function that returns the experiment's id for a part of the sweep, such as `summary`.
        experiment_id: The id of the page's experiment.
        run_id: The id of the page's run, or "" for an experiment's own page.
    """

    find_experiment_id: Callable[[str], str]
    experiment_id: str
    run_id: str = ""

    def format_ranking_url(self, part: str, **query: str) -> str:
        """Return the relative address of the saved ranking of a part of the sweep."""
        return format_runs_url("", self.find_experiment_id(part), viewStateShareKey=RANKING_VIEW, **query)

    def format_artifact_url(self, path: str) -> str:
        """Return the relative address of one of the run's files."""
        return f"#/experiments/{self.experiment_id}/runs/{self.run_id}/artifacts/{path}?workflowType=machine_learning"


@dataclass(frozen=True)
class Page:
    """A `Page` holds what a run shows beside its parameters and metrics.

    Attributes:
        description: The text at the top of the page, in Markdown.
        images: For each step, a function that draws its Pillow image.
        tables: The columns of each table, by the table's file name.
        dataset: The name and the digest of the run's data set.
    """

    description: str = ""
    images: Mapping[int, Callable[[], Any]] = field(default_factory=dict)
    tables: Mapping[str, Mapping[str, Sequence[Any]]] = field(default_factory=dict)
    dataset: tuple[str, str] | None = None


def escape_markdown(text: str) -> str:
    """Return text that Markdown shows literally."""
    return _MARKUP.sub(lambda match: f"&#{ord(match[0])};", text)


def format_configuration_filter(configuration: str) -> str:
    """Return the MLflow search that finds the trials of the configuration with that digest."""
    return f"tags.{CONFIGURATION_TAG} = '{configuration}'"

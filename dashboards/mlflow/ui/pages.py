"""This module describes the page of a run or an experiment: where it is, and what it shows beside its metrics."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote

from dashboards.mlflow.store import format_runs_url
from dashboards.mlflow.writers.rows import CONFIGURATION_TAG

GRAPH_IMAGE_KEY = "graph"
# A larger graph gets no image on its run's page.
MAX_IMAGE_NODES = 40
# A sweep has an experiment for each of its parts. That of the trials bears the sweep's own name.
TRIALS_PART = ""
SUMMARY_PART = "summary"
PRIORS_PART = "priors"
TUNING_PART = "tuning"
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

    def format_view_url(self, part: str, view: str, **query: str) -> str:
        """Return the relative address of a part of the sweep, in the saved view with that key."""
        return format_runs_url("", self.find_experiment_id(part), viewStateShareKey=view, **query)

    def format_file_link(self, text: str, path: str) -> str:
        """Return a Markdown link to one of the run's files."""
        return f"[{escape_markdown(text)}]({self.format_artifact_url(quote(path))})"

    def format_picture(self, text: str, path: str) -> str:
        """Return the Markdown that shows one of the run's files as a picture, which `text` describes."""
        return f"![{escape_markdown(text)}](get-artifact?path={quote(path)}&run_uuid={self.run_id})"

    def format_traces_url(self) -> str:
        """Return the relative address of the run's traces."""
        return f"#/experiments/{self.experiment_id}/runs/{self.run_id}/evaluations?workflowType=machine_learning"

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

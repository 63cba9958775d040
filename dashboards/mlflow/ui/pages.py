"""What the pages of a sweep's experiments say, and what a run's page shows beside its figures."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dashboards.mlflow.store import RANKING, runs_page

DESCRIPTION, CONFIGURATION, GRAPH_IMAGE = "mlflow.note.content", "configuration", "graph"
_MARKUP = re.compile(r"[][<>&*`\\|~#!\n\r]|_(?!\w)|(?<!\w)_|:(?=//)|\.(?<=www\.)|@")


class Place(NamedTuple):
    """Where a page is. `experiment` gives the id of a part of its sweep, such as `summary`, or of its trials."""

    experiment: Callable[[str], str]
    experiment_id: str
    run_id: str = ""

    def ranking(self, part: str, **query: str) -> str:
        return runs_page("", self.experiment(part), viewStateShareKey=RANKING, **query)

    def artifact(self, path: str) -> str:
        return f"#/experiments/{self.experiment_id}/runs/{self.run_id}/artifacts/{path}?workflowType=machine_learning"


@dataclass(frozen=True)
class Page:
    """`description` is Markdown. `images` are by step, `tables` by file name, and `dataset` is a name and a digest."""

    description: str = ""
    images: Mapping[int, Callable[[], Any]] = field(default_factory=dict)
    tables: Mapping[str, Mapping[str, Sequence[Any]]] = field(default_factory=dict)
    dataset: tuple[str, str] | None = None


def as_text(text: str) -> str:
    """So that Markdown shows it as it is."""
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", text)

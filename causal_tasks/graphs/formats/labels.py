"""This module derives the names of nodes from the labels that drawing tools give them."""

from collections.abc import Mapping
from html.parser import HTMLParser

from causal_tasks.names import tidy

_WORD_BREAKING_TAGS = ("br", "td", "tr", "p", "div", "hr")


def choose_node_names(labels: Mapping[str, str | None]) -> dict[str, str]:
    """Return a name for each node id. The names are the labels, or else the ids if any label is missing or repeated."""
    names = {node: tidy(label or "") for node, label in labels.items()}
    distinct_names = set(names.values()) - {""}
    if len(distinct_names) == len(names):
        return names
    return {node: tidy(node) for node in labels}


def strip_html(html: str) -> str:
    """Return the text of a label that is written as HTML."""
    parser = _TextCollector()
    parser.feed(html)
    parser.close()
    return tidy("".join(parser.parts))


class _TextCollector(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        """Put a space where a tag separates words."""
        if tag in _WORD_BREAKING_TAGS:
            self.parts.append(" ")

    def handle_data(self, data: str) -> None:
        """Keep the text between tags."""
        self.parts.append(data)

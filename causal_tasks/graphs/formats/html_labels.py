"""The text of a label that a drawing tool wrote as HTML."""

from html.parser import HTMLParser

from causal_tasks.names import tidy

_BREAKS = ("br", "td", "tr", "p", "div", "hr")


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.parts += [" "] * (tag in _BREAKS)

    def handle_data(self, data: str) -> None:
        self.parts.append(data)


def label_text(html: str) -> str:
    (parser := _Text()).feed(html)
    parser.close()
    return tidy("".join(parser.parts))

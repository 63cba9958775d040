"""A folder of text, Markdown and PDF files, as passages."""

import io
import logging
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from causal_tasks.errors import InputError, quoted
from causal_tasks.io.text import read_bytes, read_text
from causal_tasks.names import tidy

_SUFFIXES = (".txt", ".md", ".markdown", ".pdf")
# About 200 tokens, which even small embedding models read whole.
_LONGEST_PASSAGE = 800
_MOST_PASSAGES = 50_000


class Passage(NamedTuple):
    """`place` is its page, or its number in the file."""

    file: str
    place: str
    text: str


def read_passages(folder: Path) -> tuple[Passage, ...]:
    """Of the files at any depth, but for hidden ones. A text that is there twice counts once."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Retrieval takes a folder of {quoted(_SUFFIXES)} files.")
    named = {tidy(path.relative_to(folder).as_posix()): path for path in folder.rglob("*") if path.is_file()}
    found: dict[str, Passage] = {}
    for name, path in sorted(named.items()):
        if path.suffix.lower() in _SUFFIXES and not re.search(r"(^|/)(\.|~\$)", name):
            for place, text in _pdf(path) if path.suffix.lower() == ".pdf" else _text(path):
                found.setdefault(text, Passage(name, place, text))
        if len(found) > _MOST_PASSAGES:
            raise InputError(f"{folder} has more than {_MOST_PASSAGES:,} passages. Keep the files that matter.")
    if not found:
        raise InputError(f"{folder} has no text in files that end in {quoted(_SUFFIXES)}.")
    return tuple(found.values())


def _text(path: Path) -> list[tuple[str, str]]:
    return [(f"part {number}", text) for number, text in enumerate(_pieces(read_text(path)), 1)]


def _pdf(path: Path) -> list[tuple[str, str]]:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    content = io.BytesIO(read_bytes(path))
    try:
        pages = [page.extract_text() for page in PdfReader(content).pages]
    except Exception as error:
        raise InputError(
            f"Cannot read the PDF {path}: {error}. Save it again without a password, or remove it."
        ) from None
    # Typesetting breaks words at the ends of lines, and joins letters such as f and i.
    pages = [re.sub(r"(?<=[a-z])-\n(?=[a-z])", "", unicodedata.normalize("NFKC", page)) for page in pages]
    if not any(page.strip() for page in pages):
        raise InputError(f"The PDF {path} has no text; it may be a scan. Run OCR on it, or remove it.")
    return [(f"page {number}", text) for number, page in enumerate(pages, 1) for text in _pieces(page)]


def _pieces(text: str) -> Iterator[str]:
    """Whole sentences. A piece that is at least half full ends with its paragraph."""
    piece = ""
    for paragraph in re.split(r"\n\s*\n", text.encode(errors="replace").decode()):
        for sentence in re.split(r"(?<=[.!?。])\s+", tidy(paragraph)):
            for part in textwrap.wrap(sentence, _LONGEST_PASSAGE):
                if piece and len(piece) + len(part) >= _LONGEST_PASSAGE:
                    yield piece
                    piece = ""
                piece = f"{piece} {part}".lstrip()
        if 2 * len(piece) >= _LONGEST_PASSAGE:
            yield piece
            piece = ""
    if piece:
        yield piece

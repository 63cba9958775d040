"""This module reads a folder of text, Markdown and PDF files as short passages."""

import io
import logging
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from causal_tasks.errors import InputError, quote_names
from causal_tasks.io.text import read_bytes, read_text
from causal_tasks.names import tidy

_SUFFIXES = (".txt", ".md", ".markdown", ".pdf")
# This many characters are about 200 tokens, which even small embedding models read whole.
_MAX_PASSAGE_LENGTH = 800
_MAX_PASSAGES = 50_000
# Hidden files and folders start with a dot, and the lock files of Office with `~$`.
_HIDDEN = re.compile(r"(^|/)(\.|~\$)")


class Passage(NamedTuple):
    """A `Passage` is a short stretch of a document. `place` is its page or its number in the file, as in "page 3"."""

    file: str
    place: str
    text: str


def read_passages(folder: Path) -> tuple[Passage, ...]:
    """Return the passages of the files at any depth, except hidden files. A text that occurs twice counts once.

    Raises:
        InputError: If the folder is missing, has no text or too much, or has a file that cannot be read.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Retrieval takes a folder of {quote_names(_SUFFIXES)} files.")
    paths_by_name = {tidy(path.relative_to(folder).as_posix()): path for path in folder.rglob("*") if path.is_file()}
    passages_by_text: dict[str, Passage] = {}
    for name, path in sorted(paths_by_name.items()):
        suffix = path.suffix.lower()
        if suffix not in _SUFFIXES or _HIDDEN.search(name):
            continue
        read_file = _read_pdf if suffix == ".pdf" else _read_text_file
        for place, text in read_file(path):
            passages_by_text.setdefault(text, Passage(name, place, text))
        if len(passages_by_text) > _MAX_PASSAGES:
            raise InputError(f"{folder} has more than {_MAX_PASSAGES:,} passages. Keep the files that matter.")
    if not passages_by_text:
        raise InputError(f"{folder} has no text in files that end in {quote_names(_SUFFIXES)}.")
    return tuple(passages_by_text.values())


def _read_text_file(path: Path) -> list[tuple[str, str]]:
    """Return the place and the text of each passage in a text file."""
    texts = _split_into_passages(read_text(path))
    return [(f"part {number}", text) for number, text in enumerate(texts, 1)]


def _read_pdf(path: Path) -> list[tuple[str, str]]:
    """Return the place and the text of each passage in a PDF."""
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    content = io.BytesIO(read_bytes(path))
    try:
        pages = [page.extract_text() for page in PdfReader(content).pages]
    except Exception as error:
        raise InputError(
            f"Cannot read the PDF {path}: {error}. Save it again without a password, or remove it."
        ) from None
    pages = [_undo_typesetting(page) for page in pages]
    if not any(page.strip() for page in pages):
        raise InputError(f"The PDF {path} has no text; it may be a scan. Run OCR on it, or remove it.")
    return [(f"page {number}", text) for number, page in enumerate(pages, 1) for text in _split_into_passages(page)]


def _undo_typesetting(page: str) -> str:
    """Separate ligatures such as that of f and i, and rejoin words that were broken at the end of a line."""
    page = unicodedata.normalize("NFKC", page)
    return re.sub(r"(?<=[a-z])-\n(?=[a-z])", "", page)


def _split_into_passages(text: str) -> Iterator[str]:
    """Yield passages of whole sentences, where those fit. A passage that is half full ends with its paragraph."""
    text = text.encode(errors="replace").decode()
    passage = ""
    for paragraph in re.split(r"\n\s*\n", text):
        for sentence in re.split(r"(?<=[.!?。])\s+", tidy(paragraph)):
            for part in textwrap.wrap(sentence, _MAX_PASSAGE_LENGTH):
                if passage and len(passage) + len(part) >= _MAX_PASSAGE_LENGTH:
                    yield passage
                    passage = ""
                passage = f"{passage} {part}".lstrip()
        if 2 * len(passage) >= _MAX_PASSAGE_LENGTH:
            yield passage
            passage = ""
    if passage:
        yield passage

"""Reading and writing files, as bytes or text."""

import gzip
import logging
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path, PurePath

import chardet

from causal_tasks.errors import InputError

COMPRESSED = ".gz"
_USUAL_CODE_PAGE = "Windows-1252"
# No detector tells code pages apart by the few accents in a table of numbers, and a table and its graph must be read
# alike. So the detector only tells Unicode from the rest.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", _USUAL_CODE_PAGE)
_named_encoding: ContextVar[str | None] = ContextVar("encoding", default=None)
_logger = logging.getLogger(__name__)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_content(path: Path) -> bytes:
    """Return a file's bytes, unpacked if its name ends in `.gz`."""
    content = read_bytes(path)
    try:
        return gzip.decompress(content) if path.suffix.lower() == COMPRESSED else content
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot unpack {path}: {error}. Copy it again, or take `.gz` off its name.") from None


def find_format_suffix(path: PurePath) -> str:
    """Return the suffix that tells a file's format, in lower case: `.bif` for both `a.BIF` and `a.bif.gz`."""
    return (path.with_suffix("") if path.suffix.lower() == COMPRESSED else path).suffix.lower()


def write_bytes(path: Path, content: bytes) -> None:
    """All of it, or nothing: a file that is there is never left half written."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def check_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Before the work whose result would go there."""
    if any(path.resolve() == each.resolve() for each in inputs):
        raise InputError(f"Writing {path} would replace an input. Choose another place.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        reason = "it is a folder" if path.is_dir() else f"{folder} is not a folder that may be written to"
        raise InputError(f"Cannot write {path}: {reason}.")


@contextmanager
def use_encoding(encoding: str | None) -> Iterator[None]:
    """Within this block, read the files that are not Unicode in that encoding. None changes nothing.

    Raises:
        InputError: If Python has no text encoding of that name.
    """
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise InputError(f"Unknown `encoding` {encoding!r}. Give one such as windows-1250 or mac-roman.") from None
    token = _named_encoding.set(encoding or _named_encoding.get())
    try:
        yield
    finally:
        _named_encoding.reset(token)


def read_text(path: Path) -> str:
    return decode(read_content(path), path)


def decode(content: bytes, path: Path) -> str:
    """Decode Unicode, or else the encoding in use, which is Windows-1252 by default. Line endings become newlines.

    Raises:
        InputError: If it is not text in any of those.
    """
    detected = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)["encoding"]
    is_unicode = str(detected).lower().startswith("utf") or content.isascii()
    code_page = _named_encoding.get() or _USUAL_CODE_PAGE
    text = "\0"
    with suppress(UnicodeDecodeError):
        text = content.decode((detected or "utf-8") if is_unicode else code_page)
    if "\0" in text:
        raise InputError(f"{path} is not text in Unicode or {code_page}. Name its `encoding`, or save it as UTF-8.")
    if not is_unicode and not _named_encoding.get():
        at = next(position for position, character in enumerate(text) if not character.isascii())
        _tell_of_code_page(path, text[max(at - 10, 0) : at + 10])
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


@cache
def _tell_of_code_page(path: Path, sample: str) -> None:
    """It is said once, although a file may be read several times."""
    message = "%s is not Unicode, and was read as %s, as in %r. If that is wrong, name its `encoding`."
    _logger.warning(message, path, _USUAL_CODE_PAGE, sample)

"""This module reads and writes files, as bytes or as text."""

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

_GZIP_SUFFIX = ".gz"
_USUAL_CODE_PAGE = "Windows-1252"
# No detector tells code pages apart by the few accents in a table of numbers, and a table and its graph must be read
# alike. So the detector only tells Unicode from the rest.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", _USUAL_CODE_PAGE)
# A warning about a guessed code page shows this many characters on each side of the first that is not ASCII.
_SAMPLE_MARGIN = 10
_named_encoding: ContextVar[str | None] = ContextVar("encoding", default=None)
_logger = logging.getLogger(__name__)


def read_bytes(path: Path) -> bytes:
    """Return a file's bytes, or raise `InputError` if it cannot be read."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_content(path: Path) -> bytes:
    """Return a file's bytes, unpacked if its name ends in `.gz`."""
    content = read_bytes(path)
    try:
        return gzip.decompress(content) if path.suffix.lower() == _GZIP_SUFFIX else content
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot unpack {path}: {error}. Copy it again, or take `.gz` off its name.") from None


def find_format_suffix(path: PurePath) -> str:
    """Return the suffix that tells a file's format, in lower case: `.bif` for both `a.BIF` and `a.bif.gz`."""
    if path.suffix.lower() == _GZIP_SUFFIX:
        path = path.with_suffix("")
    return path.suffix.lower()


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file atomically, so that it is never left half written. Raise `InputError` if that fails."""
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
    """Raise `InputError` if the path cannot be written or is one of the inputs. Call this before long work starts."""
    if any(path.resolve() == input_path.resolve() for input_path in inputs):
        raise InputError(f"Writing {path} would replace an input. Choose another place.")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that may be written to.")


@contextmanager
def use_encoding(encoding: str | None) -> Iterator[None]:
    """Read files that are not Unicode in the given encoding, within this block. None changes nothing.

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
    """Return a file's text, unpacked by `read_content` and decoded by `decode`."""
    return decode(read_content(path), path)


def decode(content: bytes, path: Path) -> str:
    """Decode Unicode, or else the encoding in use, which is Windows-1252 by default. Line endings become newlines.

    Raises:
        InputError: If the content is not text in either encoding.
    """
    detected = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)["encoding"]
    is_unicode = str(detected).lower().startswith("utf") or content.isascii()
    code_page = _named_encoding.get() or _USUAL_CODE_PAGE
    encoding = (detected or "utf-8") if is_unicode else code_page
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise InputError(f"{path} is not text in Unicode or {code_page}. Name its `encoding`, or save it as UTF-8.")
    if not is_unicode and not _named_encoding.get():
        first_accent = next(position for position, character in enumerate(text) if not character.isascii())
        sample_start = max(first_accent - _SAMPLE_MARGIN, 0)
        _warn_of_code_page(path, text[sample_start : first_accent + _SAMPLE_MARGIN])
    # Some programs start a file with a byte order mark, or end it with the end-of-file character of DOS.
    text = text.lstrip("\ufeff").rstrip("\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n")


@cache
def _warn_of_code_page(path: Path, sample: str) -> None:
    """Warn that the encoding was guessed. The cache gives one warning, although a file may be read several times."""
    message = "%s is not Unicode, and was read as %s, as in %r. If that is wrong, name its `encoding`."
    _logger.warning(message, path, _USUAL_CODE_PAGE, sample)

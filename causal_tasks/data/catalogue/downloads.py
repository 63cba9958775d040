"""This module downloads the publishers' files into the cache, and checks them."""

import os
from pathlib import Path
from urllib.parse import quote

from causal_tasks.data.catalogue.entries import Entry
from causal_tasks.errors import InputError, count_shown
from causal_tasks.runtime.progress import track

CACHE_VARIABLE = "CAUSAL_SWEEPS_CACHE"
MIRROR_VARIABLE = "CAUSAL_SWEEPS_MIRROR"
PUBLISHERS = "https://raw.githubusercontent.com/"
_TIMEOUT_SECONDS = 30
_MAX_FILES_LISTED = 4


def find_cache_folder() -> Path:
    """Return the folder that `CAUSAL_SWEEPS_CACHE` names, or else one in the user's own cache."""
    import pooch

    folder = os.environ.get(CACHE_VARIABLE) or pooch.os_cache("causal-sweeps")
    return Path(folder).expanduser().absolute()


def download_files(entry: Entry) -> list[Path]:
    """Download those of a set's files that the cache lacks, or holds with a wrong checksum.

    A file takes its place in the cache only once it is whole and its checksum is right.

    Args:
        entry: The data set.

    Returns:
        The paths of all its files in the cache, in the entry's order.

    Raises:
        InputError: If a file cannot be had. The message says what to fetch and where to put it.
    """
    import pooch
    import requests

    mirror = os.environ.get(MIRROR_VARIABLE)
    base = (mirror or PUBLISHERS).rstrip("/")
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    pooch.get_logger().setLevel("WARNING")
    for path in track(f"Downloading {entry.name}", _list_missing(entry)):
        target = _locate_file(path)
        try:
            pooch.retrieve(
                f"{base}/{quote(path)}",
                known_hash=f"sha256:{entry.files[path]}",
                fname=target.name,
                path=target.parent,
                downloader=downloader,
            )
        except requests.HTTPError as error:
            fault = f"the server answered {error.response.status_code} for {target.name}"
        except requests.RequestException as error:
            fault = f"the request for {target.name} failed ({type(error).__name__})"
        except ValueError:
            fault = f"{target.name} arrived with a wrong checksum, and was discarded"
        else:
            continue
        origin = f"the mirror in {MIRROR_VARIABLE}" if mirror else "its publisher"
        raise InputError(f"Cannot download {entry.name!r} from {origin}: {fault}.\n{_format_advice(entry)}")
    return [_locate_file(path) for path in entry.files]


def _locate_file(path: str) -> Path:
    return find_cache_folder() / "published" / path


def _list_missing(entry: Entry) -> list[str]:
    import pooch

    return [
        path
        for path, checksum in entry.files.items()
        if not _locate_file(path).is_file() or pooch.file_hash(str(_locate_file(path))) != checksum
    ]


def _format_advice(entry: Entry) -> str:
    """Return instructions for getting a set's missing files onto a machine without a network."""
    missing = _list_missing(entry)
    lines = [
        f"Run `causal-sweeps fetch {entry.name}` on a machine with a network, and copy its cache folder to "
        f"{find_cache_folder()}. Or download by hand:"
    ]
    shown = count_shown(len(missing), _MAX_FILES_LISTED)
    lines += [f"  {PUBLISHERS}{quote(path)}\n    to {_locate_file(path)}" for path in missing[:shown]]
    if len(missing) > shown:
        lines.append(f"  and {len(missing) - shown} more files of the same repository.")
    return "\n".join(lines)

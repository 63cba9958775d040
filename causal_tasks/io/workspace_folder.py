"""Where results and LLM replies are kept."""

import os
from pathlib import Path

from causal_tasks.errors import InputError

WorkspaceLike = str | os.PathLike[str] | None


def workspace_folder(given: WorkspaceLike) -> Path:
    return Path(given or os.environ.get("CAUSAL_SWEEPS_WORKSPACE") or ".causal-sweeps").expanduser().absolute()


class WorkspaceMoved(InputError):
    """The workspace's folder was renamed, moved or deleted while it was in use."""


class FolderWatch:
    """Notices a workspace leaving its place. Open databases would follow it, while other files went to the old path."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._identity = self._identify()

    def check(self) -> None:
        """Raise `WorkspaceMoved` unless the path still leads to the folder that it led to at first."""
        if self._identify() != self._identity:
            raise WorkspaceMoved(
                f"The workspace {self._folder} was moved or deleted while it was in use. If it was moved, its finished "
                "trials are kept: run the same command with the new --workspace."
            )

    def _identify(self) -> tuple[int, int] | None:
        try:
            found = self._folder.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return found.st_dev, found.st_ino

"""This module locates the workspace, which is the folder where results and LLM replies are kept."""

import os
from pathlib import Path

from causal_tasks.errors import InputError

WorkspaceLike = str | os.PathLike[str] | None


def resolve_workspace_folder(workspace: WorkspaceLike) -> Path:
    """Return the absolute path of the given folder, else of `CAUSAL_SWEEPS_WORKSPACE`, else of `.causal-sweeps`."""
    folder = workspace or os.environ.get("CAUSAL_SWEEPS_WORKSPACE") or ".causal-sweeps"
    return Path(folder).expanduser().absolute()


class WorkspaceMoved(InputError):
    """The workspace's folder was renamed, moved or deleted while it was in use."""


class FolderWatch:
    """A `FolderWatch` notices when a workspace leaves its place.

    Open databases would follow the folder, while other files went to the old path.
    """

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
        """Return the folder's device and inode, or None if it is gone."""
        try:
            status = self._folder.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return status.st_dev, status.st_ino

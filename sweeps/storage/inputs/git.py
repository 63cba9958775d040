"""This module reads the git commit of a spec's folder. It never reads a remote, whose address may hold a token."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_TIMEOUT_SECONDS = 10
# In a hook, these would lead git to another repository than the folder's.
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def read_git_state(folder: Path, inputs: Iterable[Path]) -> dict[str, Any] | None:
    """Return the `commit` of the repository that a folder is in, and whether it is `dirty`.

    Args:
        folder: The spec's folder.
        inputs: The spec, and its modules and files. The repository is dirty if it has one of them untracked, or if any
            tracked file has changed. Other untracked files, such as the workspace, do not count.

    Returns:
        The two values by name, or None if there is no git, no repository or no commit.
    """
    try:
        root, commit = _run_git(folder, "rev-parse", "--show-toplevel", "HEAD").splitlines()
        has_changes = bool(_run_git(folder, "status", "--porcelain", "--untracked-files=no"))
        paths = [str(path.resolve()) for path in inputs if path.resolve().is_relative_to(root)]
        has_new_inputs = bool(paths and _run_git(folder, "ls-files", "--others", "--exclude-standard", "--", *paths))
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return {"commit": commit, "dirty": has_changes or has_new_inputs}


def _run_git(folder: Path, *arguments: str) -> str:
    finished = subprocess.run(
        ["git", "--no-optional-locks", "--literal-pathspecs", *arguments],
        cwd=folder,
        env={name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_TIMEOUT_SECONDS,
        check=True,
    )
    return os.fsdecode(finished.stdout)

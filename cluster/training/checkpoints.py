"""This module finds the checkpoint from which an interrupted run of Ray Train can go on.

Ray Train keeps each checkpoint in a folder that is named after its time, and lists those folders in a snapshot file. It
writes both in place, so a kill can leave either one half written, and it refuses to start from a damaged snapshot. The
snapshot of an earlier run is therefore never used. The checkpoints themselves are read and checked instead.
"""

from contextlib import suppress
from typing import Any

from causal_tasks.io.arrays import unpack
from cluster import ray_internals

CHECKPOINT_FILE = "checkpoint.npz"
_FOLDER_PREFIX = "checkpoint_"


def recover_checkpoint(storage: str, run_name: str) -> bytes | None:
    """Return the newest intact checkpoint of a run, or None, and clear the way for Ray Train to start the run again.

    The snapshot and all other checkpoints are removed. The checkpoint that is returned stays in storage, so that it
    survives another kill before the next one is written.

    Args:
        storage: The folder or URI under which Ray Train keeps its runs.
        run_name: The name of the run's folder, which need not exist.
    """
    from pyarrow import fs

    filesystem, root = fs.FileSystem.from_uri(storage)
    entries = filesystem.get_file_info(fs.FileSelector(f"{root.rstrip('/')}/{run_name}", allow_not_found=True))
    folders = []
    for entry in entries:
        if entry.base_name == ray_internals.get_checkpoint_snapshot_name():
            filesystem.delete_file(entry.path)
        elif entry.type == fs.FileType.Directory and entry.base_name.startswith(_FOLDER_PREFIX):
            folders.append(entry.path)

    checkpoint = None
    for folder in sorted(folders, reverse=True):
        if checkpoint is None:
            checkpoint = _read_if_intact(filesystem, f"{folder}/{CHECKPOINT_FILE}")
            if checkpoint is not None:
                continue
        # A folder that cannot be removed only takes up space.
        with suppress(OSError):
            filesystem.delete_dir(folder)
    return checkpoint


def _read_if_intact(filesystem: Any, path: str) -> bytes | None:
    """Return a checkpoint's content, or None if it is missing or damaged.

    Any other error in reading is raised, so that a passing fault of the storage does not cost a good checkpoint.
    """
    try:
        with filesystem.open_input_stream(path) as file:
            content: bytes = file.read()
    except FileNotFoundError:
        return None
    try:
        unpack(content)
    except ValueError:
        return None
    return content

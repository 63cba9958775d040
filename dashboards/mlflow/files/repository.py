"""This module defines the artifact repository that adds files drawn on demand to those that are on disk."""

import re
from pathlib import Path, PurePosixPath

from mlflow.entities import FileInfo
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from dashboards.mlflow import internals
from dashboards.mlflow.files.packing import unpack_outcome
from dashboards.mlflow.files.trial_files import build_outcome_files, encode_file

_RUN_FOLDER = re.compile(r".*/(?P<run_id>[0-9a-f]{32})/artifacts")


class DrawingRepository(LocalArtifactRepository):
    """A `DrawingRepository` is a local folder in which each run also has the files that its tags describe.

    The folder is one run's, or a server's with many runs below it. Reading writes nothing to it. A file on disk takes
    the place of a drawn one with the same name.
    """

    def list_artifacts(self, path: str | None = None) -> list[FileInfo]:
        """Return the files and folders that lie directly in the folder at `path`."""
        stored = super().list_artifacts(path)
        listing = {}
        for name, content in self._draw_files(path or "").items():
            file_path = PurePosixPath(path or "", name).as_posix()
            listing[file_path] = FileInfo(file_path, is_dir=False, file_size=len(content))
        listing |= {info.path: info for info in stored}
        return [listing[file_path] for file_path in sorted(listing)]

    def get_local_path(self, artifact_path: str) -> str | None:
        """Return where a file is on disk, or None if it has to be drawn."""
        if self._draw_file(artifact_path) is not None:
            return None
        return str(super().get_local_path(artifact_path))

    def download_artifacts(self, artifact_path: str, dst_path: str | None = None) -> str:
        """Copy a file or a folder into the folder `dst_path`, or into a temporary one, and return the copy's path."""
        # Without a destination, the local repository would return its own folder, which lacks the drawn files.
        return str(ArtifactRepository.download_artifacts(self, artifact_path, dst_path))

    def _is_directory(self, artifact_path: str) -> bool:
        return super()._is_directory(artifact_path) or bool(self.list_artifacts(artifact_path))

    def _download_file(self, remote_file_path: str, local_path: str) -> None:
        content = self._draw_file(remote_file_path)
        if content is None:
            super()._download_file(remote_file_path, local_path)
        else:
            Path(local_path).write_bytes(content)

    def _draw_file(self, path: str) -> bytes | None:
        """Return the content of a file that is drawn on demand, or None for any other path."""
        if Path(self.artifact_dir, path).exists():
            return None
        relative_path = PurePosixPath(path)
        return self._draw_files(str(relative_path.parent)).get(relative_path.name)

    def _draw_files(self, folder: str) -> dict[str, bytes]:
        """Return the content of the drawn files in a folder, by name. Only the top folder of a run has any."""
        match = _RUN_FOLDER.fullmatch(Path(self.artifact_dir, folder).as_posix())
        if not match:
            return {}
        try:
            run = internals.read_run(self.tracking_uri, match["run_id"])
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return {}
            raise
        unpacked = unpack_outcome(run.data.tags)
        if unpacked is None:
            return {}
        outcome, truth = unpacked
        files = build_outcome_files(outcome, truth, title=run.info.run_name)
        return {name: encode_file(text) for name, text in files.items()}

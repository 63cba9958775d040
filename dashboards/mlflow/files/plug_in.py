"""This module is the entry point of the artifact plug-in, which draws runs' files when they are asked for.

MLflow loads it in the middle of its own import, in every program that uses MLflow. So it imports MLflow only when
it is called.
"""

from importlib.metadata import entry_points
from typing import Any

from dashboards.mlflow.writers.rows import DRAWING_PREFIX


def open_repository(artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None) -> Any:
    """Return the artifact repository at an address that starts with `causal-sweeps+file:`."""
    from dashboards.mlflow.files.repository import DrawingRepository

    return DrawingRepository(artifact_uri.removeprefix(DRAWING_PREFIX), tracking_uri, registry_uri)


def is_installed() -> bool:
    """Return whether MLflow knows the plug-in. It does not if the package is only on Python's path."""
    return f"{DRAWING_PREFIX}file" in entry_points(group="mlflow.artifact_repository").names

"""This package plans and runs the trials in which a method discovers a graph."""

from sweeps.tasks.discovery.trial import DiscoveryTrial  # noqa: F401

import gc
import math
import os
import shutil
import sys
from pathlib import Path

import pytest

from causal_tasks.errors import InputError
from causal_tasks.runtime import progress
from cluster.connection import connect
from dashboards.mlflow.store import Tracking
from sweeps.cli import main
from tests.file_server import FileServer, reserve_closed_port
from tests.llm_server import LlmServer

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_collection_modifyitems(items):
    """The library's tests are the quickest, so with them last neither core waits long for the other."""
    items.sort(key=lambda item: "causal_tasks" in item.nodeid.partition("::")[0])


@pytest.fixture(autouse=True, scope="module")
def _quick_collections():
    """Or each full collection of garbage would go through every library that is loaded."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="module")
def _mlflow_schema_built_once(tmp_path_factory):
    """Its migrations take seconds. Later workspaces in this process get a copy, as if theirs had been moved."""
    first, create = Tracking(tmp_path_factory.getbasetemp(), None), Tracking._create_database

    def copy(tracking):
        if not first.database.exists():
            create(first)
        for stale in tracking.folder.glob("mlflow.db-*"):
            stale.unlink()
        shutil.copy(first.database, tracking.folder / "copy").rename(tracking.database)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tracking, "_create_database", copy)
        yield


@pytest.fixture(autouse=True, scope="session")
def _no_progress_unless_asked():
    """Or what a command prints would depend on how busy the machine is."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(progress, "_QUIET_SECONDS", math.inf)
        yield


@pytest.fixture(autouse=True, scope="session")
def _no_settings_of_the_user():
    for name in ("MLFLOW_TRACKING_URI", "CAUSAL_SWEEPS_WORKSPACE", "RAY_ADDRESS"):
        os.environ.pop(name, None)
    for name in [name for name in os.environ if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL"))]:
        del os.environ[name]
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip(f"third parties' data files are not at {SHARED_DATA}")
    return SHARED_DATA


@pytest.fixture(autouse=True, scope="session")
def _no_downloads(tmp_path_factory):
    """No test may reach a publisher or the user's cache, so the mirror is a closed port and the cache is empty."""
    with reserve_closed_port() as closed, pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAUSAL_SWEEPS_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        patch.setenv("CAUSAL_SWEEPS_CACHE", str(tmp_path_factory.mktemp("empty-cache")))
        yield


@pytest.fixture
def catalogue(shared_data, tmp_path_factory, monkeypatch):
    """Serve the publishers' own files on loopback. The tests that use them share one cache."""
    with FileServer(shared_data.parent / "published") as server:
        monkeypatch.setenv("CAUSAL_SWEEPS_MIRROR", server.url)
        monkeypatch.setenv("CAUSAL_SWEEPS_CACHE", str(tmp_path_factory.getbasetemp() / "catalogue"))
        yield server


@pytest.fixture(scope="module")
def ray_cluster():
    """One private Ray for a module's tests, since starting it takes seconds."""
    with connect(cpus=2) as connection:
        yield connection


@pytest.fixture
def server():
    with LlmServer() as started:
        yield started


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: (exit status, stdout, stderr)."""

    def call(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip a test whose method is refused only because lingam cannot be installed on this Python."""
    try:
        return (yield)
    except InputError as error:
        if sys.version_info >= (3, 13) and "needs the lingam package" in str(error):
            pytest.skip("lingam cannot be installed on Python 3.13")
        raise

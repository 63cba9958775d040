"""Specs for tests, and reading back what a sweep wrote to MLflow."""

import pandas as pd
import yaml

from dashboards.mlflow.store import Tracking

SCRIPTED = "tests.scripted_methods:SCRIPTED"
WAITING = "tests.scripted_methods:WAITING"
HILL = "tests.scripted_methods:HILL"
SMALL_DATA = {"graph": "cancer", "simulate": {"rows": 80}}


def spec(*methods, **settings):
    return {"name": "test", "datasets": [SMALL_DATA], "methods": list(methods) or [{"method": "pc"}], **settings}


def hill_spec(method=(), seeds=1, **tune):
    usual = {"objective": {"height": "maximise"}, "search": {"x": {"low": 0, "high": 1}}, "test_seeds": 2}
    return spec({"method": HILL, **dict(method)}, seeds=seeds, tracking="summaries", tune=usual | tune)


def write_spec(folder, document):
    path = folder / "spec.yaml"
    path.write_text(document if isinstance(document, str) else yaml.safe_dump(document, sort_keys=False))
    return path


def mlflow_runs(workspace, name="test"):
    client = Tracking.from_folder(workspace).open_client()
    return client.search_runs([client.get_experiment_by_name(name).experiment_id], max_results=5000)


def assert_same_results(found, expected):
    """In every digit, but for the figures that tell how the work was done."""

    def outcomes(frame):
        how = frame.filter(regex=r"seconds$|_memory_gb$|^shared_work$|^families_|^llm_cache_hits$|^home_is").columns
        return frame.drop(columns=how).set_index("trial", verify_integrity=True)

    pd.testing.assert_frame_equal(outcomes(found), outcomes(expected), check_like=True, check_exact=True)


def assert_mirrored_once(workspace, results, name="test"):
    found = sorted((run.data.tags["trial"], run.info.status) for run in mlflow_runs(workspace, name))
    assert found == sorted((key, "FINISHED") for key in results.trial)

import pytest

from causal_tasks import InputError
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.examples import frame_of, graph
from tests.specs import SMALL_DATA, spec, write_spec

TABLE = frame_of(graph("a-->b b-->c"), rows=30)


def trials(document):
    return make_plan(load_spec(document)).trials


def keys(document):
    return [trial.key for trial in trials(document)]


def test_keys_ignore_names_limits_order_and_spelt_out_defaults():
    plain = keys(spec({"method": "pc", "alpha": [0.01, 0.05]}, seeds=2))
    data = {
        "graph": "cancer",
        "name": "other",
        "simulate": {"rows": 80, "noise": {"sd": 1}, "roots": ["normal", "noise"]},
    }
    method = {"method": "pc", "alpha": [0.05, 1e-2, 0.05], "test": "fisherz", "prune_fraction": 0}
    respelt = keys(spec(method, seeds=[1, 0], name="other", datasets=[data], limits={"trial_seconds": 5}))
    assert len(set(plain)) == 4
    assert sorted(respelt) == sorted(plain)


def test_keys_that_users_have_stored_stay_the_same():
    priors = {"p": {"source": "simulated_expert", "precision": 0.9, "recall": 0.5}, "q": {"source": "bundled"}}
    data = [{"graph": "alzheimers", "simulate": {}}]
    document = spec({"method": "pc"}, {"method": "pc_prior", "prior": ["p", "q"]}, priors=priors, datasets=data)
    assert keys(document) == ["525330f0b84ebd40", "12f64853c0f63861", "683ca28fb099a08d"]


def test_keys_follow_the_content_of_files_and_not_their_paths(tmp_path):
    def key(folder, table, prior="cause,effect\na,b\n", truth="cause,effect\na,b\n"):
        (tmp_path / folder).mkdir()
        for name, text in {f"{folder}.csv": table, "prior.csv": prior, "truth.csv": truth}.items():
            (tmp_path / folder / name).write_text(text)
        document = spec(
            {"method": "pc_prior", "prior": folder},
            datasets=[{"table": f"{folder}.csv", "graph": "truth.csv"}],
            priors={folder: {"source": "file", "path": "prior.csv"}},
        )
        return keys(write_spec(tmp_path / folder, document))[0]

    text = TABLE.to_csv(index=False)
    first = key("first", text)
    assert key("moved", TABLE.to_csv(sep=";", decimal=","), prior="Cause;Effect\nA;B\n") == first
    assert key("fewer_rows", TABLE.head(29).to_csv(index=False)) != first
    assert key("other_prior", text, prior="cause,effect\nb,a\n") != first
    assert key("other_truth", text, truth="cause,effect\nb,a\n") != first


def test_on_a_real_table_only_what_is_random_runs_per_seed(tmp_path):
    TABLE.to_csv(tmp_path / "t.csv")
    (tmp_path / "ab.csv").write_text("cause,effect\na,b\n")
    document = spec(
        {"method": "pc"},
        {"method": "pc_prior", "prior": "file", "negative_fraction": [0, 0.5]},
        {"method": "prior_only", "prior": "expert"},
        seeds=3,
        datasets=[{"table": "t.csv", "graph": "ab.csv"}],
        priors={
            "file": {"source": "file", "path": "ab.csv"},
            "expert": {"source": "simulated_expert", "precision": 1, "recall": 1},
        },
    )
    planned = trials(write_spec(tmp_path, document))
    assert [(trial.method, trial.parameters.get("negative_fraction")) for trial in planned if trial.seed == 2] == [
        ("pc_prior", 0.5),
        ("prior_only", None),
    ]
    assert len(planned) == 8


def test_a_prior_goes_only_to_the_data_sets_it_lists():
    datasets = [{"graph": ["asia", "alzheimers", "sweden_transport"], "simulate": {}}]
    priors = {"p": {"source": "bundled", "only": {"value": ["alzheimers", "sweden_transport"]}}}
    planned = trials(spec({"method": "prior_only", "prior": "p"}, datasets=datasets, priors=priors))
    assert [trial.labels.dataset for trial in planned] == ["alzheimers", "sweden_transport"]


def test_a_spec_whose_priors_leave_no_trials_is_refused():
    datasets = [{"graph": "asia", "simulate": {}}]
    with pytest.raises(InputError, match="no trials"):
        trials(
            spec(
                {"method": "prior_only", "prior": "p"},
                datasets=datasets,
                priors={"p": {"source": "bundled", "only": {"value": []}}},
            )
        )


def test_the_same_prior_under_two_names_keeps_a_trial_for_each():
    expert = {"source": "simulated_expert", "precision": 1, "recall": 1}
    planned = trials(spec({"method": "prior_only", "prior": ["p", "q"]}, priors={"p": expert, "q": expert}))
    assert [trial.labels.prior for trial in planned] == ["p", "q"]
    assert planned[0].key != planned[1].key


def test_different_tables_of_one_name_are_not_pooled(tmp_path):
    for folder, rows in (("x", 20), ("y", 30)):
        (tmp_path / folder).mkdir()
        TABLE.head(rows).to_csv(tmp_path / folder / "t.csv")
    planned = trials(write_spec(tmp_path, spec(datasets=[{"table": ["x/t.csv", "y/t.csv"]}])))
    assert [trial.labels.dataset for trial in planned] == ["t", "t (2)"]


def test_a_partial_truth_is_complete_for_data_simulated_from_it():
    (trial,) = trials(spec(datasets=[{**SMALL_DATA, "graph": "sweden_transport"}]))
    assert not trial.data.compute_truth().is_partial


def test_random_graphs_are_drawn_per_seed():
    first, second = trials(spec(seeds=2, datasets=[{**SMALL_DATA, "graph": {"random": {"nodes": 9, "edges": 12}}}]))
    assert first.labels.dataset == "random_9_12"
    assert first.data.compute_truth() != second.data.compute_truth()


def test_categories_are_refused_at_planning(tmp_path):
    TABLE.assign(site=["x", "y"] * 15).to_csv(tmp_path / "t.csv")
    with pytest.raises(InputError, match=r"line \d+: 'pc' on 't': Column 'site' holds categories"):
        trials(write_spec(tmp_path, spec({"method": "pc", "test": "fisherz"}, datasets=[{"table": "t.csv"}])))
    assert len(trials(write_spec(tmp_path, spec(datasets=[{"table": "t.csv", "exclude": "site"}])))) == 1


def test_a_prior_can_take_on_the_graphs_forbidden_edges():
    expert = {"source": "simulated_expert", "precision": 0.25, "recall": 0.4, "add_forbidden": True}
    document = spec({"method": "pc_prior", "prior": "p"}, priors={"p": expert})
    with pytest.raises(InputError, match="lists forbidden edges"):
        trials(document)
    (trial,) = trials({**document, "datasets": [{**SMALL_DATA, "graph": "sweden_transport"}]})
    assert len(trial.prior.draw(trial.data.compute_truth(), 0, {}).constrained("forbidden")) == 10


def test_an_oracle_or_a_discrete_test_that_cannot_run_is_refused_at_planning(tmp_path):
    TABLE.to_csv(tmp_path / "t.csv")
    with pytest.raises(InputError, match="whole true DAG"):
        trials(write_spec(tmp_path, spec({"method": "true_cpdag"}, datasets=[{"table": "t.csv"}])))
    with pytest.raises(InputError, match="needs a few categories"):
        trials(spec({"method": "pc", "test": "chisq"}))

"""`status NAME` shows the top of the ranking, and compares only methods that met the same data."""

import re

from causal_tasks.records import Outcome, TrialRecord
from sweeps.cli.printing.score_table import write_scores
from sweeps.spec.document import load_spec
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import make_plan
from tests.reports import sweep_of, trials
from tests.specs import SMALL_DATA, spec


def test_a_long_table_is_cut_to_its_best_rows(tmp_path, cli):
    alphas = [number / 100 for number in range(1, 51)]
    datasets = [SMALL_DATA | {"graph": ["asia", "cancer"]}]
    plan = make_plan(load_spec(spec({"method": "pc", "alpha": alphas}, datasets=datasets)))
    with Ledger(Workspace(tmp_path), write=True) as ledger:
        ledger.register(plan.name, plan.spec.text, {}, plan.trials)
        ledger.commit(
            TrialRecord(trial.key, trial.labels, Outcome("ok", metrics={"f1": trial.parameters["alpha"]}))
            for trial in plan.trials
        )

    def list_alphas(out, start):
        return [float(alpha) for alpha in re.findall(rf"^{start} +pc alpha=(\S+)", out, re.MULTILINE)]

    status, out, said = cli("status", "test", "--workspace", tmp_path)
    assert (status, list_alphas(out, "no prior"), list_alphas(out, "asia")) == (0, alphas[:-16:-1], alphas[:-8:-1])
    assert len(out.splitlines()) < 40
    assert "86 more configurations: causal-sweeps status test --all --workspace" in said
    _, out, said = cli("status", "test", "--all", "--workspace", tmp_path)
    assert (list_alphas(out, "no prior"), list_alphas(out, "cancer"), said) == (alphas[::-1], alphas[::-1], "")


def test_a_method_that_met_only_the_easy_data_is_not_ranked_over_all(capsys):
    scores = {
        ("pc", "easy"): 0.8,
        ("pc", "hard"): 0.2,
        ("ges", "easy"): 0.9,
        ("ges", "hard"): 0.3,
        ("anm", "easy"): 0.7,
    }
    sweep = sweep_of(*(trials(method, [f1], data=data) for (method, data), f1 in scores.items()))
    write_scores(sweep.records, best_first=True)
    out = capsys.readouterr().out
    assert re.findall(r"^no prior +(\w+)", out, re.MULTILINE) == ["ges", "pc"]
    assert "Not ranked over all data sets, for lack of a score on some: 'anm'." in out
    assert re.findall(r"^easy +(\w+)", out, re.MULTILINE) == ["ges", "pc", "anm"]

"""Which shard runs which trial. Balance is checked by replaying made-up costs, of which the shares know nothing."""

import json
import random
import statistics
import subprocess
import sys
from collections import Counter, defaultdict

import pytest

from causal_tasks.errors import InputError
from sweeps.execution.shards.shares import Shard, assign_shards
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.processes import ROOT
from tests.specs import spec, write_spec

SHARDS = 16
ALPHAS = [0.001, 0.01, 0.05, 0.1]


def plan(*methods, graphs="asia", rows=200, **settings):
    return make_plan(load_spec(spec(*methods, datasets=[{"graph": graphs, "simulate": {"rows": rows}}], **settings)))


def steps(count):
    return [(step + 1) / 100 for step in range(count)]


def notears(count):
    return {"method": "notears", "l1": steps(count)}


CHEAP = ({"method": "pc", "alpha": ALPHAS}, {"method": ["var_sort", "empty", "random"]})
THREE_GRAPHS = ["cancer", "asia", "child"]
SHAPES = {
    "many seeds": lambda: plan(*CHEAP, notears(1), {"method": "ges"}, graphs=THREE_GRAPHS, seeds=50),
    "as many seeds as shards": lambda: plan(*CHEAP, notears(3), graphs=THREE_GRAPHS, seeds=16),
    "as many methods as shards": lambda: plan(*CHEAP, notears(8), {"method": "direct_lingam"}, seeds=48),
    "as many settings as shards": lambda: plan(notears(16), rows=list(range(100, 1700, 100)), seeds=1),
    "one seed": lambda: plan(notears(40), graphs=THREE_GRAPHS, rows=[100, 1000], seeds=1),
    "two dear axes": lambda: plan(notears(7) | {"lags": [0, 1, 2, 3, 4]}, graphs=THREE_GRAPHS, seeds=2),
    "few large groups": lambda: plan(
        {"method": "pc", "alpha": steps(40)}, {"method": "ges", "penalty": steps(40)}, graphs=THREE_GRAPHS, seeds=3
    ),
    "one long list": lambda: plan(notears(64), seeds=1),
    "resamples": lambda: plan(notears(4) | {"bootstrap": [2, 100]}, seeds=12),
}


def draw_costs(trials, rng):
    """Methods differ up to a thousandfold, and seeds by half. Sizes and settings enter by unknown powers."""
    powers = defaultdict(lambda: rng.uniform(-0.3, 1))
    methods = defaultdict(lambda: (1000 ** rng.random(), rng.uniform(1, 3), rng.uniform(0, 1)))
    hardness = defaultdict(lambda: rng.uniform(1, 1.5))
    costs = []
    for trial in trials:
        cost, node_power, row_power = methods[trial.method]
        cost *= (len(trial.data.graph.nodes) / 8) ** node_power * (trial.data.simulation.rows / 200) ** row_power
        cost *= (trial.parameters.get("bootstrap") or 1) * hardness[trial.method, trial.labels.dataset, trial.seed]
        for name in ("alpha", "threshold", "penalty", "l1"):
            if value := trial.parameters.get(name):
                cost *= (value * 100) ** powers[trial.method, name]
        costs.append(cost)
    return costs


def compute_ratio(numbers, costs):
    totals = Counter(dict.fromkeys(range(1, SHARDS + 1), 1e-9))
    for number, cost in zip(numbers, costs, strict=True):
        totals[number] += cost
    return max(totals.values()) / min(totals.values())


@pytest.mark.parametrize("shape", SHAPES)
def test_shards_take_about_equally_long_whatever_is_dear(shape):
    planned = SHAPES[shape]()
    numbers = assign_shards(planned, SHARDS)
    ratios = [compute_ratio(numbers, draw_costs(planned.trials, random.Random(seed))) for seed in range(9)]
    assert statistics.median(ratios) <= 1.5


def test_each_shard_gets_one_of_sixteen_dear_trials_among_many_cheap_ones():
    planned = plan(*CHEAP, notears(1), seeds=8, graphs=["asia", "cancer"])
    numbers = assign_shards(planned, SHARDS)
    dear = [number for trial, number in zip(planned.trials, numbers, strict=True) if trial.method == "notears"]
    assert sorted(dear) == list(range(1, SHARDS + 1))


@pytest.mark.parametrize(("alphas", "seeds"), [(4, 3), (4, 20), (40, 16), (40, 35)])
def test_trials_that_share_work_stay_together(alphas, seeds):
    planned = plan({"method": "pc", "alpha": steps(alphas)}, seeds=seeds)
    numbers = assign_shards(planned, SHARDS)
    places = {(trial.shared_work, number) for trial, number in zip(planned.trials, numbers, strict=True)}
    assert len(places) == seeds


def test_a_hard_seed_is_not_left_to_one_shard():
    planned = plan(notears(4), rows=[100, 200], seeds=SHARDS)
    numbers = assign_shards(planned, SHARDS)
    assert max(Counter(zip((trial.seed for trial in planned.trials), numbers, strict=True)).values()) <= 2


def test_trials_that_resample_share_nothing_and_are_spread():
    numbers = assign_shards(plan({"method": "pc", "alpha": ALPHAS, "bootstrap": 50}, seeds=4), SHARDS)
    assert sorted(numbers) == list(range(1, SHARDS + 1))


def test_models_that_share_families_stay_together():
    data = {"graph": "cancer", "simulate": {"rows": 80}}
    fits = [{"graph": "truth"}, {"name": "less", "edges": ["Smoker --> Cancer"]}]
    planned = make_plan(load_spec({"name": "test", "seeds": 4, "datasets": [data], "fits": fits}))
    places = {(trial.seed, number) for trial, number in zip(planned.trials, assign_shards(planned, 8), strict=True)}
    assert (len(planned.trials), len(places), len(dict(places))) == (8, 4, 4)


def test_two_groups_of_many_settings_are_cut_to_fill_every_shard():
    numbers = assign_shards(plan({"method": "pc", "alpha": steps(48)}, seeds=2), SHARDS)
    assert Counter(numbers) == dict.fromkeys(range(1, SHARDS + 1), 6)


@pytest.mark.slow
def test_the_shares_are_the_same_in_another_folder_and_process(tmp_path):
    document = spec(*CHEAP, notears(3), seeds=7)
    script = (
        "import sys; from sweeps.execution.shards.shares import *; from sweeps.spec.document import load_spec; "
        "from sweeps.tasks.plan import make_plan; print(assign_shards(make_plan(load_spec(sys.argv[1])), 5))"
    )
    command = [sys.executable, "-c", script, write_spec(tmp_path, document)]
    output = subprocess.check_output(command, cwd=tmp_path, env={"PYTHONPATH": str(ROOT), "PYTHONHASHSEED": "7"})
    assert json.loads(output) == assign_shards(make_plan(load_spec(document)), 5)


def test_each_model_is_asked_in_one_shard_under_all_its_names():
    llms = {
        "a": {"model": "openai/one"},
        "twin": {"model": "openai/one", "max_requests": 5},
        "b": {"model": "openai/b"},
    }
    priors = {name: {"source": "llm", "llm": name} for name in llms}
    planned = plan({"method": "pc_prior", "prior": list(llms)}, {"method": "pc"}, llms=llms, priors=priors, seeds=8)

    def find_places(spreads_priors):
        places = defaultdict(set)
        for trial, number in zip(planned.trials, assign_shards(planned, 4, spreads_priors), strict=True):
            places[trial.labels.prior].add(number)
        return places

    assert find_places(False) == {"a": {1}, "twin": {1}, "b": {2}, "": {3, 4}}
    assert find_places(True) == {name: {1, 2, 3, 4} for name in ("", *llms)}


@pytest.mark.parametrize("text", ["0/4", "5/4", "1/0", "3", "a/b", "-1/4", "1/4/2", "1.0/4", "", "/4", "1/99999"])
def test_a_shard_that_does_not_exist_is_refused(text):
    with pytest.raises(InputError, match="--shard"):
        Shard.parse(text)

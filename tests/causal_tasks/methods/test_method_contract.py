"""What every method promises. A new method gets these tests by being in the registry."""

import logging
import os
import random
import subprocess
import sys
from functools import cache
from itertools import combinations, product
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

import numpy as np
import pandas as pd
import pytest
import torch
from pydantic import ValidationError
from scipy.signal import lfilter

from causal_tasks import Graph, InputError, Method, MethodParameters, Prior, discover
from causal_tasks.data.design.columns import DesignColumns
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.running import run_method, sort_columns_canonically
from causal_tasks.methods.registry import BUILTIN_METHODS, find_method
from tests.examples import frame_of, random_dag
from tests.processes import ROOT

CAUSES, EFFECT = ["β <b>", "no", "1"], "=effect, y"
TRUTH = Graph([*CAUSES, EFFECT], [(cause, EFFECT) for cause in CAUSES])
# Settings that keep a method quick, or that it needs in order to see a direction at all.
QUICK = {
    "cma": {"global_phase": False, "verify": True, "max_iterations": 2, "training": {"epochs": 3}},
    "dag_gnn": {"epochs": 15, "standardise": False},
    "tcdf": {"epochs": 300},
    "rcd": {"normality_alpha": 1},
    "notears": {"standardise": False},
    "dagma": {"standardise": False},
    "golem": {"standardise": False},
} | {name: {"time": "rows"} for name in ("granger", "var_lingam", "pcmci_plus", "lpcmci", "cdnod")}
# What `command` finds is up to its program, so it has tests of its own.
OWN_METHODS = [name for name in BUILTIN_METHODS if name != "command"]
CASES = {name: (name, QUICK.get(name, {})) for name in OWN_METHODS} | {
    "pc with kci": ("pc", {"test": "kci"}),
    "pc with rcot": ("pc", {"test": "rcot"}),
    "pc with mixed": ("pc", {"test": "mixed"}),
    "fci with kci": ("fci", {"test": "kci"}),
    "notears with an mlp": ("notears", {"model": "mlp", "standardise": False}),
    "notears with lags": ("notears", {"lags": 1}),
    "dag_gnn with lags": ("dag_gnn", {"lags": 1, "epochs": 15}),
    "ges with mixed": ("ges", {"score": "mixed"}),
    "flop with kernel": ("flop", {"score": "kernel", "restarts": 2}),
    "calibrated with restarts": ("calibrated", {"restarts": 2, "samples": 20}),
    "boss with bootstrap": ("boss", {"bootstrap": 3}),
    "calibrated, not robust": ("calibrated", {"robust": False}),
    "calibrated on a series": ("calibrated", {"time": "rows"}),
    "pc on a series": ("pc", {"time": "rows"}),
    "calibrated with bootstrap": ("calibrated", {"bootstrap": 2, "samples": 5}),
}
every_case = pytest.mark.parametrize("case", CASES)


def table(case):
    """Three uniform causes of one effect, which follows a row later for the methods that look at time."""
    name, settings = CASES[case]
    causes = np.random.default_rng(0).uniform(-2, 2, (300, 4))
    if name == "tcdf":
        # It finds causes even for white noise, so give the causes a past of their own.
        causes[:, :3] = lfilter([1], [1, -0.7], causes[:, :3], axis=0)
    signal = (causes[:, :3] ** (3 if name in ("anm", "cam", "score") else 1)).sum(axis=1)
    # To CD-NOD, time is only a context.
    is_lagged = name == "tcdf" or (name != "cdnod" and {"lags", "time"} & set(settings))
    effect = np.roll(signal, 1 if is_lagged else 0) + causes[:, 3]
    return pd.DataFrame(np.column_stack([causes[:, :3], effect]), columns=[*CAUSES, EFFECT])


def run(case, frame, constraints=None):
    name, settings = CASES[case]
    method = find_method(name)
    prior = [(CAUSES[0], EFFECT)] if method.prior == "required" or name == "cma" else None
    prior = [*(prior or ()), *constraints] if constraints else prior
    if not method.oracle:
        return discover(frame, name, prior, seed=3, **settings)
    data = sort_columns_canonically(build_dataset(frame))
    return run_method(method, None, method.parameters(), Context(data, 3, truth=TRUTH))


@cache
def first_result(case):
    return run(case, table(case))


def global_state():
    legacy = np.random.get_state()  # noqa: NPY002
    generators = random.getstate(), legacy[1].tobytes(), legacy[2], torch.get_rng_state().numpy().tobytes()
    return generators, torch.get_num_threads(), torch.get_default_dtype(), logging.getLogger().level


@every_case
@pytest.mark.filterwarnings("error")
def test_same_seed_same_graph_in_any_column_order_and_nothing_else_touched(case, capfd):
    frame = table(case).iloc[:, ::-1]
    untouched, state = frame.copy(), global_state()
    assert run(case, frame) == first_result(case)
    pd.testing.assert_frame_equal(frame, untouched)
    assert global_state() == state
    assert capfd.readouterr() == ("", "")


@every_case
def test_names_are_kept(case):
    assert first_result(case).graph.nodes == TRUTH.nodes


@pytest.mark.parametrize("case", [case for case in CASES if case not in ("empty", "random")])
def test_a_known_direction_comes_out_the_right_way_round(case):
    pointed = {(source, target) for source, target, mark in first_result(case).graph.edges if mark in ("-->", "o->")}
    assert pointed & set(TRUTH.arrows)
    assert not [pair for pair in pointed if pair[0] == EFFECT]


@pytest.mark.parametrize("case", [case for case in CASES if case != "true_cpdag"])
def test_constraints_against_the_data_are_honoured_or_refused_with_the_reason(case):
    first, second, third = CAUSES
    required = [(EFFECT, second), (third, first)]
    forbidden = [(third, EFFECT), (EFFECT, third), (EFFECT, first), (second, third)]
    constraints = [(*pair, None, "required") for pair in required] + [(*pair, None, "forbidden") for pair in forbidden]
    if "constraints" not in find_method(CASES[case][0]).handles:
        with pytest.raises(InputError, match="its search has no way to hold one edge in or out"):
            run(case, table(case), constraints)
        return
    result = run(case, table(case), constraints)
    possible = {edge[:2] for edge in result.graph.edges if edge.mark != "<->"}
    possible |= {(b, a) for a, b, mark in result.graph.edges if mark in ("---", "o-o")}
    assert set(required) <= set(result.graph.arrows)
    assert possible.isdisjoint(forbidden)
    assert not any(result.probabilities.get(pair) for pair in forbidden if result.probabilities)
    assert case in ("empty", "random") or {first, EFFECT} in [set(edge[:2]) for edge in result.graph.edges]


@pytest.mark.parametrize(
    "name",
    [
        "ges",
        "boss",
        "grasp",
        "hc",
        "direct_lingam",
        "notears",
        "calibrated",
        "var_sort",
        "dagma",
        "golem",
        "cam",
        "score",
    ],
)
def test_constraints_act_inside_the_search_and_not_after_it(name):
    """With the middle of a chain ruled out as a cause of its end, the start must stand in."""
    a, b, c = np.random.default_rng(0).uniform(-2, 2, (3, 1000))
    frame = pd.DataFrame({"a": a, "b": a + b, "c": a + b + c})
    absent = {("b", "c"): "forbidden", ("c", "b"): "forbidden"}
    found = discover(frame, name, absent, tiers=[["a"], ["b", "c"]], **QUICK.get(name, {}))
    assert found.graph.arrows == [("a", "b"), ("a", "c")]


@pytest.mark.parametrize(
    "name", ["pc", "pc_prior", "fci", "ges", "boss", "flop", "calibrated", "direct_lingam", "gies"]
)
def test_no_dag_is_made_of_a_required_cycle(name):
    with pytest.raises(InputError, match="No DAG has all of the prior's required edges"):
        discover(table("pc"), name, {(CAUSES[0], EFFECT): "required", (EFFECT, CAUSES[0]): "required"})


def test_a_method_cannot_write_to_its_data():
    data = sort_columns_canonically(build_dataset(table("pc")))
    with pytest.raises(ValueError, match="read-only"):
        data.values[0, 0] = 1


@pytest.mark.parametrize("name", [name for name in OWN_METHODS if not find_method(name).parameters().is_random()])
def test_a_method_that_claims_to_ignore_the_seed_does(name):
    method, dag = find_method(name), random_dag(0, 5, 6)
    data = sort_columns_canonically(
        build_dataset(frame_of(dag, rows=80), design_columns=DesignColumns(time=QUICK.get(name, {}).get("time")))
    )
    prior = Prior(tuple(dag.arrows[:2])) if method.prior == "required" else None
    first, second = (run_method(method, prior, method.parameters(), Context(data, seed, truth=dag)) for seed in (0, 1))
    assert first == second


@pytest.mark.slow
def test_adapters_give_the_same_graph_under_any_hash_seed():
    script = (
        "from tests.examples import *; from causal_tasks import discover\n"
        "for seed in range(6):\n"
        "    frame = frame_of(random_dag(seed, 12, 24), seed, rows=300, scale='per_node').iloc[:, :10]\n"
        "    print([discover(frame, name) for name in ('fci', 'ges', 'boss')])"
    )
    outputs = {
        subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}, cwd=ROOT)
        for seed in ("1", "2")
    }
    assert len(outputs) == 1


@pytest.mark.parametrize("name", ["anm", "cam", "rcd", "notears", "dagma", "dag_gnn", "tcdf", "ica_lingam", "var_sort"])
def test_categories_are_refused_by_name(name):
    with pytest.raises(InputError, match="'site' holds categories"):
        discover(table("pc").assign(site=["x", "y"] * 150), name)


def test_an_oracle_is_refused_where_there_is_no_truth():
    with pytest.raises(InputError, match="oracle"):
        discover(table("pc"), "true_cpdag")


def list_choices(field):
    """Return the values of a parameter that is a flag or a choice, and a few for a count that may be null."""
    options = get_args(field.annotation) if get_origin(field.annotation) in (Union, UnionType) else [field.annotation]
    if bool in options:
        return [False, True]
    literals = [value for option in options if get_origin(option) is Literal for value in get_args(option)]
    return literals or ([0, 1] if int in options and NoneType in options else [])


@pytest.mark.parametrize("name", OWN_METHODS)
def test_a_given_value_is_kept_or_refused_but_never_changed(name):
    model = find_method(name).parameters
    choices = {field: values for field, info in model.model_fields.items() if (values := list_choices(info))}
    accepted = 0
    for fields in combinations(choices, min(3, len(choices))):
        for values in product(*(choices[field] for field in fields)):
            given = dict(zip(fields, values, strict=True))
            try:
                parameters = model.model_validate(given)
            except ValidationError:
                continue
            accepted += 1
            assert {field: getattr(parameters, field) for field in given} == given
    assert accepted


def test_a_declaration_among_the_parameters_is_refused_with_its_place():
    class Settings(MethodParameters):
        def resampling(self):
            return "half"

    with pytest.raises(InputError, match=r"Settings.resampling\(\) is never called.*Tags\(resampling="):
        Method(lambda *_: None, Settings)


def test_the_main_methods_take_constraints():
    documented = ("pc", "fci", "ges", "boss", "flop", "calibrated", "cma", "direct_lingam", "notears", "granger")
    assert [name for name in documented if "constraints" not in find_method(name).handles] == []

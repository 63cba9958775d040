"""Tables with the user's choice of rows and columns."""

import io
from dataclasses import replace

import pandas as pd
import pytest
from scipy import stats

import sweeps
from causal_tasks.errors import InputError
from causal_tasks.records import PENDING, Outcome
from sweeps.storage.selection import select_records
from sweeps.tabulation import tabulate_sweep
from tests.reports import AWKWARD, TRUTH, sweep_of, trials
from tests.specs import spec

REAL = {"simulate.rows": None}


def table_of(*groups, truth=None, **options):
    return tabulate_sweep(sweep_of(*groups, truth=truth), **options)


def lines_of(table):
    """Return the header and the rows of the Markdown, without its escapes."""
    lines = table.to_markdown().replace("\\", "").splitlines()
    return [line.strip("| ") for line in lines if line.startswith("| ")]


def test_the_best_is_bold_by_each_metrics_direction_and_near_rivals_are_marked():
    table = table_of(
        trials("boss", [0.80, 0.82, 0.84], shd=[9, 8, 10]),
        trials("ges", [0.83, 0.77, 0.83], shd=[1, 2, 3]),
        trials("pc", [0.31, 0.32, 0.33], shd=[2, 1, 6]),
        trials("var_sort", [1, 1, 1], shd=[0, 0, 0]),
        metrics=["f1", "shd"],
        spread="sd",
    )
    assert lines_of(table) == [
        "method | d: F1 | d: SHD",
        "boss | **0.82 ± 0.02** | 9.00 ± 1.00",
        "ges | 0.81 ± 0.03† | **2.00 ± 1.00**",
        "pc | 0.32 ± 0.01 | 3.00 ± 2.65†",
        "*Controls*",
        "var_sort | 1.00 ± 0.00 | 0.00 ± 0.00",
    ]


def test_unlike_configurations_have_their_own_rows_or_columns_or_are_named_as_pooled():
    def build(**options):
        groups = [trials("pc", [f1], settings={"method.alpha": alpha}) for alpha, f1 in [(0.1, 0.2), (0.01, 0.4)]]
        return table_of(*groups, trials("var_sort", [1]), **options)

    assert lines_of(build())[1:3] == ["pc alpha=0.1 | 0.20°", "pc alpha=0.01 | **0.40**"]
    assert lines_of(build(columns="alpha", where={"method": "pc"})) == [
        "method | alpha=0.01 | alpha=0.1",
        "pc | 0.40 | 0.20",
    ]
    pooled = build(rows="dataset")
    assert lines_of(pooled) == ["dataset | F1", "d | 0.30"]
    assert "(pc alpha=0.1; pc alpha=0.01). Controls and oracles are left out" in pooled.caption


def test_data_sets_have_equal_weight_and_real_ones_stay_apart():
    groups = [trials("pc", [0.4] * 9, data="a"), trials("pc", [0.5], data="b"), trials("pc", [0.45], data="c")]
    table = table_of(*groups, trials("pc", [0.9], data="r", settings=REAL), columns=[])
    row = table.to_frame().iloc[0]
    interval = stats.ttest_1samp([0.4, 0.5, 0.45], 0).confidence_interval()
    assert list(row[["simulated: f1", "simulated: f1_low", "real: f1"]]) == pytest.approx([0.45, interval.low, 0.9])
    assert "equal weight (a; b; c)" in table.caption


@pytest.mark.parametrize(("truth", "verdict"), [(None, "worse"), (TRUTH, "no test")])
def test_data_sets_from_one_graph_count_once_in_the_test(truth, verdict):
    groups = [trials("pc", [0.3 + number / 100], data=f"d{number}") for number in range(5)]
    groups += [trials("boss", [0.8], data=f"d{number}") for number in range(5)]
    table = table_of(*groups, truth=truth, columns=[])
    assert list(table.to_frame().f1_verdict) == [verdict, "best"]
    assert ("may be too narrow" in table.caption) == bool(truth)


def test_failed_and_missing_cells_are_marked_and_never_best():
    def build(**options):
        pending = [replace(record, outcome=Outcome(PENDING)) for record in trials("flop", [0], data="a")]
        steady = [trials("pc", [0.5], data=data) for data in "ab"]
        failing = [trials("boss", [0.9, None], data="a"), trials("boss", [None], data="b")]
        return table_of(*steady, *failing, trials("ges", [0.8], data="a"), pending, spread="none", **options)

    assert lines_of(build())[1:] == [
        "pc | 0.50° | **0.50**",
        "boss | 0.90‡ | failed",
        "ges | **0.80** | –",
        "flop | pending | –",
    ]
    assert lines_of(build(columns=[]))[1:] == ["pc | **0.50**", "boss | 0.90‡", "ges | 0.80‡", "flop | pending"]
    assert lines_of(build(columns=[], where={"method": "boss", "seed": 0}))[1:] == ["boss | 0.90‡"]


def test_methods_that_run_across_compete_in_each_row():
    scores = {"a": (0.9, 0.8), "b": (0.1, 0.2)}
    groups = [trials(method, [scores[data][at]], data=data) for data in "ab" for at, method in enumerate(["pc", "ges"])]
    assert lines_of(table_of(*groups, rows="dataset", columns="method"))[1:] == [
        "a | **0.90** | 0.80°",
        "b | 0.10° | **0.20**",
    ]


def test_names_stay_text_in_every_format():
    table = table_of(*(trials(name, [0.5], data="=a_b") for name in AWKWARD))
    frame = pd.read_csv(io.StringIO(table.to_csv()))
    assert (frame.columns[1], frame.method[1]) == ("'=a_b: f1", "'=1+1")
    assert list(table.to_frame().method) == AWKWARD
    assert "\\input" not in table.to_latex()
    assert "a\\_b \\& 5\\%" in table.to_latex()
    assert "<b>" not in table.to_markdown().replace("\\<", "")


@pytest.mark.parametrize(
    ("condition", "methods"),
    [
        ("method=[pc, ges]", ["pc", "ges"]),
        ("method=mine", ["boss"]),
        ("layers=[3, 5]", ["ges"]),
        ("prior=null", ["boss"]),
        ("prior=", ["pc", "ges"]),
        ("note=a: b # c", ["pc"]),
    ],
)
def test_where_reads_lists_labels_and_a_cells_own_text(condition, methods):
    records = [
        *trials("pc", [0.5], settings={"method.note": "a: b # c"}),
        *trials("ges", [0.5], settings={"method.layers": "[3, 5]"}),
        *trials("boss", [0.5], "null", settings={"method.label": "mine"}),
    ]
    assert [record.labels.method for record in select_records(records, [condition])] == methods


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rows": "methd"}, "Did you mean 'method'"),
        ({"rows": []}, "needs a column"),
        ({"columns": "f1"}, "is a metric"),
        ({"columns": "method"}, "given twice"),
        ({"metrics": "F1"}, "Did you mean 'f1'"),
        ({"where": {"method": "ges"}}, "no trial has 'ges'"),
        ({"where": "method=pc #2"}, "no trial has 'pc #2'"),
        ({"spread": "se"}, "'interval', 'sd', 'none'"),
        ({"digits": -1}, "from 0 to"),
    ],
)
def test_bad_input_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        table_of(trials("pc", [0.5]), **options)


@pytest.mark.slow
def test_the_command_agrees_with_the_results_and_reads_an_archive(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    document = spec({"method": ["pc", "boss"]}, seeds=3, tracking="summaries")
    results = sweeps.run_sweep(document, cpus=1, progress=False)
    options = ["--columns", "none", "--metric", "f1,shd", "--spread", "sd", "--where", "seed=[0,2]", "--format", "csv"]
    status, out, err = cli("table", "test", *options)
    assert (status, "Only the trials with seed=[0,2] count" in err) == (0, True)
    expected = results[results.seed != 1].groupby("method", sort=False)[["f1", "shd"]].agg(["mean", "std"])
    assert pd.read_csv(io.StringIO(out))[["f1", "f1_sd", "shd", "shd_sd"]].to_numpy() == pytest.approx(expected.values)
    assert cli("export", "test", "--out", "test.zip")[0] == 0
    assert cli("table", "test.zip", *options, "--workspace", "elsewhere")[1] == out
    assert cli("table", "test", "--format", "latex")[1] == sweeps.tabulate("test").to_latex()

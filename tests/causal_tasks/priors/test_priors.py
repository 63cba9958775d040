import pandas as pd
import pytest

from causal_tasks import Graph, InputError, Prior, discover, score
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.priors.files.prior_files import read_bundled_prior, read_prior
from causal_tasks.priors.simulated_expert import SimulatedExpert
from tests.examples import frame_of, graph


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "prior.csv").write_bytes(text.encode(encoding))
    return read_prior(tmp_path / "prior.csv")


@pytest.mark.parametrize(
    ("name", "f1"),
    [("alzheimers", 0.95), ("covid_respiratory", 0.84), ("sweden_transport", 0.67), ("sangiovese", 0.39)],
)
def test_bundled_priors_have_their_known_f1(name, f1):
    truth = load_graph(name).graph.as_complete()
    assert score(Graph(truth.nodes, read_bundled_prior(name).stated(0.5)), truth).values["f1"] == pytest.approx(
        f1, abs=0.005
    )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("cause,effect,probability,constraint\nno,1,0.125,\n1,é,,required\né,no,,forbidden\nno,é,unknown,\n", "utf-8"),
        (
            "Effect;Cause;Constraint;Probability\r\n1;no;;0,125\r\né;1;Required;\r\nno;é;FORBIDDEN;0\r\né;no;;NA\r\n",
            "cp1252",
        ),
        (
            "Notes\n\ncause\teffect\tprobability\tconstraint\nno\t1\t12.5%\n1\té\t1\trequired\né\tno\t\tforbidden\nno\té\t?\n",
            "utf-16",
        ),
    ],
)
def test_prior_files_as_people_save_them(tmp_path, text, encoding):
    expected = (("no", "1", 0.125), ("1", "é", 1, "required"), ("é", "no", 0, "forbidden"), ("no", "é", None))
    assert read(tmp_path, text, encoding) == Prior(expected, "file")


def test_without_probabilities_every_edge_is_certain(tmp_path):
    assert read(tmp_path, "cause,effect\na,b\n").stated(1.0) == {("a", "b"): 1.0}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,b,90", "line 2: A probability must be from 0 to 1"),
        ("a,b,likely", "line 2: A probability must be a number"),
        ("a,b,0.5\nb,c,", "line 3: The probability is empty"),
        ("a,b,1,needed", "'required' or 'forbidden'"),
        ("a,a,1", "to itself"),
        ("a,b,0.2\na,b,0.9", "twice"),
    ],
)
def test_a_bad_prior_row_is_named(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, f"cause,effect,probability,constraint\n{rows}\n")


@pytest.mark.parametrize("column", ["probabilty", "prob", "p", "confidence"])
def test_a_column_that_may_hold_the_probabilities_is_not_ignored(tmp_path, column):
    with pytest.raises(InputError, match="'probability'"):
        read(tmp_path, f"cause,effect,{column}\na,b,0.01\n")


@pytest.mark.parametrize(
    ("precision", "recall", "right", "stated"), [(0.9, 0.45, 9, 10), (0.69, 0.47, 9, 13), (0.25, 0.4, 8, 32)]
)
def test_the_simulated_expert_meets_its_precision_and_recall(precision, recall, right, stated):
    truth = load_graph("alzheimers").graph
    drawn = [
        set(SimulatedExpert(precision=precision, recall=recall).draw(truth, seed).stated(0.5)) for seed in range(30)
    ]
    assert {(len(edges & set(truth.arrows)), len(edges)) for edges in drawn} == {(right, stated)}
    assert len(set(map(frozenset, drawn))) == 30
    assert any((b, a) in truth.arrows for edges in drawn for a, b in edges)
    assert not any((b, a) in edges for edges in drawn for a, b in edges)


def test_a_less_precise_simulated_expert_only_adds_false_edges():
    truth = load_graph("alzheimers").graph
    better, worse = (SimulatedExpert(precision=precision, recall=0.5).draw(truth, 0) for precision in (0.9, 0.5))
    assert set(better.beliefs) < set(worse.beliefs)


@pytest.mark.parametrize("name", ["cancer", "arctic_sea_ice", "sweden_transport"])
def test_a_precision_is_either_met_or_refused(name):
    truth, outcomes = load_graph(name).graph, set()
    for precision in (0.05, 0.2, 0.35, 0.5, 0.7, 0.9):
        right = round(0.75 * len(truth.edges))
        try:
            sizes = {
                len(SimulatedExpert(precision=precision, recall=0.75).draw(truth, seed).beliefs) for seed in range(9)
            }
        except InputError:
            outcomes.add("refused")
        else:
            outcomes.add("met")
            assert sizes == {round(right / precision)}
    assert outcomes == {"met", "refused"}


@pytest.mark.parametrize("form", [dict, dict.items, pd.Series, Prior])
def test_a_mapping_of_pairs_keeps_its_probabilities(form):
    frame, chances = frame_of(graph("a-->b b-->c"), rows=30), {("a", "b"): 0.01, ("b", "c"): 0.9}
    assert discover(frame, "prior_only", prior=form(chances)).graph.arrows == [("b", "c")]


@pytest.mark.parametrize(
    "given", [{"a": ["b"]}, {"a": "b"}, {("a", "b"): "high"}, {("a", "b"): {"weight": 0.1}}, ["ab"]]
)
def test_other_shapes_of_prior_are_not_guessed_at(given):
    with pytest.raises(InputError):
        Prior(given)

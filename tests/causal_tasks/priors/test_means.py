"""The mean of several priors, and the control with swapped names, outside a sweep."""

import pytest

from causal_tasks import Prior, discover, elicit
from causal_tasks.priors.combination import average_priors
from causal_tasks.priors.conversion import resolve_prior
from causal_tasks.priors.swapped_names import draw_name_swap
from tests.examples import frame_of, graph
from tests.scripted_llm import knowing

CHAIN = graph("a-->b b-->c c-->d")
FIRST = {("a", "b"): 0.9, ("c", "a"): 0.6}
SECOND = {("a", "b"): 0.7, ("d", "b"): 0.8}


def test_an_edge_that_one_of_two_priors_half_believes_is_not_stated(tmp_path, cli):
    frame = frame_of(CHAIN, rows=30)
    assert discover(frame, "prior_only", [FIRST, SECOND]).graph.arrows == [("a", "b")]
    frame.to_csv(table := tmp_path / "t.csv", index=False)
    (first := tmp_path / "1.csv").write_text("cause,effect,probability\na,b,0.9\nc,a,0.6\n")
    (second := tmp_path / "2.csv").write_text("cause,effect,probability\na,b,0.7\nd,b,0.8\n")
    _, out, _ = cli("discover", table, "--method", "prior_only", "--prior", first, "--prior", second)
    assert out.count("-->") == 1


@pytest.mark.parametrize(
    "silent", [{("d", "*"): "forbidden"}, {("left out", "a"): "forbidden"}, {("*", "*"): None}], ids=str
)
def test_constraints_and_unknown_pairs_dilute_no_belief(silent):
    assert resolve_prior([FIRST, silent], "abcd", excluded=["left out"]).stated(0) == FIRST


def test_a_few_known_edges_add_to_an_llms_prior_while_two_llms_are_averaged(server, tmp_path, cli):
    server.answer = lambda seen: knowing(CHAIN)(seen.prompt)
    options = {"strategy": "pairwise", "workspace": tmp_path}
    asked = elicit("abcd", server.llm(), **options)
    mine = {("a", "b"): 0.5, ("a", "d"): 0.9}
    expected = {("a", "b"): 0.75, ("b", "c"): 1, ("c", "d"): 1, ("a", "d"): 0.9}
    assert resolve_prior([asked, mine], "abcd").stated(0) == expected
    assert elicit("abcd", server.llm(), known=mine, **options).stated(0) == expected

    server.answer = lambda seen: knowing(graph("a-->b", "cd"))(seen.prompt)
    other = elicit("abcd", server.llm(), strategy="pairwise", workspace=tmp_path / "other")
    assert resolve_prior([asked, other], "abcd").stated(0) == {("a", "b"): 1, ("b", "c"): 0.5, ("c", "d"): 0.5}


def test_a_prior_without_edges_counts_against_them_all():
    assert resolve_prior([FIRST, Prior([])], "abcd").stated(0) == {("a", "b"): 0.45, ("c", "a"): 0.3}


def test_weights_count_only_among_the_priors_that_know_a_pair():
    priors = {
        "x": Prior({("a", "b"): None, ("b", "c"): None}),
        "y": Prior({("a", "b"): 1, ("b", "c"): None}),
        "z": Prior({("b", "c"): None, ("c", "a"): 1}),
    }
    mean = average_priors(priors, {"x": 0.1, "y": 0.2, "z": 0.3})
    assert (mean.stated(0), mean.unknown()) == ({("a", "b"): 0.4, ("c", "a"): 0.5}, [("b", "c")])


def test_an_agents_tables_are_averaged_too():
    asked = Prior({("a", "b"): 0.8}, opinions=[("a", "b", 1.0, 0.0, "Why.", "", ["heat"])])
    (opinion,) = average_priors({"file": Prior({("a", "b"): 0.2, ("b", "a"): 0.6}), "LLM": asked}).opinions
    assert opinion == ("a", "b", 0.6, 0.3, "Why.", "", ("heat",))


def test_a_swap_moves_every_name_and_depends_only_on_the_seed():
    swaps = [draw_name_swap("abcd", seed) for seed in range(20)]
    assert all(sorted(swap.values()) == list("abcd") and all(a != b for a, b in swap.items()) for swap in swaps)
    assert len({tuple(sorted(swap.items())) for swap in swaps}) > 3
    assert draw_name_swap("dcba", 0) == swaps[0]


def test_the_control_is_the_prior_of_a_table_whose_names_are_swapped_and_costs_nothing_more(server, tmp_path, cli):
    server.answer = lambda seen: knowing(CHAIN)(seen.prompt)
    options = {"strategy": "pairwise", "workspace": tmp_path}
    assert set(elicit("abcd", server.llm(), **options).stated(1)) == set(CHAIN.arrows)
    column = draw_name_swap("abcd", 3)
    expected = {(column[cause], column[effect]) for cause, effect in CHAIN.arrows}
    control = elicit("abcd", server.llm(), swap_names=True, seed=3, offline=True, **options)
    assert (set(control.stated(1)), control.reasons) == (expected, None)

    frame_of(CHAIN, rows=30).to_csv(table := tmp_path / "t.csv", index=False)
    (llm := tmp_path / "llm.yaml").write_text(str(server.llm()))
    asking = ["--llm", llm, "--ask", "strategy=pairwise", "--ask", "swap_names=true", "--workspace", tmp_path]
    _, out, err = cli("discover", table, "--method", "prior_only", "--seed", 3, *asking)
    assert {tuple(line.split(",")[:2]) for line in out.splitlines() if "-->" in line} == expected
    assert ("swapped names" in err, len(server.seen)) == (True, 12)

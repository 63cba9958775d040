"""Tiers, wildcards, Tetrad's files and several priors at once."""

import json

import pytest

from causal_tasks import InputError, Prior, discover, elicit
from causal_tasks.llm.prompts.topic import Topic
from causal_tasks.llm.settings import Model
from causal_tasks.methods.calibrated.expert_noise import ExpertNoiseModel
from causal_tasks.priors.combination import build_tier_prior, combine_priors
from causal_tasks.priors.elicitation.recipe import Elicitation
from causal_tasks.priors.elicitation.strategy import Strategy
from causal_tasks.priors.files.prior_files import read_prior
from tests.examples import frame_of, graph
from tests.scripted_llm import ScriptedChat, agent_script, knowing

NAMES = ["age", "bp_high", "bp_low", "a*b"]
CHAIN = graph("a-->b b-->c")


def forbidden(prior):
    return {f"{a}>{b}" for a, b in prior.constrained("forbidden")}


def test_tiers_forbid_edges_into_earlier_ones_and_leave_other_columns_free():
    assert forbidden(build_tier_prior([["AGE", "gone"], [], ["bp_*"]], NAMES, ["gone"])) == {
        "bp_high>age",
        "bp_low>age",
    }
    assert build_tier_prior([NAMES], NAMES) is None
    with pytest.raises(InputError, match="'bp_low' is in tiers 1 and 2"):
        build_tier_prior([["bp_low"], ["bp_*"]], NAMES)
    with pytest.raises(InputError, match=r"`tiers` names 'agee'.*Did you mean 'age'"):
        build_tier_prior([["agee"], ["bp_low"]], NAMES)


def test_wildcards_stand_for_columns_unless_a_column_has_that_name(tmp_path):
    (path := tmp_path / "p.csv").write_text(
        "cause,effect,probability,constraint\n*,age,,forbidden\nbp_*,bp_*,0.2,\nbp_low,bp_high,0.9,\n"
        "a*b,bp_low,0.7,\nbp_low,age,0.6,\n"
    )
    prior = read_prior(path).for_columns([*NAMES, "acb"])
    assert forbidden(prior) == {"bp_high>age", "bp_low>age", "a*b>age", "acb>age"}
    assert prior.stated(0) == {("bp_high", "bp_low"): 0.2, ("bp_low", "bp_high"): 0.9, ("a*b", "bp_low"): 0.7}
    with pytest.raises(InputError, match=r"names 'x\*', which the data lacks"):
        Prior([("x*", "age")]).for_columns(NAMES)
    with pytest.raises(InputError, match=r"'\*' --> 'age' \(forbidden\) and 'bp_low' --> 'age' \(required\) disagree"):
        Prior({("*", "age"): "forbidden", ("bp_low", "age"): "required"}).for_columns(NAMES)


KNOWLEDGE = """// From the pilot
/knowledge
addtemporal

1- a
2* b c
3  "d e" f

forbiddirect
f "d e"

requiredirect
a b

forbiddengroup
a
c
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_tetrads_knowledge(tmp_path, encoding):
    (path := tmp_path / "k.txt").write_text(KNOWLEDGE, encoding, newline="\r\n")
    prior = read_prior(path)
    backwards = {"b>a", "c>a", "d e>a", "f>a", "d e>b", "d e>c", "f>b", "f>c"}
    assert forbidden(prior) == backwards | {"b>c", "c>b", "a>d e", "a>f", "f>d e", "a>c"}
    assert prior.constrained("required") == [("a", "b")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("addtemporal\na b\n", "line 2: a tier starts with its number"),
        ("/knowledge\n1 a\n", "line 2: expected a section"),
        ("addtemporal\n1 a\n2 a b\n", "line 3: 'a' is in tiers 1 and 2"),
        ("forbiddirect\na b c\n", "line 2: expected a cause and an effect"),
        ("addtemporal\n1 a\n2 b\nrequiredirect\nb a\n", "'b' --> 'a' twice.*forbidden and required"),
    ],
)
def test_a_faulty_knowledge_file_names_the_fault(tmp_path, text, message):
    (path := tmp_path / "k.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_prior(path)


def test_constraints_win_and_probabilities_are_averaged_over_the_sources_that_know_them():
    first = Prior({("a", "b"): 0.9, ("b", "c"): 0.8, ("c", "a"): 1, ("a", "c"): None, ("b", "a"): None})
    second = Prior({("a", "b"): 0.5, ("c", "a"): "forbidden", ("a", "c"): 0.3})
    both = combine_priors({"one": first, "two": second})
    assert both.stated(0) == {("a", "b"): 0.7, ("b", "c"): 0.4, ("a", "c"): 0.3}
    assert (both.unknown(), forbidden(both)) == ([], {"c>a"})


def test_conflicting_constraints_name_both_sources(tmp_path):
    (path := tmp_path / "mine.csv").write_text("cause,effect,constraint\nc,b,required\n")
    with pytest.raises(InputError, match=r"'c' --> 'b' is required by .*mine.csv but forbidden by `tiers`"):
        discover(frame_of(CHAIN), "pc", path, tiers=[["a", "b"], ["c"]])
    with pytest.raises(InputError, match=r"required by .*mine.csv but forbidden by prior 2"):
        discover(frame_of(CHAIN), "pc", [path, {("c", "*"): "forbidden"}])


@pytest.mark.parametrize("method", ["pc", "ges", "boss", "flop", "calibrated"])
def test_one_known_root_directs_a_whole_chain(method):
    frame = frame_of(CHAIN, weights={"kind": "uniform", "low": 0.7, "high": 1})
    assert discover(frame, method, tiers=[["a"], ["b", "c"]]).graph == CHAIN


def test_a_method_without_a_prior_takes_constraints_but_no_beliefs():
    with pytest.raises(InputError, match="takes no prior, only required and forbidden edges"):
        discover(frame_of(CHAIN), "ges", {("a", "b"): 0.9, ("c", "a"): "forbidden"})


def test_a_pair_that_is_forbidden_both_ways_makes_no_collider():
    absent = {("a", "c"): "forbidden", ("c", "a"): "forbidden"}
    assert discover(frame_of(CHAIN), "pc", absent).graph == graph("a---b b---c")
    assert discover(frame_of(CHAIN), "fci", absent).graph == graph("ao-ob bo-oc")


def test_tiers_neither_testify_nor_silence_a_prior():
    tiers = build_tier_prior([["a"], ["b", "c"]], "abc")
    assert not ExpertNoiseModel(tiers, "abc", 1, trust_directions=True).is_covered.any()
    with_beliefs = combine_priors({"tiers": tiers, "mine": Prior([("a", "b")])})
    assert ExpertNoiseModel(with_beliefs, "abc", 1, trust_directions=True).is_covered.sum() == 6


def asked(answer, known=None, is_series=False, **settings):
    chat, strategy = ScriptedChat(answer), Strategy(**settings)
    topic = Topic(variables=dict.fromkeys("abcd", ""), is_series=is_series)
    asking = Elicitation(
        model=Model(model="m"), topic=topic, strategy=strategy, settled=strategy.find_settled_edges(known, is_series)
    )
    return asking.run(chat).prior, chat.prompts


@pytest.mark.parametrize(
    ("strategy", "usual", "fewer"), [("pairwise", 12, 6), ("probabilities", 24, 12), ("triplet", 4, 3), ("bfs", 5, 4)]
)
def test_settled_pairs_are_not_asked_about(strategy, usual, fewer):
    dag = graph("a-->b b-->c c-->d")
    answer = agent_script(shares=lambda a, b, _: (100 * ((a, b) in dag.arrows), 100 * ((b, a) in dag.arrows)))
    answer = answer if strategy == "probabilities" else knowing(dag)
    known = Prior({("b", "c"): "required", ("c", "d"): "required", ("b", "d"): "forbidden", ("d", "*"): "forbidden"})
    prior, prompts = asked(answer, known := known.for_columns("abcd"), strategy=strategy)
    every = asked(answer, strategy=strategy)[1]
    assert (len(every), len(prompts)) == (usual, fewer)
    assert set(combine_priors({"asked": prior, "known": known}).stated(0.5)) == set(dag.arrows)
    # So replies that were paid for before there were constraints are found again.
    assert strategy == "bfs" or set(prompts) < set(every)


@pytest.mark.parametrize("strategy", ["pairwise", "probabilities", "bfs"])
def test_on_a_series_an_llm_can_state_feedback(strategy):
    def answer(prompt):
        is_the_pair = '- "a"' in prompt and '- "b"' in prompt
        shares = {"forwards": 0, "backwards": 0, "keep": 0, "flip": 0, "both": 100 * is_the_pair}
        shares |= dict.fromkeys(("none", "remove"), 100 * (not is_the_pair))
        return json.dumps({"answer": "Both." if is_the_pair else "none", **shares})

    prior, prompts = asked(
        knowing(graph("a-->b b-->a")) if strategy == "bfs" else answer, is_series=True, strategy=strategy
    )
    assert prior.stated(0) == {("a", "b"): 1, ("b", "a"): 1}
    assert all("feedback" in prompt for prompt in prompts)


def test_nothing_is_asked_if_all_is_known(server, tmp_path):
    prior = elicit("ab", server.llm(), known={("a", "b"): "required"}, strategy="pairwise", workspace=tmp_path)
    assert (prior.stated(1), server.seen) == ({("a", "b"): 1}, [])

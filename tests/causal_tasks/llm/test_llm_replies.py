"""Reading replies as models really write them."""

import pytest

from causal_tasks.llm.chat import Reply
from causal_tasks.llm.prompts.answers import parse_edge
from causal_tasks.llm.prompts.reply_json import UnusableReply, extract_answer
from causal_tasks.llm.prompts.spelling import FuzzyNameMatcher


@pytest.mark.parametrize(
    "text",
    [
        '{"effects": ["a", "1"]}',
        'Sure!\n```json\n{"effects": ["a", "1"]}\n```\nAnything else?',
        '<think>Maybe {"effects": ["b"]}?</think>{"effects": ["a", 1]}',
        'First I thought {"effects": ["b"]}, but on reflection: {"reason": "a {brace}", "effects": ["a", "1"]}',
        "{'Effects': ['a', '1',],}",
        "{“effects”: [“a”, “1”]}",
        '{"result": {"effects": ["a", "1"]}}',
        '{"reason": "two\nlines", "effects": ["a", "1"]}',
        'The effects are:\n["a", "1"]',
    ],
)
def test_the_answer_is_found(text):
    assert extract_answer(Reply(text), ["effects"])["effects"] == ["a", "1"]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(" \n"), "empty"),
        (Reply('{"effects": ["a", "b', "length"), "cut off"),
        (Reply('A draft: {"effects": ["b"]}. But wait, the', "length"), "cut off"),
        (Reply('<think>so {"effects": ["b"]}'), "empty"),
        (Reply('{"causes": 3}'), "no JSON object"),
        (Reply("{" * 100_000), "no JSON object"),
    ],
    ids=range(6),
)
def test_a_reply_without_an_answer_says_why(reply, reason):
    with pytest.raises(UnusableReply, match=reason):
        extract_answer(reply, ["effects"])


def test_a_reply_is_never_run(tmp_path):
    text = f"{{effects: !!python/object/apply:os.mkdir ['{tmp_path / 'made'}']}}"
    assert extract_answer(Reply(text), ["effects"]) == {"effects": [str(tmp_path / "made")]}
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "item", [{"Cause": "a", "effect": "b"}, {"to": "b", "from": "a"}, ["a", "b"], "a -> b", "b ← a", "a causes b"]
)
def test_edges_keep_their_direction(item):
    assert parse_edge(item) == ("a", "b")


@pytest.mark.parametrize("item", ["a <-> b", "a -> b -> c", ["a"], {"cause": "a"}, 3])
def test_what_is_no_single_edge_is_not_guessed(item):
    assert parse_edge(item) is None


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("Brain_Volume", "brain volume"),
        ("volume, brain", "brain volume"),
        ("brain volme", "brain volume"),
        ("brain volumes", "brain volume"),
        ("IL6 (a cytokine)", "IL-6"),
        ("high blood pressure", "hypertension"),
        ("CD4+", "CD4+"),
        ("CD4", None),
        ("hypotension", None),
        ("IL-8", None),
        ("volume", None),
        ("", None),
    ],
)
def test_near_misses_match_but_other_things_do_not(text, meant):
    names = ["brain volume", "ventricle volume", "hypertension", "IL-6", "CD4+", "CD4-"]
    assert FuzzyNameMatcher(names, {"hypertension": "High blood pressure."}).find_approximate(text) == meant


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("microalbuminuria", "macroalbuminuria"),
        ("cysteine", "cystine"),
        ("lactose", "lactase"),
        ("hip abduction", "hip adduction"),
        ("mortality", "morality"),
        ("marital status", "martial status"),
        ("CD4+", "CD4-"),
        ("age > 65", "age < 65"),
        ("dose 1.2", "dose 12"),
        ("waist-to-hip ratio", "hip-to-waist ratio"),
        ("LDL/HDL", "HDL/LDL"),
        ("stage II", "stage III"),
    ],
)
def test_another_thing_with_a_close_name_is_not_taken_for_it(name, other):
    assert (FuzzyNameMatcher([name]).find_approximate(other), FuzzyNameMatcher([other]).find_approximate(name)) == (
        None,
        None,
    )


@pytest.mark.parametrize(
    ("name", "text"), [("haemoglobin", "hemoglobin"), ("tumour", "tumor"), ("pressure", "presure")]
)
def test_another_spelling_of_one_word_is_taken_for_it(name, text):
    assert FuzzyNameMatcher([name]).find_approximate(text) == name

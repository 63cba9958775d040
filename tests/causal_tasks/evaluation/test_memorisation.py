import json
import re

import pytest

from causal_tasks.dates import is_later
from causal_tasks.evaluation.memorisation import Memorisation
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.statistics import compute_graph_statistics
from causal_tasks.llm.settings import Model
from tests.scripted_llm import ScriptedChat, knowing

ASIA = load_graph("asia").graph


def recall(answer, test, seed=0, graph=ASIA, **settings):
    chat = ScriptedChat(answer)
    found = Memorisation(test=test, model=Model(model="m"), title="Asia", **settings).run(chat, graph, seed)
    return found.scores, chat.prompts[0]


def shown(prompt, kind):
    found = re.search(rf"of its {kind}[^:]*: (.*)", prompt)
    return json.loads(found[1]) if found else []


@pytest.mark.parametrize("context", [0, 0.25, 0.5, 0.75])
@pytest.mark.parametrize("test", ["M1", "M2", "M3"])
def test_perfect_memory_scores_1_and_repeating_the_prompt_0(test, context):
    scores, prompt = recall(knowing(ASIA), test, context=context)
    assert scores.values["f1"] == 1
    kind = "edges" if test == "M2" else "nodes"
    assert (len(shown(prompt, kind)), scores.values[f"hidden_{kind}"]) == (8 * context, 8 - 8 * context)

    def parrot(prompt):
        return json.dumps({kind: shown(prompt, kind) for kind in ("nodes", "edges")})

    assert recall(parrot, test, context=context)[0].values["f1"] == 0


def test_only_the_hidden_part_counts_and_inventions_count_against():
    def answer(prompt):
        given = shown(prompt, "nodes")
        hidden = sorted(set(ASIA.nodes) - set(given))
        return json.dumps({"nodes": [*given, hidden[0].upper(), hidden[0], "moon", "tide"]})

    values = recall(answer, "M1", context=0.5)[0].values
    assert (values["precision"], values["recall"], values["f1"]) == pytest.approx((1 / 3, 1 / 4, 2 / 7))


def test_a_reversed_edge_is_wrong():
    reply = json.dumps({"edges": [edge[::-1] for edge in ASIA.arrows[:2]] + list(ASIA.arrows[2:])})
    assert recall(lambda _: reply, "M2")[0].values["f1"] == 0.75


def test_m3_shows_the_edges_among_the_nodes_shown_and_seeds_vary_them():
    prompts = [recall(knowing(ASIA), "M3", seed, context=0.5)[1] for seed in range(5)]
    for prompt in prompts:
        among = [list(edge) for edge in ASIA.arrows if set(edge) <= set(shown(prompt, "nodes"))]
        assert sorted(shown(prompt, "edges")) == sorted(among)
    assert len(set(prompts)) == 5


def test_under_anonymised_names_memory_is_no_use():
    scores, prompt = recall(knowing(ASIA), "M2", context=0.5, control="anonymised")
    assert (scores.values["f1"], len(shown(prompt, "edges"))) == (0, 4)
    assert set(shown(prompt, "nodes")).isdisjoint(ASIA.nodes)


def test_an_unusable_reply_has_no_score():
    scores, _ = recall(lambda _: "I do not know.", "M3")
    assert "f1" not in scores.values
    assert scores.undefined["f1"] == scores.undefined["node_f1"] == "the reply was unusable"


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("asia", [8, 8, 2, 0, 1, 2, 3]),
        ("alzheimers", [11, 19, 5, 0, 2, 4, 5]),
        ("sweden_transport", [11, 10, 3, 0, 1, 3, 2]),
    ],
)
def test_graph_statistics(name, figures):
    assert list(compute_graph_statistics(load_graph(name).graph).values()) == figures


def test_dates_are_compared_only_as_far_as_both_are_known():
    cutoffs = ["2024", "2023-10", "2023-06", "2023", "2023-05-31"]
    assert [is_later(cutoff, "2023-06-15") for cutoff in cutoffs] == [True, True, None, None, False]

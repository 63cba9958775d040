"""From memorisation tests and their controls to a verdict on each model and graph."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import NamedTuple

from causal_tasks.records import TrialRecord
from dashboards.statistics.summary import estimate, summarise

MEMORISED, NOT_SHOWN, CANNOT_TELL = "memorised", "not shown", "cannot tell"
HEADER = "graph", "llm", "verdict", "evidence"
NOTE = '"not shown" is no proof: a model may know a graph under another title, or with other names for its nodes.'
# In F1. The right title must be worth the first, and knowing the field does not give the exact names of the second.
_OF_THE_TITLE, _OF_NAMES = 0.15, 0.6
# Edges this good may come from memory or from knowing the field.
_OF_EDGES = 0.7
_LEAST_SETTINGS = 4

# By control, and then by test and context.
Scores = Mapping[str, Mapping[tuple[str, float], float]]


class Verdict(NamedTuple):
    graph: str
    llm: str
    verdict: str
    evidence: str


def verdicts(records: Iterable[TrialRecord]) -> list[Verdict]:
    """One for each model and graph that has the control `wrong_name`."""
    scores: dict[tuple[str, str], dict[str, dict[tuple[str, float], float]]] = defaultdict(lambda: defaultdict(dict))
    planned: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for summary in summarise(records):
        row = summary.configuration
        graph = " as ".join(str(row[name]) for name in ("dataset", "memorisation.title") if name in row)
        by_setting = scores[graph, row["llm.name"]][row["memorisation.control"]]
        if found := summary.of("f1"):
            by_setting[row["method"], row["memorisation.context"]] = found.mean
        if row["memorisation.control"] == "none":
            planned[graph, row["llm.name"]] += ["f1" in trial.outcome.metrics for trial in summary.trials]
    return [Verdict(*key, *_judged(each, planned[key])) for key, each in scores.items() if "wrong_name" in each]


def _judged(scores: Scores, are_scored: list[bool]) -> tuple[str, str]:
    """Seeds are averaged first: where nothing is shown they send the same prompt, and so are one observation."""
    plain, decoy = scores.get("none", {}), scores["wrong_name"]
    gains = [plain[setting] - decoy[setting] for setting in plain if setting in decoy]
    names, edges = ([f1 for (test, _), f1 in plain.items() if test == wanted] for wanted in ("M1", "M2"))
    chance = [f1 for (test, _), f1 in scores.get("anonymised", {}).items() if test == "M2"]
    facts = [f"{sum(are_scored)} of {len(are_scored)} replies scored"]
    facts += [f"hidden names F1 {fmean(names):.2f}"] if names else []
    facts += (
        [f"hidden edges {fmean(edges):.2f}" + (f" ({fmean(chance):.2f} anonymised)" if chance else "")] if edges else []
    )
    least = most = None
    if len(gains) >= _LEAST_SETTINGS and (gain := estimate(gains)).half_width is not None:
        facts.append(f"the right title adds {gain.mean:+.2f} ± {gain.half_width:.2f}")
        least, most = gain.mean - gain.half_width, gain.mean + gain.half_width
    if len(names) > 1 and fmean(names) >= _OF_NAMES:
        verdict, why = MEMORISED, "It names the hidden nodes"
    elif least is not None and least > 0 and fmean(gains) >= _OF_THE_TITLE:
        verdict, why = MEMORISED, "It does better under the right title"
    elif most is None or not names or 2 * sum(are_scored) < len(are_scored):
        verdict, why = CANNOT_TELL, "Too few tests have scores"
    elif edges and fmean(edges) >= _OF_EDGES:
        verdict, why = CANNOT_TELL, "It knows the edges, from memory or from the field"
    elif most >= _OF_THE_TITLE:
        verdict, why = CANNOT_TELL, "The right title may help; more seeds would tell"
    else:
        verdict, why = NOT_SHOWN, "It does not name the nodes, and the title does not help"
    return verdict, f"{why}: {', '.join(facts)}."

"""The report of one sweep."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from causal_tasks.io.cells import format_frame_csv
from causal_tasks.records import PENDING
from dashboards.blocks import Block, Report, Text
from dashboards.plots.figures import use_report_style
from dashboards.report.findings import answers, contests, distrust
from dashboards.report.parts import account, caveats
from dashboards.report.parts.llms import agents, memorisation, questions, reasons
from dashboards.report.parts.performance import axes, comparisons, overall, probabilities, scores, trade_offs, tuning
from dashboards.report.parts.performance.headline import headline_figure
from dashboards.report.parts.structure import fits, graphs
from dashboards.report.wording import counted
from dashboards.statistics.contamination import contamination_warnings
from dashboards.statistics.sweep_view import Sweep

_SECTIONS = {
    "Over all data sets": (overall.overall,),
    "Scores": (scores.scores, comparisons.against_the_best),
    "Do the hybrids help?": (comparisons.hybrids,),
    "Edge probabilities": (probabilities.probabilities,),
    "Warnings": (caveats.caveats,),
    "Failures": (scores.failures,),
    "Tuning": (tuning.tuning,),
    "Swept settings": (axes.swept_axes,),
    "Priors, time and cost": (trade_offs.trade_offs,),
    "Questions to the expert": (questions.questions,),
    "The agent's progress": (agents.agents,),
    "Deep SCMs": (fits.fits,),
    "Memorisation": (memorisation.memorisation,),
    "Graphs": (graphs.graphs,),
    "The LLM's reasons": (reasons.reasons,),
    "How to repeat it": (account.account,),
}


def sweep_report(sweep: Sweep, results: pd.DataFrame) -> Report:
    with use_report_style():
        answer = list(_answer(sweep))
        sections = {title: [block for part in parts for block in part(sweep)] for title, parts in _SECTIONS.items()}
    files = {"results.csv": format_frame_csv(results), "spec.yaml": account.spec_text(sweep)}
    if sweep.cells:
        files["summary.csv"] = format_frame_csv(pd.DataFrame(map(scores.summary_record, sweep.cells)))
    if "llms" in sweep.details:
        files["llms.json"] = account.llms_text(sweep)
    return Report(
        sweep.name, [*answer, *opening(sweep)], {title: found for title, found in sections.items() if found}, files
    )


def _answer(sweep: Sweep) -> Iterator[Block]:
    yield from map(Text, answers(sweep, found := contests(sweep)))
    if doubts := distrust(sweep):
        yield Text(doubts, is_warning=True)
    if found:
        yield headline_figure(found)


def opening(sweep: Sweep) -> Iterator[Block]:
    statuses = Counter(record.outcome.status for record in sweep.records)
    if sweep.is_search:
        tested = "Scores are from its final test, on what the search did not use."
        yield Text(f"This is a search. {tested if sweep.records else 'Its final test has not run yet.'}")
    if sweep.records:
        seeds = len({record.labels.seed for record in sweep.records})
        counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
        yield Text(f"{sweep.name} has {counted(statuses.total(), 'trial')} under {counted(seeds, 'seed')}: {counts}.")
    for warning in contamination_warnings(record.labels for record in sweep.records):
        yield Text(warning, is_warning=True)
    if statuses[PENDING] or statuses["blocked"]:
        state = "still running" if sweep.is_running else "not finished"
        yield Text(f"{sweep.name} is {state}. Quick trials end first, so its figures may yet change.", is_warning=True)

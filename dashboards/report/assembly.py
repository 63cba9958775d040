"""This module assembles the report of one sweep from its parts."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from causal_tasks.data.simulation.description import list_simulation_notes
from causal_tasks.io.cells import format_frame_csv
from causal_tasks.records import PENDING
from causal_tasks.runtime.progress import track
from dashboards.blocks import Block, Report, Text
from dashboards.plots.figures import use_report_style
from dashboards.report import standings
from dashboards.report.findings import describe_findings, summarise_caveats
from dashboards.report.leaderboards import build_leaderboards
from dashboards.report.parts import caveats, reproduction
from dashboards.report.parts.llms import agents, memorisation, questions, reasons, swapped_names
from dashboards.report.parts.performance import (
    comparisons,
    overall,
    probabilities,
    ranks_and_wins,
    scores,
    swept_settings,
    trade_offs,
    tuning,
)
from dashboards.report.parts.performance.headline import draw_headline_figure
from dashboards.report.parts.structure import fits, graphs
from dashboards.report.wording import format_count, quote
from dashboards.statistics.contamination import list_contamination_warnings
from dashboards.statistics.sweep_view import Sweep

# Each heading has the functions that yield its blocks. A section without blocks is left out.
_SECTIONS = {
    standings.HEADING: (standings.report_leaderboard,),
    "Ranking over all data sets": (overall.report_rankings, overall.report_control_rankings),
    "Critical differences and win rates": (ranks_and_wins.report_ranks_and_wins,),
    graphs.BEST_GRAPHS_HEADING: (graphs.report_best_graphs,),
    "Scores on each data set": (scores.report_scores, comparisons.report_differences_from_best),
    "Do the hybrids help?": (comparisons.report_hybrids,),
    "Controls with swapped names": (swapped_names.report_swapped_names,),
    "Edge probabilities": (probabilities.report_probabilities,),
    "Warnings": (caveats.report_caveats,),
    "Failures": (scores.report_failures,),
    "Tuning": (tuning.report_tuning,),
    "Effects of the swept settings": (swept_settings.report_swept_settings,),
    "Prior quality, time and cost": (trade_offs.report_trade_offs,),
    "Questions to the expert": (questions.report_questions,),
    "The agent's progress": (agents.report_agents,),
    "Deep SCMs": (fits.report_fits,),
    "Memorisation": (memorisation.report_memorisation,),
    "Graphs": (graphs.report_graphs,),
    "The LLM's reasons": (reasons.report_reasons,),
    "How to repeat this sweep": (reproduction.report_reproduction,),
}


def build_sweep_report(sweep: Sweep, results: pd.DataFrame) -> Report:
    """Return the report of a sweep. The table `results`, with a row for each trial, is written beside it."""
    sections = {}
    with use_report_style():
        opening = [*_report_findings(sweep), *_report_status(sweep), *list_sweep_warnings(sweep)]
        for heading, parts in track("Writing the report's sections", _SECTIONS.items()):
            if blocks := [block for report_part in parts for block in report_part(sweep)]:
                sections[heading] = blocks
    files = {"results.csv": format_frame_csv(results), "spec.yaml": reproduction.format_spec(sweep)}
    if sweep.configurations:
        files["summary.csv"] = format_frame_csv(pd.DataFrame(map(scores.build_summary_record, sweep.configurations)))
    if "llms" in sweep.details:
        files["llms.json"] = reproduction.format_llms(sweep)
    return Report(sweep.name, opening, sections, files)


def list_sweep_warnings(sweep: Sweep) -> list[Text]:
    """Return the warnings that hold for a whole sweep: of contaminated models, and of trials that have yet to run."""
    warnings = list_contamination_warnings(record.labels for record in sweep.records)
    if any(record.outcome.status in (PENDING, "blocked") for record in sweep.records):
        state = "still running" if sweep.is_running else "not finished"
        warnings.append(
            f"The sweep {quote(sweep.name)} is {state}. Quick trials end first, so its results may yet change."
        )
    return [Text(warning, is_warning=True) for warning in warnings]


def _report_findings(sweep: Sweep) -> Iterator[Block]:
    leaderboards = build_leaderboards(sweep)
    yield from map(Text, describe_findings(sweep, leaderboards))
    yield from graphs.link_to_best_graphs(sweep)
    if main_caveats := summarise_caveats(sweep):
        yield Text(main_caveats, is_warning=True)
    if leaderboards:
        yield draw_headline_figure(leaderboards)


def _report_status(sweep: Sweep) -> Iterator[Block]:
    """Yield paragraphs that say what ran, and how to read the names in the report."""
    if sweep.is_search and sweep.records:
        yield Text("This sweep is a search for the best settings. The scores in this report are from its final test.")
    elif sweep.is_search:
        yield Text("This sweep is a search for the best settings. Its final test has not run yet.")
    if sweep.records:
        statuses = Counter(record.outcome.status for record in sweep.records)
        trials = format_count(statuses.total(), "trial")
        seeds = format_count(len({record.labels.seed for record in sweep.records}), "seed")
        counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
        yield Text(f"The sweep {quote(sweep.name)} has {trials} over {seeds}: {counts}.")
    if notes := list_simulation_notes(record.labels for record in sweep.records if not record.is_memorisation):
        yield Text(" ".join(notes))
    if sweep.configurations:
        yield Text(
            "A trial runs one method on one data set with one seed, and a configuration is all the trials that differ "
            "only in their seed. The name of a method or data set is followed by the settings that distinguish it, "
            "such as its independence test or the name of its prior. A name means the same throughout this report."
        )

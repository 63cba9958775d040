"""This part says how well each node of each deep SCM fits its held-out rows."""

import io
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from causal_tasks.dscm.verdict.results import (
    GOOD,
    GRADES,
    GRAPH_CAVEAT,
    NOT_JUDGED,
    POOR,
    UNDECIDED,
    VERDICT_TABLE_FILE,
)
from causal_tasks.io.cells import parse_name_cell
from dashboards.blocks import Block, Fold, Table, Text
from dashboards.report.wording import ABSENT, format_count, format_number, introduce_names, keep_first, quote
from dashboards.statistics.summary import Summary
from dashboards.statistics.sweep_view import Sweep

_GAINS = ("gain_over_linear", "gain_over_boosted")
_FIGURES = (*_GAINS, *(f"{gain}_error" for gain in _GAINS), "coverage_90", "calibration_gap", "noise_dependence")
_HEADER = ("node", "verdict", "gain over linear", "gain over boosted", "90% coverage", "noise dependence")
_CAPTION = (
    "Each node is judged on its held-out rows, under each seed. A gain is the model's log-likelihood less a "
    "baseline's, in nats per row, with its standard error in brackets. The coverage is the share of rows within the "
    "model's 90% intervals. The dependence is the largest correlation between the noise and the parents. "
    "All are means over the seeds."
)
_MAX_EXPLAINED_FITS = 8
_MAX_EXPLAINED_NODES = 3
# A longer table starts closed.
_MAX_OPEN_ROWS = 40


def report_verdicts(sweep: Sweep, by_data: Mapping[str, Mapping[str, Summary]]) -> Iterator[Block]:
    """Yield the verdicts in words and as a table. `by_data` holds the fits by their data set and then by name."""
    verdicts = {}
    for data, fits in by_data.items():
        for name, fit in fits.items():
            if (verdict := _read_verdicts(sweep, fit)) is not None:
                verdicts[data, name] = verdict
    if not verdicts:
        return
    explanations = [_explain_fit(data, name, verdict) for (data, name), verdict in verdicts.items()]
    explanations.sort(key=lambda explanation: not explanation.is_warning)
    shown = keep_first(explanations, _MAX_EXPLAINED_FITS)
    yield from shown
    if len(shown) < len(explanations):
        yield Text(f"The table has the verdicts on {len(explanations) - len(shown):,} more fits.")
    if missing := sum(map(len, by_data.values())) - len(verdicts):
        yield Text(f"No verdict is stored for {format_count(missing, 'other fit')}.")
    yield Text(GRAPH_CAVEAT)
    table = _build_table(verdicts)
    yield table if len(table.records) <= _MAX_OPEN_ROWS else Fold("The verdict on each node", [table])


def _read_verdicts(sweep: Sweep, fit: Summary) -> pd.DataFrame | None:
    """Return a row for each node under each seed, or None if no trial of the fit has a verdict."""
    tables = []
    for trial in fit.trials:
        if trial.outcome.status == "ok" and (content := sweep.file(trial.key, VERDICT_TABLE_FILE)):
            converters = {"node": parse_name_cell, "findings": str, "advice": str}
            tables.append(pd.read_csv(io.BytesIO(content), converters=converters).assign(seed=trial.labels.seed))
    return pd.concat(tables) if tables else None


def _explain_fit(data: str, name: str, verdicts: pd.DataFrame) -> Text:
    """Say which nodes of a fit are poor and why, and for which the rows were too few."""
    subject = f"In the fit {quote(name)} on the data set {quote(data)}"
    poor = verdicts[verdicts.verdict == POOR]
    if (verdicts.verdict == GOOD).all():
        return Text(f"{subject}, every node is good.")
    if poor.empty:
        return Text(" ".join([f"{subject}, no node is poor.", *_explain_open_verdicts(verdicts)]))
    seed_counts = poor.node.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    sentences = [f"{subject}, the verdict is poor for {introduce_names('node', seed_counts.index)}."]
    remedies = []
    for node, count in keep_first(seed_counts.items(), _MAX_EXPLAINED_NODES):
        first = poor[poor.node == node].iloc[0]
        seeds = format_count(verdicts.seed.nunique(), "seed")
        sentences.append(f"{quote(node)} is poor on {count} of {seeds}. On seed {first.seed}: {first.findings}")
        remedies.append(first.advice)
    sentences.append(f"What to do: {' '.join(dict.fromkeys(remedies))}")
    return Text(" ".join([*sentences, *_explain_open_verdicts(verdicts)]), is_warning=True)


def _explain_open_verdicts(verdicts: pd.DataFrame) -> Iterator[str]:
    """Yield sentences on the nodes that are undecided on any seed, and on those that cannot be judged."""
    if undecided := list(verdicts.node[verdicts.verdict == UNDECIDED]):
        yield f"On at least one seed, the held-out rows are too few to tell for {introduce_names('node', undecided)}."
    for finding, rows in verdicts[verdicts.verdict == NOT_JUDGED].groupby("findings", sort=False):
        yield f"There is no verdict on {introduce_names('node', rows.node)}. {finding}"


def _build_table(verdicts: Mapping[tuple[str, str], pd.DataFrame]) -> Table:
    parts: dict[str, list[list[str]]] = {}
    records = []
    for (data, name), verdict in verdicts.items():
        for node, rows in verdict.groupby("node", sort=False):
            counts = {grade: int((rows.verdict == grade).sum()) for grade in GRADES}
            means = rows[list(_FIGURES)].mean().dropna().to_dict()
            title = f"The fit {quote(name)} on the data set {quote(data)}"
            parts.setdefault(title, []).append([node, _format_grades(counts), *_format_figures(means)])
            seeds = {f"seeds_{grade.replace(' ', '_')}": count for grade, count in counts.items()}
            records.append({"data": data, "fit": name, "node": node, **seeds, **means})
    return Table("fit-verdicts", _CAPTION, _HEADER, parts, text_columns=2, records=records)


def _format_grades(counts: Mapping[str, int]) -> str:
    """Return the grade on which the seeds agree, or else the number of seeds with each."""
    found = {grade: count for grade, count in counts.items() if count}
    if len(found) == 1:
        return next(iter(found))
    return ", ".join(f"{grade} on {count}" for grade, count in found.items())


def _format_figures(means: Mapping[str, Any]) -> list[str]:
    gains = [
        f"{format_number(round(means[gain], 3), '+z.3f')} ({means[f'{gain}_error']:.3f})" if gain in means else ABSENT
        for gain in _GAINS
    ]
    return [*gains, format_number(means.get("coverage_90"), ".0%"), format_number(means.get("noise_dependence"))]

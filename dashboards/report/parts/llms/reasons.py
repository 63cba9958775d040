"""Why the LLM stated each edge."""

import csv
import io
from collections.abc import Iterator

from causal_tasks.errors import shorten_text
from causal_tasks.io.cells import parse_name_cell
from causal_tasks.priors.reasons import REASONS_FILE
from dashboards.blocks import Block, Fold, Table, Text
from dashboards.statistics.sweep_view import Sweep

_MOST_TABLES, _MOST_ROWS, _LONGEST = 12, 100, 400


def reasons(sweep: Sweep) -> Iterator[Block]:
    trials = (
        (cell, next((each for each in cell.trials if each.outcome.graph), None))
        for cell in sweep.cells
        if cell.has_prior
    )
    found = [(cell, trial, text) for cell, trial in trials if trial and (text := sweep.file(trial.key, REASONS_FILE))]
    if found:
        yield Text("These are the model's own words. They need not be true, nor be why it answered so.")
    for number, (cell, trial, text) in enumerate(found[:_MOST_TABLES], 1):
        records = [
            {key: parse_name_cell(value) for key, value in row.items()}
            for row in csv.DictReader(io.StringIO(text.decode()))
        ]
        records.sort(key=lambda row: row["in_graph"] != "True")
        words = [name for name in ("reason", "reasoning") if any(row[name] for row in records)]
        rows = [
            [
                row["cause"],
                row["effect"],
                "yes" if row["in_graph"] == "True" else "no",
                *(shorten_text(row[name], _LONGEST) for name in words),
            ]
            for row in records[:_MOST_ROWS]
        ]
        caption = f"The edges that the LLM gave a reason for, and whether seed {trial.labels.seed} kept them."
        header = ["cause", "effect", "kept", *words]
        table = Table(f"reasons-{number}", caption, header, {"": rows}, len(header), (), records)
        yield Fold(f"{cell.name} on {cell.data}", [table], is_open=number == 1)
    if len(found) > _MOST_TABLES:
        yield Text(f"Only {_MOST_TABLES} of {len(found)} settings are shown. In MLflow each trial has {REASONS_FILE}.")

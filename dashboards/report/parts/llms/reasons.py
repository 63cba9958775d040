"""This section lists the reasons that an LLM gave for its edges."""

import csv
import io
from collections.abc import Iterator, Sequence

from causal_tasks.errors import shorten_text
from causal_tasks.io.cells import parse_name_cell
from causal_tasks.priors.reasons import REASONS_FILE
from causal_tasks.records import TrialRecord
from dashboards.blocks import Block, Fold, Table, Text
from dashboards.report.wording import describe_configuration, keep_first
from dashboards.statistics.sweep_view import Sweep

_MAX_TABLES = 12
_MAX_ROWS = 100
_MAX_REASON_LENGTH = 400


def report_reasons(sweep: Sweep) -> Iterator[Block]:
    """Yield a table of reasons for each configuration that has any, from its first trial that found a graph."""
    explained = []
    for configuration in sweep.configurations:
        if configuration.has_prior and configuration.trials_with_graphs:
            trial = configuration.trials_with_graphs[0]
            if content := sweep.file(trial.key, REASONS_FILE):
                explained.append((configuration, trial, content))
    if explained:
        yield Text("These are the model's own words. They may be false, and may not be why it gave its answers.")
    shown = keep_first(explained, _MAX_TABLES)
    for number, (configuration, trial, content) in enumerate(shown, start=1):
        table = _build_table(f"reasons-{number}", trial, parse_reasons(content))
        yield Fold(f"Reasons given to {describe_configuration(configuration)}", [table], is_open=number == 1)
    if len(explained) > len(shown):
        yield Text(
            f"Only {_MAX_TABLES} of the {len(explained)} configurations are shown. "
            f"In MLflow, each trial has its reasons in {REASONS_FILE}."
        )


def parse_reasons(content: bytes) -> list[dict[str, str]]:
    """Return the rows of a trial's file of reasons."""
    rows = csv.DictReader(io.StringIO(content.decode()))
    return [{column: parse_name_cell(text) for column, text in row.items()} for row in rows]


def _build_table(name: str, trial: TrialRecord, reasons: Sequence[dict[str, str]]) -> Table:
    """Return a table of the reasons, with the edges that the trial kept first."""
    records = sorted(reasons, key=lambda record: record["in_graph"] != "True")
    text_columns = [column for column in ("reason", "reasoning") if any(record[column] for record in records)]
    rows = []
    for record in keep_first(records, _MAX_ROWS):
        kept = "yes" if record["in_graph"] == "True" else "no"
        texts = [shorten_text(record[column], _MAX_REASON_LENGTH) for column in text_columns]
        rows.append([record["cause"], record["effect"], kept, *texts])
    caption = (
        "The LLM gave a reason for each of these edges. "
        f"The column 'kept' says whether the edge is in the graph that was found with seed {trial.labels.seed}."
    )
    header = ["cause", "effect", "kept", *text_columns]
    return Table(name, caption, header, {"": rows}, text_columns=len(header), records=records)

"""This section shows whether the LLMs can recite the graphs from memory."""

from collections.abc import Iterator

from dashboards.blocks import Block, Table
from dashboards.report.wording import build_metric_fields
from dashboards.statistics import memorisation_verdict
from dashboards.statistics.memorisation_table import LABEL_COLUMNS, NOTE, build_memorisation_table
from dashboards.statistics.summary import summarise
from dashboards.statistics.sweep_view import Sweep


def report_memorisation(sweep: Sweep) -> Iterator[Block]:
    """Yield a table of any verdicts on memorisation, and a table of the scores behind them."""
    tests = [record for record in sweep.records if record.is_memorisation]
    if not tests:
        return
    if verdict_rows := memorisation_verdict.find_memorisation_verdicts(tests):
        columns = memorisation_verdict.HEADER
        yield Table(
            "memorisation-verdicts", memorisation_verdict.NOTE, columns, {"": verdict_rows}, text_columns=len(columns)
        )
    header, rows = build_memorisation_table(tests)
    records = [
        summary.configuration | build_metric_fields(summary, ("node_f1", "edge_f1")) for summary in summarise(tests)
    ]
    caption = f"{NOTE} A high score can come from memory or from knowledge of the field. The controls tell these apart."
    yield Table("memorisation", caption, header, {"": rows}, text_columns=len(LABEL_COLUMNS), records=records)

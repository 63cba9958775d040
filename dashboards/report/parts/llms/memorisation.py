"""Whether the LLMs can recite the graphs."""

from collections.abc import Iterator

from dashboards.blocks import Block, Table
from dashboards.report.wording import fields
from dashboards.statistics import memorisation_verdict
from dashboards.statistics.memorisation_table import LABELS, NOTE, memorisation_table
from dashboards.statistics.sweep_view import Sweep, cells_of


def memorisation(sweep: Sweep) -> Iterator[Block]:
    if tests := [record for record in sweep.records if record.is_memorisation]:
        if found := [list(each) for each in memorisation_verdict.verdicts(tests)]:
            header = list(memorisation_verdict.HEADER)
            yield Table("memorisation-verdicts", memorisation_verdict.NOTE, header, {"": found}, len(header))
        header, rows = memorisation_table(tests)
        records = [
            cell.configuration | fields("node_f1", cell.of("node_f1")) | fields("edge_f1", cell.of("edge_f1"))
            for cell in cells_of(tests)
        ]
        caption = f"{NOTE} A high score can also come from knowing the field; the controls tell the two apart."
        yield Table("memorisation", caption, header, {"": rows}, len(LABELS), (), records)

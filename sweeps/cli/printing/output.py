"""What commands print: data to stdout, messages to stderr."""

import json
import shlex
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from causal_tasks.records import TrialRecord
from sweeps.cli.printing.streams import write_data

if TYPE_CHECKING:
    from dashboards.statistics.summary import Estimate

_CAUSES_SHOWN = 10


def write(text: str) -> None:
    """Data is UTF-8 whatever the locale, since it is read back as that."""
    write_data(text.encode(errors="replace"))


def write_json(value: Any) -> None:
    write(json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def say(message: str) -> None:
    sys.stderr.write(f"{message}\n")


def command_line(*words: str, workspace: str | None) -> str:
    """A command to paste, which names this program the way it was called."""
    program = sys.argv[0] if sys.argv[0].endswith("causal-sweeps") else "causal-sweeps"
    if shutil.which("causal-sweeps") == program:
        program = "causal-sweeps"
    return shlex.join([program, *words, *(["--workspace", workspace] if workspace else [])])


def write_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[_printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(header))]
    for line in lines:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        write("  ".join(padded).rstrip() + "\n")


def _printable(cell: object) -> str:
    return "".join(c if c.isprintable() else " " for c in ("" if cell is None else str(cell)))


def mean_and_interval(found: "Estimate | None", digits: int) -> tuple[str, str]:
    interval = f"± {found.half_width:.{digits}f}" if found and found.half_width is not None else "-"
    return f"{found.mean:.{digits}f}" if found else "-", interval


def status_counts(records: Iterable[TrialRecord]) -> Counter[str]:
    return Counter(record.outcome.status for record in records)


def exit_status(records: Iterable[TrialRecord]) -> int:
    return int(any(record.outcome.status != "ok" for record in records))


def write_failures(records: Iterable[TrialRecord]) -> None:
    by_cause: dict[tuple[str, str], list[str]] = defaultdict(list)
    for record in records:
        if record.outcome.error:
            by_cause[record.outcome.status, record.outcome.error.splitlines()[0][:160]].append(record.key)
    causes = sorted(by_cause.items(), key=lambda item: -len(item[1]))
    if causes:
        write("\n")
        rows = [(len(keys), status, keys[0], cause) for (status, cause), keys in causes[:_CAUSES_SHOWN]]
        write_table(["trials", "status", "example", "cause"], rows)
    if len(causes) > _CAUSES_SHOWN:
        write(f"and {len(causes) - _CAUSES_SHOWN} more causes, in the `error` column of the results\n")

"""`status`, `show`, `rerun` and `results`: the commands that read the ledger."""

import sys
from argparse import Namespace
from functools import partial
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.io.cells import format_frame_csv
from causal_tasks.llm.gateway.local import replay
from causal_tasks.priors.prior import Disagreement
from causal_tasks.records import PENDING, TrialRecord
from cluster.task import Services
from sweeps.cli.printing.output import say, status_counts, write, write_failures, write_json, write_table
from sweeps.cli.printing.score_table import write_scores
from sweeps.cli.printing.streams import is_data_shown, write_data
from sweeps.storage.ledger import Ledger
from sweeps.storage.results import results_frame
from sweeps.storage.workspace import Workspace

_STATUSES = ("ok", "failed", "timeout", "blocked", PENDING)


def status(arguments: Namespace) -> int:
    workspace = Workspace.at(arguments.workspace)
    with Ledger(workspace) as ledger:
        names = ledger.sweep_names()
        sweeps = {name: ledger.records(name) for name in (names if arguments.name is None else [arguments.name])}
    if not sweeps:
        say(f"The workspace {workspace.folder} has no sweeps.")
        return 0
    running = names[-1] if workspace.has_writer() else None
    rows = []
    for name, records in sweeps.items():
        counts = status_counts(records)
        state = "running" if name == running else "stopped" if counts[PENDING] or counts["blocked"] else "finished"
        rows.append([name, state, len(records), *(counts[each] for each in _STATUSES)])
    write_table(["sweep", "state", "trials", *_STATUSES], rows)
    if arguments.name is not None:
        write("\n")
        write_scores(sweeps[arguments.name])
    write_failures({record.key: record for records in sweeps.values() for record in records}.values())
    return 0


def show(arguments: Namespace) -> int:
    workspace = Workspace.at(arguments.workspace)
    with Ledger(workspace) as ledger:
        trial, record = ledger.find(arguments.trial)
    entries = (entry for task in (trial.asking, trial) if task for entry in workspace.transcript(task.key))
    transcript = {"transcript": list(entries)} if arguments.transcript else {}
    folder = workspace.files_folder(trial.key)
    write_json(_in_full(record) | ({"files": str(folder)} if folder.exists() else {}) | transcript)
    return 0


def rerun(arguments: Namespace) -> int:
    """An exception is left to rise, so that `python -m pdb -m sweeps rerun TRIAL` stops at it. No LLM is called."""
    workspace = Workspace.at(arguments.workspace)
    with Ledger(workspace) as ledger:
        planned, stored = ledger.find(arguments.trial)
        trial = ledger.answered(planned)
    if trial is None or (trial.is_llm_only and stored.outcome.status != "ok"):
        raise InputError("The LLM has not yet answered for this trial. Run its sweep first.")
    chats = [partial(replay, trial.model, workspace.folder)] if trial.model else []
    outcome = trial.run(Services(workspace.table, chats))
    write_json(_in_full(TrialRecord(trial.key, trial.labels, outcome)))
    if stored.is_fit and (before := stored.outcome.metrics.get("log_likelihood")) is not None:
        compared = "likelihood"
        is_same = outcome.metrics["log_likelihood"] == before
    elif stored.outcome.graph is not None:
        compared = "graph"
        is_same = outcome.graph == stored.outcome.graph
    else:
        return 0
    say(f"The {compared} {'equals' if is_same else 'DIFFERS from'} the stored one.")
    if not is_same and ":" in trial.method and sys.flags.hash_randomization:
        say("If the method depends on the order of a set, run this with PYTHONHASHSEED=0, as workers are.")
    return int(not is_same)


def _in_full(record: TrialRecord) -> dict[str, Any]:
    outcome, labels = record.outcome, vars(record.labels)
    details = {
        "error": outcome.error,
        "traceback": outcome.traceback.splitlines(),
        "notes": outcome.notes,
        "metrics": outcome.metrics,
        "undefined": outcome.undefined,
        "edges": outcome.graph and [list(edge) for edge in outcome.graph.edges],
        "probabilities": outcome.probabilities,
        "evidence": [dict(zip(("source", "target", "evidence"), each, strict=True)) for each in outcome.evidence],
        "disagreements": [Disagreement(*each)._asdict() for each in outcome.disagreements],
        "steps": outcome.steps,
        "software": outcome.software,
    }
    present = {name: value for name, value in details.items() if value or (name == "edges" and outcome.graph)}
    return {"trial": record.key, "status": outcome.status, **labels, **present}


def results(arguments: Namespace) -> int:
    if arguments.format == "parquet" and is_data_shown():
        raise InputError("Parquet is binary. Redirect it to a file: `> results.parquet`.")
    with Ledger(Workspace.at(arguments.workspace)) as ledger:
        records = ledger.records(arguments.name)
    frame = results_frame(records)
    texts = [name for name in frame if frame[name].dtype.kind not in "biuf"]
    if arguments.format == "json":
        write_json(frame.astype(object).where(frame.notna(), None).to_dict("records"))
    elif arguments.format == "parquet":
        mixed = [name for name in texts if frame[name].dropna().map(type).nunique() > 1]
        write_data(frame.astype(dict.fromkeys(mixed, "string")).to_parquet(index=False))
    else:
        write(format_frame_csv(frame))
    if pending := len(records) - len(frame):
        say(f"{pending} of the sweep's {len(records)} trials have not run yet, and are left out.")
    return 0

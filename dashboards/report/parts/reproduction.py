"""This section gives the command, spec, software and inputs that are needed to run a sweep again."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dashboards.addresses import remove_credentials
from dashboards.blocks import Block, Listing, Table, Text
from dashboards.report.wording import format_names
from dashboards.statistics.sweep_view import Sweep

_PROGRAM = "causal-sweeps"
_SPEC_FILE = "spec.yaml"
_ASKING_AGAIN = (
    "An LLM may answer differently when it is asked again. To let others replay its replies, the author can add "
    "them to this report with --with-inputs, or publish an archive."
)


@dataclass(frozen=True)
class RepeatPlan:
    """A `RepeatPlan` says which of the files beside a report repeat its sweep. It is the sweep's detail `repeat`.

    Attributes:
        spec: The path of the spec to run.
        tables: The tables that the reader must supply, as that spec names them.
        replies: The path of the LLM replies, if they are there.
        missing: The paths of the modules and files that could not be included.
        withheld: The paths of the modules and files that the author did not ask to include.
        objects: The names of the Python objects that the spec had in place of files. No command can run such a spec.
    """

    spec: str = _SPEC_FILE
    tables: Sequence[str] = ()
    replies: str | None = None
    missing: Sequence[str] = ()
    withheld: Sequence[str] = ()
    objects: Sequence[str] = ()


def report_reproduction(sweep: Sweep) -> Iterator[Block]:
    """Yield the commands that repeat the sweep, its spec, and tables of its software and inputs."""
    plan: RepeatPlan | None = sweep.details.get("repeat")
    if plan is None:
        yield from _report_without_inputs(sweep)
    elif plan.objects:
        yield Text(
            f"The spec was given in Python, with objects in place of {_join_names(plan.objects)}. To repeat the "
            "sweep, give the same objects to the spec below, or ask its author for an archive."
        )
    else:
        yield from _report_commands(sweep, plan)
    export_command = shlex.join([_PROGRAM, "export", sweep.name.partition("/")[0], "--out", "FILE"])
    yield Text(
        f"The author can put the whole sweep into one archive with: {export_command}. "
        f"Then '{_PROGRAM} verify FILE' runs its trials again, and lists every result that differs."
    )
    if git := sweep.details.get("git"):
        state = "with changes that were not committed" if git["dirty"] else "without changes"
        yield Text(f"When the sweep ran, the spec's folder was at the git commit {git['commit']}, {state}.")
    yield Text("The file spec.yaml holds the spec as it was written, and results.csv has every trial's seed and key.")
    yield Listing(format_spec(sweep))
    if "llms" in sweep.details:
        yield Text("The sweep used these LLMs, which are in llms.json, in place of those in the spec:")
        yield Listing(format_llms(sweep))
    yield from _report_software(sweep)
    yield from _report_inputs(sweep)


def format_spec(sweep: Sweep) -> str:
    """Return the sweep's spec without any credentials."""
    return remove_credentials(sweep.spec_text)


def format_llms(sweep: Sweep) -> str:
    """Return the LLMs that replaced those of the spec, as JSON without any credentials."""
    return remove_credentials(json.dumps({"llms": sweep.details["llms"]}, indent=2, ensure_ascii=False))


def _report_commands(sweep: Sweep, plan: RepeatPlan) -> Iterator[Block]:
    """Yield the commands that repeat a sweep from the files beside its report, and what else the reader needs."""
    command = _start_command(sweep, plan.spec)
    if plan.tables:
        command += ["--data", "DIR"]
    commands = [command]
    if plan.replies:
        commands = [[_PROGRAM, "cache", "import", plan.replies], [*command, "--offline"]]
    yield Text("To repeat the sweep, install the software listed below, and run this in a copy of the report's folder:")
    yield Listing("\n".join(map(shlex.join, commands)))
    if plan.withheld:
        report_command = shlex.join([_PROGRAM, "report", sweep.name, "--with-inputs"])
        yield Text(
            f"That also needs the author's own {format_names(plan.withheld)}, which this report does not include. "
            f"The author can add them with: {report_command}.",
            is_warning=True,
        )
    elif plan.spec != _SPEC_FILE:
        yield Text(
            "The folder 'repeat' holds a spec that works on any machine, and any modules and files of the author's as "
            "they were when the sweep ran. Running the spec runs those modules."
        )
    if plan.tables:
        yield Text(f"A report holds no tables. Replace DIR with a folder that has {_join_names(plan.tables)}.")
    if plan.missing:
        yield Text(
            f"The report lacks {_join_names(plan.missing)}. Each holds a credential, or has changed since the sweep "
            "ran. Ask the author for them.",
            is_warning=True,
        )
    if plan.replies:
        yield Text("The LLM's replies are replayed, so no key is needed and no LLM is called.")
    elif _asks_llm(sweep):
        yield Text(_ASKING_AGAIN)
    if sweep.is_search:
        yield Text(
            "A search depends on the order in which its trials end, so it may try other settings when it is repeated."
        )


def _report_without_inputs(sweep: Sweep) -> Iterator[Block]:
    """Yield the command for a sweep that ran before workspaces kept copies of modules and files."""
    command = _start_command(sweep, _SPEC_FILE)
    if "llms" in sweep.details:
        command += ["--llm", "llms.json"]
    yield Text("To repeat the sweep, install the software listed below, and run this in a copy of the report's folder:")
    yield Listing(shlex.join(command))
    if sweep.details.get("files"):
        yield Text(
            "First put the files listed below where the spec names them, and the modules beside it. If the author "
            "runs the sweep again, which reuses its results, the next report will include all but the tables.",
            is_warning=True,
        )
    if _asks_llm(sweep):
        yield Text(_ASKING_AGAIN)


def _start_command(sweep: Sweep, spec_path: str) -> list[str]:
    is_tuned = sweep.is_search or sweep.name.endswith("/held-out")
    return [_PROGRAM, "tune" if is_tuned else "run", spec_path]


def _asks_llm(sweep: Sweep) -> bool:
    return any("llm.name" in record.labels.parameters for record in sweep.records)


def _join_names(names: Sequence[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def _report_software(sweep: Sweep) -> Iterator[Block]:
    # Many trials share one mapping, so each mapping is read only once.
    environments = {id(record.outcome.software): record.outcome.software for record in sweep.records}
    versions: dict[str, list[str]] = defaultdict(list)
    for environment in (*environments.values(), sweep.details.get("software", {})):
        for name, version in environment.items():
            if version not in versions[name]:
                versions[name].append(version)
    if mixed := [name for name in versions if len(versions[name]) > 1]:
        yield Text(
            f"These results come from several versions of {', '.join(mixed)}. "
            "To get them all from one version, run the sweep in a new workspace.",
            is_warning=True,
        )
    if versions:
        rows = [[name, ", ".join(versions[name])] for name in versions]
        yield Table("software", "The sweep ran with this software.", ["name", "version"], {"": rows}, text_columns=2)


def _report_inputs(sweep: Sweep) -> Iterator[Block]:
    hashes = {
        "Files, as the spec names them": sweep.details.get("files", {}),
        "Tables, as they were parsed": sweep.tables,
    }
    if parts := {title: list(inputs.items()) for title, inputs in hashes.items() if inputs}:
        caption = "The sweep read these inputs. A folder's hash covers the names and contents of its files."
        yield Table("inputs", caption, ["input", "SHA-256"], parts, text_columns=2)

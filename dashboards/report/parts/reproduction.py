"""This section gives the command, spec, software and inputs that are needed to run a sweep again."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator

from dashboards.addresses import remove_credentials
from dashboards.blocks import Block, Listing, Table, Text
from dashboards.statistics.sweep_view import Sweep


def report_reproduction(sweep: Sweep) -> Iterator[Block]:
    """Yield the command that repeats the sweep, its spec, and tables of its software and inputs."""
    yield Text(
        "The file spec.yaml beside this report holds the spec below, and results.csv has every trial's settings, seed "
        "and key. With the software and files listed here, this command runs the same trials on any number of cores:"
    )
    yield Listing(_format_command(sweep))
    if any("llm.name" in record.labels.parameters for record in sweep.records):
        yield Text(
            "An LLM may answer differently when it is asked again. To let others repeat its part, publish the file "
            "that 'cache export' writes. They can replay it with 'cache import' and --offline."
        )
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


def _format_command(sweep: Sweep) -> str:
    command = ["causal-sweeps", "tune" if sweep.is_search else "run", "spec.yaml"]
    if sweep.details.get("files"):
        command += ["--data", "DIR"]
    if "llms" in sweep.details:
        command += ["--llm", "llms.json"]
    return shlex.join(command)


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

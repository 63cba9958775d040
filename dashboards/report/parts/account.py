"""The settings, versions and data of a sweep: enough to run it again."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator

from dashboards.addresses import remove_credentials
from dashboards.blocks import Block, Listing, Table, Text
from dashboards.statistics.sweep_view import Sweep


def account(sweep: Sweep) -> Iterator[Block]:
    details, command = sweep.details, ["causal-sweeps", "tune" if sweep.is_search else "run", "spec.yaml"]
    command += ["--data", "DIR"] * bool(details.get("files")) + ["--llm", "llms.json"] * ("llms" in details)
    yield Text(
        "spec.yaml, beside this report, is the spec below, and results.csv has every trial's settings, seed and key. "
        "With the versions and files named here, this command runs the same trials on any number of cores:"
    )
    yield Listing(shlex.join(command))
    if any("llm.name" in record.labels.parameters for record in sweep.records):
        yield Text(
            "An LLM need not answer alike twice. To repeat its part, publish what 'cache export' writes; "
            "'cache import' and --offline replay it."
        )
    yield Listing(spec_text(sweep))
    if "llms" in details:
        yield Text("These LLMs, in llms.json, took the place of the spec's:")
        yield Listing(llms_text(sweep))
    versions: dict[str, dict[str, None]] = defaultdict(dict)
    for software in (
        {id(r.outcome.software): r.outcome.software for r in sweep.records} | {0: details.get("software", {})}
    ).values():
        for name, version in software.items():
            versions[name][version] = None
    if mixed := [name for name, found in versions.items() if len(found) > 1]:
        yield Text(
            f"These results come from several versions of {', '.join(mixed)}. Use a new workspace for one.", True
        )
    if rows := [[name, ", ".join(found)] for name, found in versions.items()]:
        yield Table("software", "Software.", ["name", "version"], {"": rows}, labels=2)
    hashes = {
        "Files, as the spec names them": [list(each) for each in details.get("files", {}).items()],
        "Tables, as they were parsed": [list(each) for each in sweep.tables.items()],
    }
    if any(hashes.values()):
        caption = "Inputs. A folder's hash covers the names and contents of its files."
        yield Table("inputs", caption, ["input", "SHA-256"], {title: rows for title, rows in hashes.items() if rows}, 2)


def spec_text(sweep: Sweep) -> str:
    return remove_credentials(sweep.spec_text)


def llms_text(sweep: Sweep) -> str:
    return remove_credentials(json.dumps({"llms": sweep.details["llms"]}, indent=2, ensure_ascii=False))

"""This module gathers the files from which a report's reader can run its sweep again, on any machine."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from causal_tasks.llm.credential_finder import CredentialFinder
from dashboards.addresses import remove_credentials
from dashboards.report.parts.reproduction import RepeatPlan
from sweeps.storage.inputs.record import read_as_it_was, read_inputs
from sweeps.storage.inputs.replies import REPLIES_FILE
from sweeps.storage.workspace import Workspace

_FOLDER = "repeat"


def build_repeat_files(
    spec_text: str, details: Mapping[str, Any], replies: bytes | None, workspace: Workspace, with_inputs: bool
) -> tuple[dict[str, bytes], RepeatPlan | None]:
    """Return the files to write beside a report, by path, and what the report is to say about them.

    Args:
        spec_text: The sweep's spec, which every report has beside it.
        details: The details that the sweep was registered with.
        replies: The sweep's LLM replies, as `cache import` reads them.
        workspace: The workspace that holds the copies of the sweep's modules and files.
        with_inputs: Whether the modules and files are among those to write. Otherwise they are only named.

    Returns:
        The files, among which is no table. There are none, and no plan, for a sweep whose inputs were not kept.
    """
    inputs = read_inputs(details)
    if inputs is None:
        return {}, None
    if inputs.objects:
        return {}, RepeatPlan(objects=inputs.objects)
    if inputs.spec == spec_text and not inputs.files and replies is None:
        return {}, RepeatPlan()

    credentials = CredentialFinder(inputs.spec)
    folder = PurePosixPath(_FOLDER, inputs.folder_name or "")
    spec_path = str(folder / inputs.spec_name)
    files = {spec_path: credentials.remove_from_text(remove_credentials(inputs.spec)).encode()}
    tables = [file.name for file in inputs.list_tables()]
    if not with_inputs:
        withheld = [str(folder / file.name) for file in inputs.list_other_files()]
        return files, RepeatPlan(spec=spec_path, tables=tables, withheld=withheld)
    missing = []
    for file in inputs.list_other_files():
        content = read_as_it_was(file, workspace)
        if content is None or credentials.has_credential(content):
            missing.append(str(folder / file.name))
        else:
            files[str(folder / file.name)] = content
    replies_path = None
    if replies is not None and not credentials.has_credential(replies):
        replies_path = REPLIES_FILE
        files[replies_path] = replies
    return files, RepeatPlan(spec=spec_path, tables=tables, replies=replies_path, missing=missing)

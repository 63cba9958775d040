"""This module takes out of a sweep's rows what must not leave the author's machine.

That is credentials, the author's paths, the catalogue's data, the metrics of other sweeps, and any text that may quote
rows of a private table.
"""

import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.llm.credential_finder import CredentialFinder
from causal_tasks.plug_ins.command_line import map_program_paths
from dashboards.addresses import remove_credentials
from sweeps.archive.ledger_copy import LedgerRows, Row
from sweeps.storage.inputs.record import SweepInputs
from sweeps.storage.inputs.replies import may_quote_rows
from sweeps.storage.workspace import Workspace
from sweeps.tasks.trial import Trial

_HAD_CREDENTIAL = "their settings held a credential, which the archive leaves out"
_WITHHELD = "(the message is left out, since it may quote the table)"
_INSTALLATION_FOLDER = Path(__file__).parents[2]


class RowCleaner:
    """A `RowCleaner` makes the rows of one sweep fit to be shared.

    Args:
        inputs: The sweep's inputs, with the places where they were.
        trials: The sweep's trials.
        workspace: The workspace that holds the sweep.
        credentials: What recognises the credentials.
        private_tables: The hashes of the tables whose rows must stay out of the archive.
    """

    def __init__(
        self,
        inputs: SweepInputs,
        trials: Sequence[Trial],
        workspace: Workspace,
        credentials: CredentialFinder,
        private_tables: Collection[str],
    ) -> None:
        self._inputs = inputs
        self._trials = {trial.key: trial for trial in trials}
        self._input_paths = {str(path) for file in inputs.files for path in (file.path, *Path(file.path).parents)}
        self._credentials = credentials
        self._private_tables = private_tables
        self._short_paths = _shorten_folders(inputs, trials, workspace)
        longest_first = sorted(self._short_paths, key=len, reverse=True)
        self._folder_pattern = re.compile(rf"(?<![\w./~-])({'|'.join(map(re.escape, longest_first))})/")
        self._cleaned_texts: dict[str, str] = {}

    def clean(self, rows: LedgerRows) -> dict[str, str]:
        """Change the rows in place, and return the reason for each trial that they can no longer repeat, by key."""
        for row in rows["sweeps"]:
            self._clean_sweep(row)
        for row in rows["sweep_trials"]:
            row["labels"] = _map_texts(row["labels"], self._clean_text)
        for row in rows["tuning_runs"]:
            self._clean_tuning_run(row)
        changed_recipes = self._clean_recipes(rows["recipes"])
        unverifiable = {}
        for row in rows["trials"]:
            if self._clean_task(row["task"]) or row["task"]["data"] in changed_recipes:
                unverifiable[row["key"]] = _HAD_CREDENTIAL
            row["labels"] = _map_texts(row["labels"], self._clean_text)
            if row["outcome"]:
                self._clean_outcome(row["outcome"], self._trials[row["key"]])
        return unverifiable

    def _clean_text(self, text: str) -> str:
        if text not in self._cleaned_texts:
            shortened = self._folder_pattern.sub(lambda match: self._short_paths[match[1]], text)
            self._cleaned_texts[text] = self._credentials.remove_from_text(shortened)
        return self._cleaned_texts[text]

    def _clean_sweep(self, row: Row) -> None:
        details = {name: value for name, value in row["details"].items() if name != "inputs"}
        details["files"] = {self._clean_text(name): sha256 for name, sha256 in details.get("files", {}).items()}
        inputs = self._inputs.model_dump(exclude={"moved": True, "files": {"__all__": {"path"}}})
        # The other paths of the portable spec are settings of the user's own methods, and are part of keys.
        inputs["spec"] = self._credentials.remove_from_text(remove_credentials(self._inputs.spec))
        is_portable = row["spec"] == self._inputs.spec
        row["spec"] = inputs["spec"] if is_portable else self._clean_text(remove_credentials(row["spec"]))
        row["details"] = {**_map_texts(details, self._clean_text), "inputs": inputs}

    def _clean_tuning_run(self, row: Row) -> None:
        row["content"] = _map_texts(row["content"], self._clean_text)
        tags = row["content"]["tags"]
        if self._private_tables and tags.get("error"):
            tags["error"] = _withhold_message(tags["error"])

    def _clean_recipes(self, rows: Iterable[Row]) -> set[str]:
        """Clean the recipes, and return the keys of those that lost a credential."""
        graphs = (load_graph(name).graph.as_complete() for name in self._inputs.networks)
        catalogue_graphs = set(graphs)
        catalogue_keys = {
            trial.data.key
            for trial in self._trials.values()
            if trial.data.network and trial.data.graph in catalogue_graphs
        }
        changed_keys = set()
        for row in rows:
            recipe = row["content"]
            if recipe.get("folder"):
                recipe["folder"] = None
            if row["key"] in catalogue_keys:
                recipe["network"] = None
            simulation = _map_texts(recipe.get("simulation"), self._credentials.remove_from_text)
            if simulation != recipe.get("simulation"):
                recipe["simulation"] = simulation
                changed_keys.add(row["key"])
        return changed_keys

    def _clean_task(self, task: Row) -> bool:
        """Clean what a trial does, and return whether it lost a credential."""
        if "folder" in task:
            task["folder"] = ""
            if self._inputs.metrics is not None:
                task["metrics"] = self._inputs.metrics
        if "program" in task:
            task["parameters"] = map_program_paths(task["parameters"], self._move_path)
        parameters = task["parameters"]
        task["parameters"] = _map_texts(parameters, self._credentials.remove_from_text)
        return bool(task["parameters"] != parameters)

    def _move_path(self, text: str) -> str:
        """Return the portable form of a path to one of a program's files, and any other text as it is."""
        return self._clean_text(text) if text in self._input_paths else text

    def _clean_outcome(self, outcome: Row, trial: Trial) -> None:
        if self._inputs.metrics is not None:
            _remove_other_metrics(outcome, self._inputs.metrics)
        if trial.data.table in self._private_tables:
            _withhold_texts(outcome, has_own_method=may_quote_rows(trial))
        for name in ("error", "traceback", "notes", "undefined"):
            if outcome.get(name):
                outcome[name] = _map_texts(outcome[name], self._clean_text)


def _withhold_texts(outcome: Row, has_own_method: bool) -> None:
    """Remove the texts that may quote a table: errors, and what the user's own method or metrics wrote."""
    if outcome["error"] and outcome["traceback"]:
        outcome["error"] = _withhold_message(outcome["error"])
        outcome["traceback"] = ""
    if has_own_method:
        outcome["notes"] = []
    own_columns = [line.partition(" gives ")[2] for line in outcome.get("scored", ()) if ":" in line.split(" ")[0]]
    for column in outcome["undefined"].keys() & {*own_columns, "metrics"}:
        outcome["undefined"][column] = _WITHHELD


def _withhold_message(error: str) -> str:
    """Return an error with only the name of its exception."""
    exception = re.match(r"\w+: ", error)
    return (exception[0] if exception else "") + _WITHHELD


def _remove_other_metrics(outcome: Row, own_labels: Collection[str]) -> None:
    """Remove the metrics that only another sweep asked of the same trial.

    `scored` has each requested metric's label, and a line "NAME gives COLUMN" for each of its columns.
    """
    scored = outcome.get("scored", [])
    own_names = {label.partition(" ")[0] for label in own_labels}
    other_names = set()
    for line in scored:
        name, _, column = line.partition(" gives ")
        if column and name not in own_names:
            other_names.add(name)
            outcome["metrics"].pop(column, None)
            outcome["undefined"].pop(column, None)
    if other_names:
        outcome["scored"] = [line for line in scored if line.partition(" ")[0] not in other_names]


def _shorten_folders(inputs: SweepInputs, trials: Iterable[Trial], workspace: Workspace) -> dict[str, str]:
    """Return what stands in the archive for each of the author's folders, as the start of a path."""
    short_paths = {str(Path.home()): "~/", str(workspace.folder): "WORKSPACE/"}
    code_folders = [_INSTALLATION_FOLDER, *(entry for entry in sys.path if Path(entry).is_absolute())]
    short_paths |= dict.fromkeys(map(str, code_folders), "")
    short_paths |= {getattr(trial, "folder", ""): "" for trial in trials}
    for file in inputs.files:
        if file.path.endswith(f"/{file.name}"):
            short_paths[file.path.removesuffix(f"/{file.name}")] = ""
    short_paths |= {base: "" if folder == "." else f"{folder}/" for base, folder in inputs.moved.items()}
    return {folder: short_path for folder, short_path in short_paths.items() if folder not in ("", "/")}


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Return a copy of a JSON value with each of its texts changed. The keys of mappings stay."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_map_texts(item, change) for item in value]
    if isinstance(value, Mapping):
        return {name: _map_texts(item, change) for name, item in value.items()}
    return value

"""`fit` and `counterfactual`."""

import io
import re
from argparse import Namespace
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causal_tasks.data.checks import check_has_no_total
from causal_tasks.data.images import with_images
from causal_tasks.data.levels import format_level
from causal_tasks.data.loading.frames import tidy_column_names
from causal_tasks.data.loading.table_files import read_frame
from causal_tasks.data.loading.variables import Variables, read_variables
from causal_tasks.dscm.fitting import Fit
from causal_tasks.dscm.interventions import parse_interventions, split_assignment
from causal_tasks.dscm.local import fit_dataset, prepare_model_data
from causal_tasks.dscm.model import Model
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.storage.serialisation import MODEL_FILE, deserialise_model
from causal_tasks.dscm.structure.description_files import read_description
from causal_tasks.dscm.structure.variables import Variable
from causal_tasks.dscm.training.refits import compute_variance_share, refit_on_halves
from causal_tasks.errors import InputError, quote_names
from causal_tasks.evaluation.counterfactual_effects import tabulate_effects
from causal_tasks.io.cells import format_frame_csv
from causal_tasks.io.text import check_writable, read_bytes, write_bytes
from causal_tasks.names import NameMatcher, fold_name
from dashboards.plots.model_plots import format_node_file_name, plot_side_by_side
from sweeps.cli.printing.output import say, write
from sweeps.cli.settings import image_paths, settings_of
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace

_ROWS_SAMPLED = 2000


def fit(arguments: Namespace) -> int:
    try:
        return _fit(arguments)
    except InputError as error:
        raise InputError(
            re.sub(r"set `undirected` to `(\w+)`", r"add `--undirected \1`", str(error)).replace(
                "or to `chain`", "or `--undirected chain`"
            )
        ) from None


def _fit(arguments: Namespace) -> int:
    settings = settings_of(arguments.set)
    undirected, training = settings.pop("undirected", arguments.undirected), Training.from_mapping(settings)
    description, lists_nodes = read_description(arguments.graph, undirected)
    types = (read_variables(arguments.variables) if arguments.variables else Variables()).types
    as_text = [name for name, kind in (types | description.get_table_types()).items() if kind == "categorical"]
    frame = _read(arguments, [*as_text, *arguments.exclude], description.names if lists_nodes else None)
    try:
        dataset, description = prepare_model_data(
            frame, description, lists_nodes, arguments.exclude, arguments.missing, types
        )
    except InputError as error:
        raise InputError(f"{arguments.table}: {error}") from None
    for path in (arguments.out, *([arguments.plots / "losses.png"] if arguments.plots else [])):
        check_writable(path, inputs=[arguments.table, Path(arguments.graph)])
    for chain in (nodes for nodes in description.list_components() if len(nodes) > 1):
        say(f"{' --- '.join(repr(node.name) for node in chain)} are a chain: associated, with none causing another.")
    if description.guessed:
        say(f"warning: these directions are guesses: {quote_names(f'{a} --> {b}' for a, b in description.guessed)}.")
    say(
        f"Fitting {len(description.nodes)} nodes to {dataset.rows} rows, of which {training.held_out:.0%} are held out."
    )
    model = fit_dataset(dataset, description, training, arguments.seed, arguments.device)
    model.save(arguments.out)
    write(format_frame_csv((summary := model.summary()).reset_index()))
    say(f"Held-out log-likelihood: {summary.log_likelihood.sum():.4f} nats a row. The model is in {arguments.out}.")
    if arguments.plots:
        from dashboards.plots.model_plots import plot_loss_curves

        write_bytes(arguments.plots / "losses.png", plot_loss_curves(model.losses, "Loss while training"))
        frames = {"data": dataset.to_frame(), "samples": model.sample(_ROWS_SAMPLED, seed=arguments.seed)}
        _plot(arguments.plots, "samples", list(model.variables.values()), frames, "The model's samples beside the data")
    return 0


def counterfactual(arguments: Namespace) -> int:
    if arguments.refits < 0 or arguments.refits == 1:
        raise InputError(f"--refits takes 2 or more, or 0 for no intervals; got {arguments.refits}.")
    path = _model_file(arguments.model, Workspace.at(arguments.workspace))
    model = Model(fitted := deserialise_model(read_bytes(path), str(path)))
    variables = model.variables
    frame = _read(arguments, [name for name, variable in variables.items() if variable.levels], list(variables))
    matcher = NameMatcher(frame.columns)
    frame = frame.rename(columns={matcher.require(name, "The model", str(arguments.table)): name for name in variables})
    check_has_no_total(frame)
    whole = frame.dropna(subset=list(variables)) if arguments.missing == "drop" else frame
    frame = _chosen(whole, arguments.where)
    do = parse_interventions(arguments.do, frame, variables)
    changed = model.counterfactual(frame, do, arguments.seed)
    refitted = _under_refits(fitted, whole, frame, do, arguments)
    share = compute_variance_share(fitted, len(whole)) if refitted else 1
    table = format_frame_csv(tabulate_effects(frame, changed, list(variables.values()), refitted, share))
    write(table)
    if refitted and fitted.training.form == "linear":
        say("The intervals hold only if the effects are linear. A fit with `--set form=flow` does not assume that.")
    say("`welch_t` and `welch_p` take the model as right, so they do not test whether there is an effect.")
    for chain in fitted.description.list_components():
        if len(chain) > 1 and any(node.name in do for node in chain):
            say(f"warning: the graph assumes that none of {quote_names(node.name for node in chain)} causes another.")
    _tell_of_extrapolation(frame, changed, [variables[name] for name in do])
    if folder := arguments.out:
        check_writable(folder / "counterfactual.csv", inputs=[arguments.table])
        pictured = [name for name, variable in variables.items() if variable.shape]
        write_bytes(folder / "effects.csv", table.encode())
        write_bytes(folder / "counterfactual.csv", format_frame_csv(changed.drop(columns=pictured)).encode())
        for name in pictured:
            np.save(content := io.BytesIO(), np.stack(changed[name].to_list()))
            write_bytes(
                folder / f"counterfactual-{format_node_file_name(name, list(variables))}.npy", content.getvalue()
            )
        title = f"do({', '.join(arguments.do)}) on {len(frame)} rows"
        _plot(folder, "effects", list(variables.values()), {"observed": frame, "counterfactual": changed}, title)
        say(f"The rows and plots are in {folder}.")
    return 0


def _under_refits(
    fitted: Fit, whole: pd.DataFrame, frame: pd.DataFrame, do: Mapping[str, Any], arguments: Namespace
) -> list[pd.DataFrame]:
    """The columns that `do` moves, under each refit; or none, with the reason told."""
    moved = sorted(name for name in fitted.description.find_descendants(do) if not fitted.mechanisms[name].child.shape)
    if not arguments.refits or not moved:
        return []
    try:
        if fitted.description.describe_guessed_directions(do):
            raise InputError("None could allow for the guessed directions.")
        say(f"Refitting {len(moved)} nodes {arguments.refits} times for the intervals. `--refits 0` skips that.")
        models = map(Model, refit_on_halves(fitted, whole, moved, arguments.refits, arguments.seed))
        return [model.counterfactual(frame, do, number)[moved] for number, model in enumerate(models)]
    except InputError as error:
        say(f"warning: the effects have no intervals. {error}")
        return []


def _read(arguments: Namespace, as_text: Collection[str], only: Collection[str] | None) -> pd.DataFrame:
    images = image_paths(arguments.images)
    frame = read_frame(arguments.table, [*as_text, *images], arguments.decimal, arguments.sheet, only)
    return with_images(tidy_column_names(frame), images)


def _model_file(given: str, workspace: Workspace) -> Path:
    if Path(given).exists() or not re.fullmatch("[0-9a-fA-F]+", given):
        return Path(given).expanduser()
    with Ledger(workspace) as ledger:
        trial, record = ledger.find(given)
    if not (path := workspace.files_folder(trial.key) / MODEL_FILE).exists():
        raise InputError(f"The trial {trial.key} ({trial.method}, {record.outcome.status}) has no model.")
    return path


def _chosen(frame: pd.DataFrame, conditions: Iterable[str]) -> pd.DataFrame:
    for condition in conditions:
        name, sign, value = split_assignment(condition, frame.columns)
        is_met = frame[name].map(format_level).map(fold_name) == fold_name(value)
        frame = frame[is_met | (pd.to_numeric(frame[name], errors="coerce") == pd.to_numeric(value, errors="coerce"))]
        if sign or frame.empty:
            raise InputError(f"No row has {condition}. --where takes NAME=VALUE.")
    return frame


def _tell_of_extrapolation(frame: pd.DataFrame, changed: pd.DataFrame, set_variables: Iterable[Variable]) -> None:
    for name in (variable.name for variable in set_variables if not variable.levels):
        low, high = frame[name].min(), frame[name].max()
        if (share := 1 - changed[name].between(low, high).mean()) > 0.1 and len(frame) > 1:
            say(f"warning: in {share:.0%} of the rows {name!r} is set outside their range, {low:.4g} to {high:.4g}.")


def _plot(
    folder: Path, stem: str, variables: Sequence[Variable], frames: Mapping[str, pd.DataFrame], title: str
) -> None:
    for name, picture in plot_side_by_side(stem, variables, frames, title).items():
        write_bytes(folder / name, picture)

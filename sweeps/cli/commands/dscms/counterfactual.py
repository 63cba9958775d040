"""The command `counterfactual` computes what a table's rows would have been under an intervention."""

import io
import logging
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from causal_tasks.errors import InputError, quote_names
from causal_tasks.runtime.progress import display_progress
from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write

if TYPE_CHECKING:
    from pandas import DataFrame

    from causal_tasks.dscm.fitting import Fit
    from causal_tasks.dscm.structure.variables import Variable
    from causal_tasks.evaluation.counterfactual_effects import Counterfactuals

_logger = logging.getLogger(__name__)


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="Give a file that `fit` saved, or the key of a trial that has a model."
    )
    options.add_table(parser)
    parser.add_argument(
        "--do",
        action="append",
        required=True,
        metavar="NODE=VALUE",
        help="Set a node, as in sex=F, or change each row's own value, as in age+=5 or 'dose*=2'. Repeat it to set "
        "several.",
    )
    parser.add_argument(
        "--where", action="append", default=[], metavar="COLUMN=VALUE", help="Use only the rows that have this value."
    )
    parser.add_argument(
        "--extrapolate",
        action="store_true",
        help="Take the model's guess even where the intervention leads so far from the data that it would be refused.",
    )
    parser.add_argument(
        "--out", metavar="DIR", type=Path, help="Write the counterfactual rows and plots to this folder."
    )
    parser.add_argument(
        "--refits",
        type=int,
        default=20,
        metavar="N",
        help="Refit the model N times to half of TABLE, for intervals. Give 0 for no intervals. The default is 20.",
    )
    options.add_missing(parser, ["testwise", "error", "drop"], testwise="`testwise` infers them from their row")
    options.add_images(parser)
    options.add_file_format(parser)
    options.add_seed(parser, "the refits, and the draws for gaps, categories and counts")
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from causal_tasks.dscm.extrapolation import BeyondData
    from causal_tasks.dscm.interventions import parse_interventions
    from causal_tasks.dscm.model import Model
    from causal_tasks.dscm.storage.serialisation import deserialise_model
    from causal_tasks.evaluation.counterfactual_effects import Counterfactuals
    from causal_tasks.io.cells import format_frame_csv
    from causal_tasks.io.text import read_bytes

    if arguments.refits < 0 or arguments.refits == 1:
        raise InputError(f"--refits takes 2 or more, or 0 for no intervals; got {arguments.refits}.")
    path = _find_model_file(arguments)
    fit = deserialise_model(read_bytes(path), str(path))
    variables = Model(fit).variables
    all_rows = _treat_gaps(_read_rows(arguments, variables), fit, arguments.missing)
    observed = _select_rows(all_rows, arguments.where)
    do = parse_interventions(arguments.do, observed, variables)
    try:
        with display_progress("Computing the counterfactuals"):
            answer = Counterfactuals(fit, observed, do, arguments.seed, arguments.extrapolate)
    except BeyondData as error:
        # The library's advice names the keyword `extrapolate`, which is a flag here.
        raise InputError(str(error).replace("set `extrapolate`", "add `--extrapolate`")) from None
    for warning in answer.warnings:
        _logger.warning("%s", warning)
    if answer.incomplete_rows:
        say(f"{answer.incomplete_rows:,} of {len(observed):,} rows have gaps, whose values are inferred by the model.")
    with display_progress("Computing the intervals"):
        effects = _tabulate_with_intervals(fit, all_rows, answer, do, arguments)
    effects_csv = format_frame_csv(effects)
    write(effects_csv)
    _report_assumptions(fit, do, has_intervals=bool(effects.effect_low.notna().any()))
    if arguments.out:
        with display_progress("Drawing the plots"):
            _write_files(arguments, variables, answer, effects_csv)
    return ExitStatus.OK


def _find_model_file(arguments: Namespace) -> Path:
    """Return the file that MODEL names. A hexadecimal name that is not a file is the start of a trial's key."""
    from causal_tasks.dscm.storage.serialisation import MODEL_FILE
    from sweeps.storage.ledger import Ledger
    from sweeps.storage.workspace import Workspace

    workspace = Workspace.from_folder(arguments.workspace)
    if Path(arguments.model).exists() or not re.fullmatch("[0-9a-fA-F]+", arguments.model):
        return Path(arguments.model).expanduser()
    with Ledger(workspace) as ledger:
        trial, record = ledger.find_trial(arguments.model)
    path = workspace.get_files_folder(trial.key) / MODEL_FILE
    if not path.exists():
        raise InputError(f"The trial {trial.key} ({trial.method}, {record.outcome.status}) has no model.")
    return path


def _read_rows(arguments: Namespace, variables: "Mapping[str, Variable]") -> "DataFrame":
    """Read TABLE, and spell its columns' names as the model does."""
    from causal_tasks.data.checks import check_has_no_total
    from causal_tasks.names import NameMatcher
    from sweeps.cli.arguments.tables import read_frame_with_images

    categorical = [name for name, variable in variables.items() if variable.levels]
    frame = read_frame_with_images(arguments, as_text=categorical, only=list(variables))
    matcher = NameMatcher(frame.columns)
    frame = frame.rename(columns={matcher.require(name, "The model", str(arguments.table)): name for name in variables})
    check_has_no_total(frame)
    return frame


def _treat_gaps(frame: "DataFrame", fit: "Fit", missing: str) -> "DataFrame":
    """Turn codes for missing values into gaps, as `fit` did, and then keep, refuse or drop the incomplete rows."""
    from causal_tasks.data.design.columns import describe_first_row
    from causal_tasks.data.loading.missing_codes import mask_missing_codes

    names = fit.description.names
    if fit.missing_codes is not None:
        frame = frame.mask(frame.isin(fit.missing_codes))
    else:
        # A sweep's model does not know its table's codes, so they are found again by the same rule.
        declared = {*frame.columns.difference(names), *fit.description.get_table_types()}
        frame, warnings = mask_missing_codes(frame, declared)
        for warning in warnings.values():
            say(f"warning: {warning}")
    gaps = frame[names].isna()
    if missing == "error" and gaps.any(axis=None):
        name = gaps.any().idxmax()
        raise InputError(
            f"Column {name!r} has no value in {describe_first_row(frame, gaps[name])}. "
            "Without `--missing error`, the model infers it."
        )
    return frame.dropna(subset=names) if missing == "drop" else frame


def _select_rows(frame: "DataFrame", conditions: Iterable[str]) -> "DataFrame":
    """Return the rows that meet every `NAME=VALUE` condition, where values may match as text or as numbers."""
    import pandas as pd

    from causal_tasks.data.levels import format_level
    from causal_tasks.dscm.interventions import split_assignment
    from causal_tasks.names import fold_name

    for condition in conditions:
        name, operator, value = split_assignment(condition, frame.columns)
        matches_as_text = frame[name].map(format_level).map(fold_name) == fold_name(value)
        matches_as_number = pd.to_numeric(frame[name], errors="coerce") == pd.to_numeric(value, errors="coerce")
        frame = frame[matches_as_text | matches_as_number]
        if operator or frame.empty:
            raise InputError(f"No row has {condition}. --where takes NAME=VALUE.")
    return frame


def _tabulate_with_intervals(
    fit: "Fit", all_rows: "DataFrame", answer: "Counterfactuals", do: Mapping[str, Any], arguments: Namespace
) -> "DataFrame":
    """Return the effects, with intervals from refits of the model to halves of `all_rows`.

    If the user asked for intervals and there can be none, a warning gives the reason.
    """
    from causal_tasks.dscm.training.refits import compute_variance_share, refit_on_halves

    nodes = answer.list_uncertain_nodes()
    if not arguments.refits or not nodes:
        return answer.tabulate_effects()
    try:
        if fit.description.describe_guessed_directions(do):
            raise InputError("No interval could allow for the guessed directions.")
        say(f"Refitting {len(nodes)} nodes {arguments.refits} times for the intervals. `--refits 0` skips that.")
        refits = refit_on_halves(fit, all_rows, nodes, arguments.refits, arguments.seed)
        groups = None if fit.groups is None else fit.groups[all_rows.index.get_indexer(answer.rows.index)]
        return answer.tabulate_effects(refits, compute_variance_share(fit, len(all_rows)), groups)
    except InputError as error:
        say(f"warning: the effects have no intervals. {error}")
        if not fit.has_gaps and all_rows[fit.description.names].isna().any(axis=None):
            say("If the model was fitted to this table with `--missing drop`, give that option here too.")
        return answer.tabulate_effects()


def _report_assumptions(fit: "Fit", do: Mapping[str, Any], has_intervals: bool) -> None:
    if has_intervals and fit.training.form == "linear":
        say("The intervals hold only if the effects are linear. A fit with `--set form=flow` does not assume that.")
    say("`welch_t` and `welch_p` take the model as right, so they do not test whether there is an effect.")
    for component in fit.description.list_components():
        names = [node.name for node in component]
        if len(names) > 1 and any(name in do for name in names):
            say(f"warning: the graph assumes that none of {quote_names(names)} causes another.")


def _write_files(
    arguments: Namespace,
    variables: "Mapping[str, Variable]",
    answer: "Counterfactuals",
    effects_csv: str,
) -> None:
    """Write the effects, the counterfactual rows and images, and the plots to the folder `--out`."""
    import numpy as np

    from causal_tasks.io.cells import format_frame_csv
    from causal_tasks.io.text import check_writable, write_bytes
    from dashboards.plots.model_plots import format_node_file_name, plot_side_by_side

    folder = arguments.out
    changed = answer.rows
    check_writable(folder / "counterfactual.csv", inputs=[arguments.table])
    image_names = [name for name, variable in variables.items() if variable.shape]
    write_bytes(folder / "effects.csv", effects_csv.encode())
    write_bytes(folder / "counterfactual.csv", format_frame_csv(changed.drop(columns=image_names)).encode())
    for name in image_names:
        content = io.BytesIO()
        np.save(content, np.stack(changed[name].to_list()))
        write_bytes(folder / f"counterfactual-{format_node_file_name(name, list(variables))}.npy", content.getvalue())
    title = f"do({', '.join(arguments.do)}) on {len(changed)} rows"
    frames = answer.get_compared_rows()
    for name, picture in plot_side_by_side("effects", list(variables.values()), frames, title).items():
        write_bytes(folder / name, picture)
    say(f"The rows and plots are in {folder}.")


COMMAND = Command(
    name="counterfactual",
    summary="Compute what a table's rows would be under an intervention.",
    details="The command uses a fitted deep SCM, and prints the intervention's effects as CSV.",
    examples=["counterfactual model.dscm table.csv --do sex=F --where sex=M"],
    add_arguments=_add_arguments,
    run=_run,
    resolves_catalogue_table=True,
)

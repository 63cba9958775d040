"""The command `fit` fits a deep SCM to a table."""

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from causal_tasks.errors import InputError, quote_names
from causal_tasks.runtime.progress import display_progress
from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write

if TYPE_CHECKING:
    from causal_tasks.data.dataset import Dataset
    from causal_tasks.dscm.model import Model
    from causal_tasks.dscm.structure.description import Description
    from causal_tasks.dscm.verdict.results import Verdict

_LOSS_PLOT = "losses.png"
_PLOTTED_SAMPLES = 2000
# These columns of a verdict go to standard error as prose, and not into the table.
_WORDS = ("findings", "advice")


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_table(parser)
    parser.add_argument(
        "--graph",
        required=True,
        help="Give the model this structure: a graph file, a name from `list graphs`, or a model's description.",
    )
    parser.add_argument("--out", metavar="FILE", type=Path, required=True, help="Save the model to this file.")
    parser.add_argument(
        "--plots",
        metavar="DIR",
        type=Path,
        help="Draw the losses, the calibration, and samples beside the data, in this folder.",
    )
    parser.add_argument("--no-verdict", action="store_true", help="Do not judge how well each node fits.")
    parser.add_argument(
        "--undirected",
        choices=["chain", "orient"],
        help="Choose how to treat edges of unknown direction: `chain` assumes that neither end causes the other, and "
        "`orient` guesses a direction.",
    )
    parser.add_argument(
        "--device", default="auto", help="Train on this device: auto (the default), cpu, cuda or cuda:N."
    )
    options.add_settings(parser, "Change a training setting, such as epochs=100.")
    options.add_columns(parser, "the columns' types")
    parser.add_argument(
        "--group", metavar="COLUMN", help="Hold out whole groups of rows, such as a patient's visits, by this column."
    )
    testwise = "`testwise` trains each node on the rows that are complete for it and its parents"
    options.add_missing(parser, ["testwise", "error", "drop", "impute"], testwise=testwise)
    options.add_images(parser)
    options.add_file_format(parser)
    options.add_seed(parser)


def _run(arguments: Namespace) -> int:
    try:
        _fit_and_save(arguments)
    except InputError as error:
        # The library's advice names the keyword `undirected`, which is a flag here.
        message = re.sub(r"set `undirected` to `(\w+)`", r"add `--undirected \1`", str(error))
        raise InputError(message.replace("or to `chain`", "or `--undirected chain`")) from None
    return ExitStatus.OK


def _fit_and_save(arguments: Namespace) -> None:
    from causal_tasks.dscm.local import fit_dataset
    from causal_tasks.dscm.settings import Training
    from causal_tasks.io.cells import format_frame_csv
    from causal_tasks.io.text import check_writable
    from sweeps.cli.arguments.assignments import parse_settings

    settings = parse_settings(arguments.set)
    undirected = settings.pop("undirected", arguments.undirected)
    training = Training.from_mapping(settings)
    dataset, description = _load_data_and_description(arguments, undirected)
    input_paths = [arguments.table, Path(arguments.graph)]
    check_writable(arguments.out, inputs=input_paths)
    if arguments.plots:
        check_writable(arguments.plots / _LOSS_PLOT, inputs=input_paths)
    _report_assumptions(description)
    node_count = len(description.nodes)
    groups = "" if dataset.design.groups is None else f" in {len(set(dataset.design.groups))} groups"
    say(f"Fitting {node_count} nodes to {dataset.rows} rows{groups}, of which {training.held_out:.0%} are held out.")
    model = fit_dataset(dataset, description, training, arguments.seed, arguments.device)
    model.save(arguments.out)
    summary = model.summary()
    verdict = None if arguments.no_verdict else model.verdict(dataset.to_frame())
    if verdict:
        summary = summary.join(verdict.to_frame().drop(columns=[*_WORDS, *summary.columns], errors="ignore"))
    write(format_frame_csv(summary.reset_index()))
    say(f"Held-out log-likelihood: {summary.log_likelihood.sum():.4f} nats a row. The model is in {arguments.out}.")
    if verdict:
        say(f"\n{verdict}")
    if arguments.plots:
        with display_progress("Drawing the plots"):
            _write_plots(arguments.plots, model, dataset, verdict, arguments.seed)


def _load_data_and_description(arguments: Namespace, undirected: str | None) -> "tuple[Dataset, Description]":
    from causal_tasks.dscm.local import prepare_model_data
    from causal_tasks.dscm.structure.description_files import read_description
    from sweeps.cli.arguments.tables import read_frame_with_images, read_variables_argument

    description, lists_nodes = read_description(arguments.graph, undirected)
    declared_types = read_variables_argument(arguments).types
    all_types = declared_types | description.get_table_types()
    categorical = [name for name, kind in all_types.items() if kind == "categorical"]
    group = [arguments.group] if arguments.group else []
    frame = read_frame_with_images(
        arguments,
        as_text=[*categorical, *arguments.exclude, *group],
        only=[*description.names, *group] if lists_nodes else None,
    )
    try:
        return prepare_model_data(
            frame, description, lists_nodes, arguments.exclude, arguments.missing, declared_types, arguments.group
        )
    except InputError as error:
        raise InputError(f"{arguments.table}: {error}") from None


def _report_assumptions(description: "Description") -> None:
    """Say what the model assumes about the edges that had no direction."""
    for component in description.list_components():
        if len(component) > 1:
            chain = " --- ".join(repr(node.name) for node in component)
            say(f"{chain} are a chain: associated, with none causing another.")
    if description.guessed:
        edges = quote_names(f"{cause} --> {effect}" for cause, effect in description.guessed)
        say(f"warning: these directions are guesses: {edges}.")


def _write_plots(folder: Path, model: "Model", dataset: "Dataset", verdict: "Verdict | None", seed: int) -> None:
    from causal_tasks.dscm.verdict.results import CALIBRATION_FILE
    from causal_tasks.io.text import write_bytes
    from dashboards.plots.model_plots import plot_calibration, plot_loss_curves, plot_side_by_side

    write_bytes(folder / _LOSS_PLOT, plot_loss_curves(model.losses, "Loss while training"))
    if verdict and (calibration := plot_calibration(verdict)):
        write_bytes(folder / CALIBRATION_FILE, calibration)
    frames = {"data": dataset.to_frame(), "samples": model.sample(_PLOTTED_SAMPLES, seed=seed)}
    variables = list(model.variables.values())
    for name, picture in plot_side_by_side("samples", variables, frames, "The model's samples beside the data").items():
        write_bytes(folder / name, picture)


COMMAND = Command(
    name="fit",
    summary="Fit a deep SCM to a table, given its graph.",
    details="The command saves the model for `counterfactual`, and prints each node's held-out log-likelihood and "
    "verdict as CSV. The verdict is also given in words, on standard error.",
    examples=["fit table.csv --graph graph.csv --out model.dscm"],
    add_arguments=_add_arguments,
    run=_run,
    resolves_catalogue_table=True,
)

"""The command `effect` estimates the effect of one column on another."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.advice import show_library_messages

_SETTINGS_WITH_FLAGS = ("estimator", "reference", "scale", "where", "by", "cluster")


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_table(parser)
    parser.add_argument("--of", required=True, metavar="X", help="Take this column as the cause.")
    parser.add_argument("--on", required=True, metavar="Y", help="Take this column as the outcome.")
    parser.add_argument("--graph", help=f"Assume this graph. {options.GRAPH_HELP}")
    parser.add_argument(
        "--method", help="Discover the graph with this method, and widen the interval to allow for that search."
    )
    parser.add_argument(
        "--prior",
        action="append",
        default=[],
        metavar="FILE",
        type=Path,
        help="Give the method this prior knowledge, as in `discover`.",
    )
    options.add_tiers(parser)
    parser.add_argument(
        "--estimator", choices=["doubly_robust", "linear"], help="Use this estimator. The default is doubly_robust."
    )
    parser.add_argument("--reference", metavar="LEVEL", help="Compare the cause's other levels with this one.")
    parser.add_argument(
        "--scale",
        choices=["difference", "ratio", "odds_ratio"],
        help="Give the effect on this scale. The default is difference.",
    )
    parser.add_argument(
        "--where",
        action="append",
        metavar="CONDITION",
        help="Use only the rows that meet this condition, such as sex=F or 'age>=65'.",
    )
    parser.add_argument("--by", metavar="COLUMN", help="Also give the effect for each value of this column.")
    parser.add_argument(
        "--cluster",
        metavar="COLUMN",
        help="Allow for related errors among the rows that share a value of this column, such as a school's pupils.",
    )
    options.add_settings(parser, "Change a setting, such as level=0.9, or a parameter of the method, such as test=kci.")
    options.add_answer_format(parser)
    options.add_columns(parser, "the columns' types, and tiers for the method,")
    options.add_missing(parser)
    options.add_design(parser)
    options.add_file_format(parser)
    options.add_seed(parser)


@show_library_messages()
def _run(arguments: Namespace) -> int:
    from causal_tasks.effects.estimation import estimate_table_effect
    from causal_tasks.effects.settings import EffectSettings
    from causal_tasks.methods.registry import find_method
    from causal_tasks.parameters import validate
    from sweeps.cli.arguments.tables import read_table_argument
    from sweeps.cli.printing.answers import write_answer

    values = _collect_settings(arguments)
    effect_values = {key: values[key] for key in EffectSettings.model_fields if key in values}
    method_parameters = {key: value for key, value in values.items() if key not in effect_values}
    if arguments.method:
        # This imports a method of the user's own from the current folder, and refuses a wrong name early.
        find_method(arguments.method, str(Path.cwd()))
    settings = validate(EffectSettings, effect_values, "--set")
    table = read_table_argument(arguments, as_text=[settings.cluster] if settings.cluster else [])
    answer = estimate_table_effect(
        table,
        arguments.of,
        arguments.on,
        arguments.graph,
        arguments.method,
        arguments.prior or None,
        settings,
        method_parameters,
        arguments.seed,
    )
    write_answer(answer, arguments.format)
    return ExitStatus.OK


def _collect_settings(arguments: Namespace) -> dict[str, Any]:
    """Return the settings from their own flags and from `--set`, which takes precedence."""
    from sweeps.cli.arguments.assignments import parse_settings

    flag_values = {key: getattr(arguments, key) for key in _SETTINGS_WITH_FLAGS}
    settings = {key: value for key, value in flag_values.items() if value is not None}
    return settings | parse_settings(arguments.set)


COMMAND = Command(
    name="effect",
    summary="Estimate the causal effect of one column on another.",
    details="The estimate comes with a confidence interval. Give the causal graph with --graph, or have it discovered "
    "with --method.",
    examples=[
        "effect table.csv --of dose --on outcome --graph graph.csv",
        "effect table.csv --of dose --on outcome --method calibrated",
    ],
    add_arguments=_add_arguments,
    run=_run,
    resolves_catalogue_table=True,
)

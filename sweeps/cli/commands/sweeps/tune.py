"""The command `tune` searches for the best parameters of a spec's methods."""

from argparse import ArgumentParser, Namespace

from sweeps.cli.arguments import options
from sweeps.cli.command import Command


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_spec(parser)
    options.add_offline(parser)
    options.add_ray_address(parser)
    options.add_cpu_limit(parser)
    options.add_tracking(parser)
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from sweeps.cli.arguments.specs import load_spec_argument
    from sweeps.cli.tuning import tune_and_print
    from sweeps.execution.options import RunOptions

    run_options = RunOptions(address=arguments.address, cpus=arguments.cpus, offline=arguments.offline)
    return tune_and_print(load_spec_argument(arguments), run_options, arguments.workspace)


COMMAND = Command(
    name="tune",
    summary="Search for a method's best parameters with Optuna.",
    details="The spec's `tune` section says what to search. The command prints the best settings, and writes a spec "
    "that uses them. Run it again to resume a search that was stopped.",
    examples=["tune sweep.yaml"],
    add_arguments=_add_arguments,
    run=_run,
    resumes=True,
)

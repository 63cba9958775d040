"""The command `run` runs or resumes a sweep."""

from argparse import ArgumentParser, Namespace

from sweeps.cli.arguments import options
from sweeps.cli.command import Command
from sweeps.cli.printing.output import say


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_spec(parser)
    options.add_offline(parser)
    options.add_ray_address(parser)
    options.add_cpu_limit(parser)
    options.add_retry(parser)
    options.add_tracking(parser)
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from sweeps.cli.arguments.specs import load_spec_argument
    from sweeps.cli.running import run_and_print
    from sweeps.execution.options import RunOptions
    from sweeps.tasks.plan import make_plan

    run_options = RunOptions(
        address=arguments.address, cpus=arguments.cpus, retry_failed=arguments.retry_failed, offline=arguments.offline
    )
    spec = load_spec_argument(arguments)
    if spec.settings.tune is not None:
        say("This runs the methods as written. To search their parameters, use the command `tune`.")
    return run_and_print(make_plan(spec), run_options, arguments.workspace)


COMMAND = Command(
    name="run",
    summary="Run or resume a sweep, and print its scores.",
    details="Finished trials are kept in the workspace, so you can stop at any time and run the same command to "
    "resume. The exit status is 1 if some trials are not ok.",
    examples=["run demo", "run sweep.yaml --cpus 4"],
    add_arguments=_add_arguments,
    run=_run,
    resumes=True,
)

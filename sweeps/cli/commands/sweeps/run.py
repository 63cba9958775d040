"""The command `run` runs or resumes a sweep."""

from argparse import ArgumentParser, Namespace

from causal_tasks.errors import InputError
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
    parser.add_argument(
        "--shard",
        metavar="K/N",
        help="Run only the Kth of N disjoint shares of the trials, counting from 1. `merge` joins the shares.",
    )
    parser.add_argument(
        "--priors-only", action="store_true", help="Ask the LLMs for the spec's priors, and run no trial."
    )
    parser.add_argument(
        "--spread-priors",
        action="store_true",
        help="Share out the trials of LLM priors too, after --priors-only. Give it to every shard or to none.",
    )


def _run(arguments: Namespace) -> int:
    from sweeps.cli.arguments.specs import load_spec_argument
    from sweeps.cli.running import run_and_print
    from sweeps.cli.sharding import ask_for_priors_and_print, run_shard_and_print
    from sweeps.execution.options import RunOptions
    from sweeps.execution.shards.runner import check_can_shard
    from sweeps.execution.shards.shares import Shard
    from sweeps.tasks.plan import make_plan

    run_options = RunOptions(
        address=arguments.address, cpus=arguments.cpus, retry_failed=arguments.retry_failed, offline=arguments.offline
    )
    _check_shard_options(arguments)
    shard = None if arguments.shard is None else Shard.parse(arguments.shard, arguments.spread_priors)
    spec = load_spec_argument(arguments)
    if spec.settings.tune is not None:
        say("This runs the methods as written. To search their parameters, use the command `tune`.")
    if arguments.priors_only:
        return ask_for_priors_and_print(make_plan(spec), run_options, arguments.workspace)
    if shard:
        check_can_shard(spec)
        return run_shard_and_print(make_plan(spec), shard, run_options, arguments.workspace)
    return run_and_print(make_plan(spec), run_options, arguments.workspace)


def _check_shard_options(arguments: Namespace) -> None:
    if arguments.priors_only and arguments.shard is not None:
        raise InputError("--priors-only runs once, before the shards. Leave --shard out.")
    if arguments.spread_priors and arguments.shard is None:
        raise InputError("--spread-priors is for the shards of a sweep. Give --shard K/N too.")


COMMAND = Command(
    name="run",
    summary="Run or resume a sweep, and print its scores.",
    details="Finished trials are kept in the workspace, so you can stop at any time and run the same command to "
    "resume. The exit status is 1 if some trials are not ok.",
    examples=["run demo", "run sweep.yaml --cpus 4", "run sweep.yaml --shard 3/16"],
    add_arguments=_add_arguments,
    run=_run,
    resumes=True,
)

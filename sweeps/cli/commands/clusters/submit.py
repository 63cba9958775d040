"""The command `submit` sends a sweep or a search to a cluster."""

import os
from argparse import ArgumentParser, Namespace

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.commands.clusters import job_options
from sweeps.cli.printing.output import say


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_spec(parser)
    options.add_offline(parser)
    job_options.add_dashboard_address(parser)
    job_options.add_head_workspace(parser, default="the sweep's name")
    job_options.add_start_options(parser)
    options.add_tracking(parser)


def _run(arguments: Namespace) -> int:
    from sweeps.cli.arguments.specs import load_spec_argument
    from sweeps.cli.commands.clusters.sweep_jobs import make_jobs_client, start_sweep

    spec = load_spec_argument(arguments)
    client = make_jobs_client(arguments)
    if os.environ.get("MLFLOW_TRACKING_URI") and not arguments.mlflow:
        say("MLFLOW_TRACKING_URI is not sent. The job uses the head's, or the server that --mlflow names.")
    start_sweep(client, arguments, spec.settings.name, arguments.workspace or "", spec)
    return ExitStatus.OK


COMMAND = Command(
    name="submit",
    summary="Send a sweep to a Ray cluster, to run there as a job.",
    details="The command prints the job's id and returns at once. A spec with a `tune` section is tuned. Use `job` to "
    "follow the sweep and to fetch its results.",
    examples=["submit sweep.yaml --address http://HOST:8265"],
    add_arguments=_add_arguments,
    run=_run,
)

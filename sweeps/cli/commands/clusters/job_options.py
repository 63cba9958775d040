"""This module adds to a parser the options that `submit` and the `job` commands share."""

from argparse import ArgumentParser

from sweeps.cli.arguments import options


def add_dashboard_address(parser: ArgumentParser) -> None:
    """Add `--address`, for Ray's dashboard."""
    parser.add_argument(
        "--address",
        metavar="URL",
        help="Reach Ray's dashboard at this URL, such as http://HOST:8265. The default is $RAY_API_SERVER_ADDRESS.",
    )


def add_job(parser: ArgumentParser) -> None:
    """Add the arguments that identify a submitted sweep."""
    options.add_sweep_name(parser)
    add_dashboard_address(parser)


def add_head_workspace(parser: ArgumentParser, default: str = "the one that the sweep last used, or else NAME") -> None:
    """Add `--workspace`, for a folder on the cluster's head. The help describes its default as `default`."""
    parser.add_argument(
        "--workspace",
        metavar="DIR",
        help="Use this workspace on the cluster's head. A relative path starts from the head's $CAUSAL_SWEEPS_JOBS, or "
        f"else from ~/causal-sweeps-jobs. The default is {default}.",
    )


def add_start_options(parser: ArgumentParser) -> None:
    """Add the options of the commands that start a sweep."""
    options.add_cpu_limit(parser)
    parser.add_argument(
        "--mlflow", metavar="URL", help="Track the sweep on the MLflow server that the head reaches at this URL."
    )
    options.add_retry(parser)

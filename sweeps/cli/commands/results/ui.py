"""The command `ui` serves MLflow's web interface for a workspace."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from causal_tasks.errors import InputError
from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write_table

if TYPE_CHECKING:
    from dashboards.mlflow.store import Tracking

# MLflow makes this experiment by itself, and no sweep uses it.
_DEFAULT_EXPERIMENT_ID = "0"


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="Listen on this address. The default is 127.0.0.1, which only this machine can reach.",
    )
    parser.add_argument(
        "--allowed-host",
        action="append",
        default=[],
        metavar="NAME",
        help="Let browsers reach the server by this host name, as well as by this machine's own.",
    )
    parser.add_argument(
        "--port", type=int, help="Listen on this port. The default is 5000, or a free port if that one is taken."
    )
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from dashboards.addresses import remove_credentials
    from dashboards.mlflow.server import choose_port, list_host_names, serve
    from dashboards.mlflow.store import Tracking
    from sweeps.storage.workspace import Workspace

    tracking = Tracking.from_folder(Workspace.from_folder(arguments.workspace).folder)
    if tracking.is_server:
        say(f"MLFLOW_TRACKING_URI names a server, which has its own UI: {remove_credentials(tracking.uri)}")
        return ExitStatus.OK
    if tracking.named_uri is None:
        _prepare_workspace_store(tracking)
    host_names = list_host_names(arguments.host, arguments.allowed_host)
    port = choose_port(arguments.host, arguments.port)
    say("Starting MLflow, which takes about ten seconds.")
    serve(tracking, arguments.host, port, host_names, partial(_announce, tracking, arguments.host, port, host_names))
    return ExitStatus.OK


def _prepare_workspace_store(tracking: "Tracking") -> None:
    """Refuse a missing or damaged store, and repair the paths of its artifacts if the workspace has moved."""
    if not tracking.database.exists():
        raise InputError(f"The workspace {tracking.folder} has no MLflow runs. Run a sweep, or name its --workspace.")
    if damage := tracking.describe_damage():
        raise InputError(damage)
    tracking.relocate_artifacts()


def _announce(tracking: "Tracking", host: str, port: int, host_names: Sequence[str]) -> None:
    """Print the address of each experiment's page, once the server is ready."""
    from dashboards.mlflow.store import RANKING_VIEW

    has_port = ":" in host_names[0]
    url = f"http://{host_names[0]}" if has_port else f"http://{host_names[0]}:{port}"
    pages = _list_pages(tracking, url)
    write_table(["experiment", "page"], pages or [("all", url)])
    if any(name.endswith("/summary") and not page.endswith(RANKING_VIEW) for name, page in pages):
        say("Some summaries have no ranking and description yet. `causal-sweeps sync` adds them.")
    if host not in ("127.0.0.1", "localhost"):
        names = ", ".join(host_names)
        say(f"The server asks for no password, and answers to {names}. Add other names with --allowed-host.")
    say("Press Ctrl-C to stop.")


def _list_pages(tracking: "Tracking", url: str) -> list[tuple[str, str]]:
    """Return each experiment's name and page. The newest sweep comes first, and a sweep's summary leads its pages."""
    from dashboards.mlflow.store import RANKING_VIEW, format_runs_url

    ids = {name: number for name, number in tracking.read_experiment_ids().items() if number != _DEFAULT_EXPERIMENT_ID}
    if not ids:
        return []
    newest_id_by_sweep: dict[str, int] = {}
    for name, experiment_id in ids.items():
        sweep = name.partition("/")[0]
        newest_id_by_sweep[sweep] = max(int(experiment_id), newest_id_by_sweep.get(sweep, 0))

    def get_position(name: str) -> tuple[int, bool, str]:
        return -newest_id_by_sweep[name.partition("/")[0]], not name.endswith("/summary"), name

    ranked_ids = tracking.find_ranked_experiments()
    pages = []
    for name in sorted(ids, key=get_position):
        query = {"viewStateShareKey": RANKING_VIEW} if ids[name] in ranked_ids else {}
        pages.append((name, format_runs_url(url, ids[name], **query)))
    return pages


COMMAND = Command(
    name="ui",
    summary="Browse a workspace's runs in MLflow.",
    details="The command starts MLflow's web interface, prints the address of each experiment, and serves it until you "
    "press Ctrl-C.",
    examples=["ui"],
    add_arguments=_add_arguments,
    run=_run,
)

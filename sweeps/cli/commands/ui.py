"""`ui`."""

from argparse import Namespace

from causal_tasks.errors import InputError
from dashboards.addresses import remove_credentials
from dashboards.mlflow.server import choose_port, list_host_names, serve
from dashboards.mlflow.store import RANKING_VIEW, Tracking, format_runs_url
from sweeps.cli.printing.output import say, write_table
from sweeps.storage.workspace import Workspace


def ui(arguments: Namespace) -> int:
    tracking = Tracking.from_folder(Workspace.at(arguments.workspace).folder)
    if tracking.is_server:
        say(f"MLFLOW_TRACKING_URI names a server, which has its own UI: {remove_credentials(tracking.uri)}")
        return 0
    if tracking.named_uri is None:
        if not tracking.database.exists():
            raise InputError(
                f"The workspace {tracking.folder} has no MLflow runs. Run a sweep, or name its --workspace."
            )
        if damage := tracking.describe_damage():
            raise InputError(damage)
        tracking.relocate_artifacts()
    names, port = list_host_names(arguments.host, arguments.allowed_host), choose_port(arguments.host, arguments.port)
    url = f"http://{names[0]}" + ("" if ":" in names[0] else f":{port}")

    def announce() -> None:
        write_table(["experiment", "page"], (pages := _pages(tracking, url)) or [("all", url)])
        if any(name.endswith("/summary") and not page.endswith(RANKING_VIEW) for name, page in pages):
            say("Some summaries have no ranking and description yet. `causal-sweeps sync` adds them.")
        if arguments.host not in ("127.0.0.1", "localhost"):
            say(f"It asks for no password, and answers to {', '.join(names)}. Add other names with --allowed-host.")
        say("Press Ctrl-C to stop.")

    say("Starting MLflow, which takes about ten seconds.")
    serve(tracking, arguments.host, port, names, announce)
    return 0


def _pages(tracking: Tracking, url: str) -> list[tuple[str, str]]:
    """The newest sweep's first, and of each sweep its summary."""
    ids = {name: number for name, number in tracking.read_experiment_ids().items() if number != "0"}
    newest = {name.partition("/")[0]: int(ids[name]) for name in sorted(ids, key=lambda name: int(ids[name]))}
    names = sorted(ids, key=lambda name: (-newest[name.partition("/")[0]], not name.endswith("/summary"), name))
    views = tracking.find_ranked_experiments() if ids else set()
    return [
        (name, format_runs_url(url, ids[name], **({"viewStateShareKey": RANKING_VIEW} if ids[name] in views else {})))
        for name in names
    ]

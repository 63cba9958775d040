"""`ui`."""

from argparse import Namespace

from causal_tasks.errors import InputError
from dashboards.server import choose_port, host_names, serve
from dashboards.tracking import Tracking, runs_page, without_credentials
from sweeps.cli.output import say, write_table
from sweeps.storage.workspace import Workspace


def ui(arguments: Namespace) -> int:
    tracking = Tracking.of(Workspace.at(arguments.workspace).folder)
    if tracking.is_server:
        say(f"MLFLOW_TRACKING_URI names a server, which has its own UI: {without_credentials(tracking.uri)}")
        return 0
    if tracking.named_uri is None:
        if not tracking.database.exists():
            raise InputError(
                f"The workspace {tracking.folder} has no MLflow runs. Run a sweep, or name its --workspace."
            )
        tracking.follow_move()
    names, port = host_names(arguments.host, arguments.allowed_host), choose_port(arguments.host, arguments.port)
    url = f"http://{names[0]}" + ("" if ":" in names[0] else f":{port}")

    def announce() -> None:
        pages = [(name, runs_page(url, number)) for name, number in tracking.experiment_ids().items() if number != "0"]
        write_table(["experiment", "page"], pages or [("all", url)])
        if arguments.host not in ("127.0.0.1", "localhost"):
            say(f"It asks for no password, and answers to {', '.join(names)}. Add other names with --allowed-host.")
        say("Press Ctrl-C to stop.")

    say("Starting MLflow, which takes about ten seconds.")
    serve(tracking, arguments.host, port, names, announce)
    return 0

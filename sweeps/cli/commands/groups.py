"""This module lists every command under its heading, in the order in which `--help` shows them."""

from collections.abc import Mapping, Sequence

from sweeps.cli.command import Command, ParentCommand
from sweeps.cli.commands.clusters import job, submit
from sweeps.cli.commands.dscms import counterfactual, fit
from sweeps.cli.commands.files import consensus, convert, fetch, schema, score, simulate
from sweeps.cli.commands.files import list as list_command
from sweeps.cli.commands.llms import audit, cache, prompts
from sweeps.cli.commands.results import compare, leaderboard, report, rerun, results, show, sync, table, ui
from sweeps.cli.commands.sweeps import init, plan, run, status, tune
from sweeps.cli.commands.tables import check, discover, effect
from sweeps.cli.commands.workspaces import export, forget, merge, verify

COMMAND_GROUPS: Mapping[str, Sequence[Command | ParentCommand]] = {
    "Your own table": [discover.COMMAND, check.COMMAND, effect.COMMAND],
    "Sweeps (many methods, data sets and seeds, described in a YAML spec)": [
        init.COMMAND,
        plan.COMMAND,
        run.COMMAND,
        tune.COMMAND,
        status.COMMAND,
    ],
    "Results": [
        report.COMMAND,
        table.COMMAND,
        results.COMMAND,
        compare.COMMAND,
        leaderboard.COMMAND,
        ui.COMMAND,
        sync.COMMAND,
        show.COMMAND,
        rerun.COMMAND,
    ],
    "Joining, removing and sharing results": [merge.COMMAND, forget.COMMAND, export.COMMAND, verify.COMMAND],
    "Clusters": [submit.COMMAND, job.COMMAND],
    "LLMs": [audit.COMMAND, prompts.COMMAND, cache.COMMAND],
    "Deep structural causal models (SCMs)": [fit.COMMAND, counterfactual.COMMAND],
    "Files": [
        list_command.COMMAND,
        fetch.COMMAND,
        simulate.COMMAND,
        score.COMMAND,
        convert.COMMAND,
        consensus.COMMAND,
        schema.COMMAND,
    ],
}

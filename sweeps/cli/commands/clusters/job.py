"""The command `job` leads to the commands that manage submitted sweeps."""

from sweeps.cli.command import ParentCommand
from sweeps.cli.commands.clusters import job_fetch, job_follow, job_list, job_resume, job_stop

COMMAND = ParentCommand(
    name="job",
    summary="List, follow, stop, resume or fetch submitted sweeps.",
    details="These commands work from any machine that reaches the cluster's dashboard.",
    examples=["job follow demo", "job fetch demo"],
    subcommands=[job_list.COMMAND, job_follow.COMMAND, job_stop.COMMAND, job_resume.COMMAND, job_fetch.COMMAND],
)

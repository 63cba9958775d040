"""The command `cache` leads to the commands that move LLM replies between workspaces."""

from sweeps.cli.command import ParentCommand
from sweeps.cli.commands.llms import cache_export, cache_import

COMMAND = ParentCommand(
    name="cache",
    summary="Export or import cached LLM replies.",
    details="With your replies, others can repeat a sweep with `run --offline`, and need not call the LLM.",
    examples=["cache export replies.jsonl --sweep NAME", "cache import replies.jsonl"],
    subcommands=[cache_export.COMMAND, cache_import.COMMAND],
)

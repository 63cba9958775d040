"""The command `prompts` prints the default prompt templates."""

from argparse import ArgumentParser, Namespace

from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import write


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "strategy",
        nargs="?",
        choices=["bfs", "pairwise", "triplet", "probabilities", "cma"],
        help="Print only the templates that this strategy or method uses. By default, all are printed.",
    )


def _run(arguments: Namespace) -> int:
    from causal_tasks.llm.prompts.templates import (
        AGENT_PROMPTS,
        AGENT_QUESTION_PROMPTS,
        DEFAULT_TEMPLATES,
        STRATEGY_PROMPTS,
        format_default_templates,
    )

    agent_prompts = (*AGENT_PROMPTS, *AGENT_QUESTION_PROMPTS, *STRATEGY_PROMPTS["probabilities"])
    prompts_by_strategy = {**STRATEGY_PROMPTS, "cma": agent_prompts}
    write(format_default_templates(prompts_by_strategy.get(arguments.strategy, DEFAULT_TEMPLATES)))
    return ExitStatus.OK


COMMAND = Command(
    name="prompts",
    summary="Print the default prompts, as templates that you can edit.",
    details="To use your edited file, name it as `prompt` in a spec, or pass --ask prompt=FILE to `discover`.",
    examples=["prompts pairwise > prompts.yaml"],
    add_arguments=_add_arguments,
    run=_run,
)

"""The help lists every command once, in whole sentences that fit a terminal, with examples that parse."""

import pkgutil
import re
import shlex
from importlib import import_module

import pytest

from sweeps.cli import commands
from sweeps.cli.command import ParentCommand
from sweeps.cli.commands.groups import COMMAND_GROUPS
from sweeps.cli.parser import build_parser


def list_commands():
    """Return every command and subcommand, with the words that call it."""
    listed = []
    for group in COMMAND_GROUPS.values():
        for command in group:
            listed.append(([command.name], command))
            if isinstance(command, ParentCommand):
                listed += [([command.name, subcommand.name], subcommand) for subcommand in command.subcommands]
    return listed


each_command = pytest.mark.parametrize(
    ("words", "command"), [pytest.param(words, command, id=" ".join(words)) for words, command in list_commands()]
)


@pytest.fixture(autouse=True)
def _narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def test_each_command_has_a_file_of_its_name_and_is_in_exactly_one_group():
    declared = []
    for found in pkgutil.walk_packages(commands.__path__, f"{commands.__name__}."):
        module = import_module(found.name)
        if hasattr(module, "COMMAND"):
            declared.append((found.name.rpartition(".")[2], id(module.COMMAND)))
    listed = [("_".join(words), id(command)) for words, command in list_commands()]
    assert sorted(listed) == sorted(declared)
    assert len(dict(listed)) == len(listed)


def test_the_help_lists_each_command_under_its_heading_and_starts_with_discover(cli):
    status, text, _ = cli("--help")
    assert status == 0
    sections = {section.partition(":\n")[0]: section for section in text.split("\n\n")}
    for heading, group in COMMAND_GROUPS.items():
        assert re.findall(r"(?m)^  (\w+)", sections[heading]) == [command.name for command in group]
    assert re.findall(r"(?m)^  (\w+)", text)[:3] == ["discover", "check", "effect"]
    assert max(map(len, text.splitlines())) <= 80


@each_command
def test_a_commands_help_fits_the_terminal_and_explains_every_argument(words, command, cli):
    status, text, _ = cli(*words, "--help")
    assert status == 0
    assert text.startswith(f"usage: causal-sweeps {' '.join(words)} ")
    assert max(map(len, text.splitlines())) <= 80
    sentences = [command.summary, command.details]
    for section in re.findall(r"(?ms)^(?:positional arguments|options):\n(.*?)(?:\n\n|\Z)", text):
        for entry in re.split(r"\n  (?=\S)", section.strip()):
            _, explanation = re.split(r"\s{2,}", entry, maxsplit=1)
            sentences.append(explanation)
    assert all(sentence[0].isupper() and sentence.endswith(".") for sentence in sentences)


@each_command
def test_a_commands_examples_call_it_with_options_that_exist(words, command):
    handlers = command.subcommands if isinstance(command, ParentCommand) else [command]
    for example in command.examples:
        assert build_parser().parse_args(shlex.split(example.partition(" > ")[0])).handler in handlers

"""This module turns the arguments of `discover` into a method's inputs, and asks an LLM for a prior if need be."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.images import with_images
from causal_tasks.data.loading.user_table import UserTable
from causal_tasks.discovery.expert_settings import LLM_EXPERT, AskSettings
from causal_tasks.discovery.llm_options import LlmOptions
from causal_tasks.discovery.method import Method
from causal_tasks.errors import InputError
from causal_tasks.io.text import check_writable
from causal_tasks.llm.prompts.templates import read_templates
from causal_tasks.llm.prompts.topic import Topic, build_topic
from causal_tasks.llm.settings import Llm
from causal_tasks.methods.default_method import choose_method
from causal_tasks.methods.discover import prepare_chosen_run
from causal_tasks.methods.registry import find_method
from causal_tasks.parameters import validate
from causal_tasks.priors.combination import TIERS_LABEL, build_tier_prior, combine_priors
from causal_tasks.priors.conversion import resolve_prior_sources
from causal_tasks.priors.elicitation.local import elicit_locally
from causal_tasks.priors.elicitation.strategy import Strategy
from causal_tasks.priors.prior import Prior
from sweeps.cli.arguments.assignments import parse_image_paths, parse_settings
from sweeps.cli.arguments.tables import read_table_argument
from sweeps.cli.commands.tables.discover_notes import report_llm_replies
from sweeps.spec.llms import read_llm_arguments, validate_llm


@dataclass(frozen=True)
class DiscoveryInputs:
    """`DiscoveryInputs` hold all that a method is run on.

    Attributes:
        table: The table as it was read, with its options.
        dataset: The table's variables.
        method_name: The method that the user named, or the default for these data.
        parameters: The method's parameters.
        priors: The priors, by the names that messages call them.
        tiers: The constraints that the tiers imply, if there are tiers.
    """

    table: UserTable
    dataset: Dataset
    method_name: str
    parameters: dict[str, Any]
    priors: dict[str, Prior]
    tiers: Prior | None


def prepare_inputs(arguments: Namespace) -> DiscoveryInputs:
    """Read the table and the priors, choose the method, and apply `--llm` and `--ask`."""
    if arguments.method:
        # A wrong name is refused before the table is read.
        find_method(arguments.method, str(Path.cwd()))
    parameters = parse_settings(arguments.set)
    table, dataset = _load_table(arguments)
    priors = resolve_prior_sources(arguments.prior or None, dataset.variables, table.left_out)
    tiers = build_tier_prior(table.variables.tiers, dataset.variables, table.left_out)
    has_beliefs = bool(arguments.llm) or any(not prior.is_only_constraints for prior in priors.values())
    method_name = arguments.method or choose_method(dataset, parameters, has_beliefs)
    method = find_method(method_name, str(Path.cwd()))
    if arguments.out:
        check_writable(arguments.out / "edges.csv", inputs=[arguments.table, *arguments.prior])
    inputs = DiscoveryInputs(table, dataset, method_name, parameters, priors, tiers)
    _apply_llm_options(arguments, inputs, method)
    return inputs


def _load_table(arguments: Namespace) -> tuple[UserTable, Dataset]:
    image_paths = parse_image_paths(arguments.images)
    table = read_table_argument(arguments, as_text=image_paths)
    try:
        return replace(table, frame=with_images(table.frame, image_paths)).load_variables()
    except InputError as error:
        raise InputError(f"{arguments.table}: {error}") from None


def _apply_llm_options(arguments: Namespace, inputs: DiscoveryInputs, method: Method) -> None:
    """Add to the parameters and the priors in `inputs` what `--llm` and `--ask` call for.

    An LLM may give a prior before the method runs, or the method may call it while it runs, or both. A method may also
    put its questions to another expert, such as the user.
    """
    parameters = inputs.parameters
    ask_settings = parse_settings(arguments.ask, "--ask")
    if method.takes_expert:
        _move_expert_settings(ask_settings, parameters, arguments.llm)
    asks_expert = method.takes_expert and isinstance(parameters.get("ask"), Mapping)
    method_calls_llm = method.waits or (asks_expert and parameters["ask"].get("expert") == LLM_EXPERT)
    if not (arguments.llm or ask_settings or asks_expert):
        return
    is_series = inputs.dataset.design.steps is not None
    topic = build_topic(
        inputs.dataset.variables, inputs.table.variables, excluded=inputs.table.left_out, is_series=is_series
    )
    if method_calls_llm and list(ask_settings) == ["prompt"]:
        # With no other setting for a prior, the templates are meant for the method's own calls.
        parameters["prompt"] = ask_settings.pop("prompt")
    if ask_settings or (arguments.llm and not method_calls_llm):
        known_prior = combine_priors({**inputs.priors, TIERS_LABEL: inputs.tiers})
        _check_method_can_run(inputs, known_prior)
        if "prompt" in parameters and not method_calls_llm:
            ask_settings["prompt"] = parameters.pop("prompt")
        inputs.priors["the LLM"] = _elicit_prior(arguments, ask_settings, topic, known_prior)
    if method_calls_llm or asks_expert:
        parameters.update(
            domain=topic.domain, descriptions=topic.variables, workspace=arguments.workspace, offline=arguments.offline
        )
    if method_calls_llm:
        parameters["llm"] = _load_single_llm(arguments)


def _move_expert_settings(ask_settings: dict[str, Any], parameters: dict[str, Any], llms: Sequence[str]) -> None:
    """Move the settings that concern the method's expert from `ask_settings` to its parameter `ask`."""
    expert_settings = {key: ask_settings.pop(key) for key in AskSettings.model_fields if key in ask_settings}
    if expert_settings:
        parameters["ask"] = expert_settings
    if llms and isinstance(parameters.get("ask"), Mapping):
        # The LLM is the default expert, and the user may also name it as `--llm` does.
        expert = parameters["ask"].setdefault("expert", LLM_EXPERT)
        if str(expert) in llms:
            parameters["ask"]["expert"] = LLM_EXPERT


def _check_method_can_run(inputs: DiscoveryInputs, known_prior: Prior | None) -> None:
    """Refuse parameters or data that the method cannot take, before any LLM call is paid for."""
    parameters = {key: value for key, value in inputs.parameters.items() if key not in LlmOptions.model_fields}
    prepare_chosen_run(inputs.dataset, inputs.method_name, known_prior, parameters, expects_beliefs=True)


def _load_single_llm(arguments: Namespace) -> Llm:
    llms = read_llm_arguments(arguments.llm)
    if len(llms) != 1:
        raise InputError("To ask an LLM, give exactly one LLM with --llm.")
    return validate_llm(*llms.popitem())


def _elicit_prior(
    arguments: Namespace, ask_settings: Mapping[str, Any], topic: Topic, known_prior: Prior | None
) -> Prior:
    llm = _load_single_llm(arguments)
    strategy_settings = {key: value for key, value in ask_settings.items() if key not in ("prompt", "swap_names")}
    swaps_names = ask_settings.get("swap_names", False)
    if not isinstance(swaps_names, bool):
        raise InputError(f"--ask swap_names takes true or false, got {swaps_names!r}.")
    strategy = validate(Strategy, strategy_settings, "--ask")
    templates = read_templates(ask_settings.get("prompt"), strategy.prompts)
    topic = topic.select_templates(templates, strategy.prompts)
    elicited = elicit_locally(
        llm,
        topic,
        strategy,
        arguments.workspace,
        arguments.offline,
        known=known_prior,
        swap_seed=arguments.seed if swaps_names else None,
    )
    report_llm_replies("The control with swapped names" if swaps_names else "The prior", llm.model, elicited.metrics)
    return elicited.prior

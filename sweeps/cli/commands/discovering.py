"""`discover`: one table, one graph, and no Ray."""

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.images import with_images
from causal_tasks.data.loading.user_table import UserTable
from causal_tasks.discovery.expert_settings import LLM, Ask
from causal_tasks.discovery.llm_options import Consulting
from causal_tasks.discovery.results.result import Result
from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.files import format_graph_file
from causal_tasks.graphs.formats.spreadsheet import EVIDENCE_FILE, format_edge_list_csv, format_evidence_csv
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, UNDIRECTED
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.graphs.verdicts import CONTRADICTED, find_verdict, summarise_verdicts
from causal_tasks.io.text import check_writable, write_bytes
from causal_tasks.llm.prompts.templates import read_templates
from causal_tasks.llm.prompts.topic import Topic, build_topic
from causal_tasks.llm.settings import Llm
from causal_tasks.methods.default_method import choose_method
from causal_tasks.methods.discover import discover_in, prepare_chosen_run
from causal_tasks.methods.registry import find_method
from causal_tasks.parameters import validate
from causal_tasks.priors.background import find_caused_background
from causal_tasks.priors.combination import TIERS_LABEL, build_tier_prior, combine_priors
from causal_tasks.priors.conversion import resolve_prior_sources
from causal_tasks.priors.elicitation.local import elicit_locally
from causal_tasks.priors.elicitation.strategy import Strategy
from causal_tasks.priors.prior import Prior
from dashboards.mlflow.transcripts import format_transcript
from sweeps.cli.options import advising_options, with_options
from sweeps.cli.printing.llm_tables import unusable_warning
from sweeps.cli.printing.output import say, write
from sweeps.cli.settings import image_paths, settings_of
from sweeps.cli.table_arguments import offer_tiers, read_given_table
from sweeps.execution.llm_usage import format_dollars
from sweeps.spec.llms import checked_llm, llms_from_arguments

_DISAGREEMENTS_SHOWN = 40
_CONFOUNDERS_SHOWN = 10
_EXPERIMENTS_SHOWN = 3


@advising_options()
def discover(arguments: Namespace) -> int:
    if arguments.method:
        find_method(arguments.method, str(Path.cwd()))
    parameters = settings_of(arguments.set)
    table, dataset = _load_table(arguments)
    options = table.options
    variables = table.variables
    left_out = table.left_out
    is_series = dataset.design.steps is not None
    sources = resolve_prior_sources(arguments.prior or None, dataset.variables, left_out)
    tiers = build_tier_prior(variables.tiers, dataset.variables, left_out)
    has_beliefs = bool(arguments.llm) or any(not source.is_only_constraints for source in sources.values())
    chosen = arguments.method or choose_method(dataset, parameters, has_beliefs)
    method = find_method(chosen, str(Path.cwd()))
    if arguments.out:
        check_writable(arguments.out / "edges.csv", inputs=[arguments.table, *arguments.prior])
    asking = settings_of(arguments.ask, "--ask")
    if method.takes_expert and not asking.keys().isdisjoint(Ask.model_fields):
        parameters["ask"] = {key: asking.pop(key) for key in Ask.model_fields if key in asking}
    is_active = method.takes_expert and isinstance(parameters.get("ask"), Mapping)
    if is_active and arguments.llm and str(parameters["ask"].setdefault("expert", LLM)) in arguments.llm:
        parameters["ask"]["expert"] = LLM
    consults = method.waits or (is_active and parameters["ask"].get("expert") == LLM)
    if arguments.llm or asking or is_active:
        topic = build_topic(dataset.variables, variables, None, left_out, is_series)
        if consults and list(asking) == ["prompt"]:
            parameters["prompt"] = asking.pop("prompt")
        if asking or (arguments.llm and not consults):
            known, own = combine_priors({**sources, TIERS_LABEL: tiers}), parameters.keys() - Consulting.model_fields
            # Before anything is paid for.
            prepare_chosen_run(dataset, chosen, known, {key: parameters[key] for key in own}, expects_beliefs=True)
            asking |= {"prompt": parameters.pop("prompt")} if "prompt" in parameters and not consults else {}
            sources["the LLM"] = _asked_prior(arguments, asking, topic, known)
        if consults or is_active:
            parameters |= {"domain": topic.domain, "descriptions": topic.variables}
            parameters |= {"workspace": arguments.workspace, "offline": arguments.offline}
            parameters |= {"llm": _one_llm(arguments)} if consults else {}
    if options.missing == "drop":
        say(f"Using the {dataset.rows} complete rows.")
    result = discover_in(dataset, chosen, sources, arguments.seed, parameters, tiers, arguments.cpus)
    edges = format_edge_list_csv(result.graph, result.probabilities, result.lags, result.evidence)
    write(edges if arguments.format == "csv" else format_graph_file(ReferenceGraph(result.graph), arguments.format))
    for note in result.notes:
        say(with_options(note))
    _suggest_tiers(result)
    _tell_of_prior(result)
    _tell_of_evidence(result)
    _tell_of_agent(result)
    if arguments.suggest or options.intervened:
        _tell_of_experiments(result, dataset)
    if approximate := result.metrics.get("approximate_tests"):
        say(f"warning: {approximate} kernel tests were approximated to fit in memory. Use fewer rows, or max_depth.")
    if arguments.out:
        texts = {
            "edges.csv": edges,
            "graph.svg": result._repr_svg_(),
            "transcript.txt": format_transcript(result.transcript),
        }
        if result.evidence:
            texts[EVIDENCE_FILE] = format_evidence_csv(result.graph, result.evidence)
        files = {name: text.encode(errors="replace") for name, text in texts.items() if text}
        for name, content in {**files, **result.files}.items():
            write_bytes(arguments.out / name, content)
    return 0


def _load_table(arguments: Namespace) -> tuple[UserTable, Dataset]:
    images = image_paths(arguments.images)
    table = read_given_table(arguments, images)
    try:
        return replace(table, frame=with_images(table.frame, images)).load_variables()
    except InputError as error:
        raise InputError(f"{arguments.table}: {error}") from None


def _suggest_tiers(result: Result) -> None:
    if caused := find_caused_background(result.graph):
        say(f"The graph allows causes of {quote_names(caused)}. {offer_tiers(result.graph.nodes)}")


def _tell_of_prior(result: Result) -> None:
    if (precision := result.metrics.get("estimated_prior_precision")) is not None:
        say(f"About {precision:.0%} of the prior's edges are likely right, by its own word where the data are silent.")
    undirected = {edge[:2] for edge in result.graph.edges if edge.mark == UNDIRECTED}
    for cause, effect, verdict, prior, chance in result.disagreements[:_DISAGREEMENTS_SHOWN]:
        said = result.evidence.get((cause, effect))
        evidence = f"; evidence: {said}" if said else ""
        mark = UNDIRECTED if (cause, effect) in undirected else DIRECTED
        say(f"  {verdict}: {cause!r} {mark} {effect!r} (prior {prior:.2f}, now {chance:.2f}{evidence})")
    if (more := len(result.disagreements) - _DISAGREEMENTS_SHOWN) > 0:
        say(f"  and {more} more; `causal_tasks.discover(...).disagreements` has them all")


def _tell_of_evidence(result: Result) -> None:
    if summary := summarise_verdicts(result.graph.edges, result.evidence):
        say(summary)
    contradicted = [edge for edge in result.graph.edges if find_verdict(edge, result.evidence) == CONTRADICTED]
    if contradicted:
        drawn = quote_names(f"{a} {mark} {b}" for a, b, mark in contradicted)
        say(f"In the graph, although the data contradict them: {drawn}.")


def _tell_of_agent(result: Result) -> None:
    if "questions" in (metrics := result.metrics):
        say(f"Questions asked: {metrics['questions']:,}. Unanswered: {metrics.get('unanswered_questions', 0):,}.")
    if "best_iteration" in metrics:
        say(f"This is iteration {metrics['best_iteration']} of the {metrics['iterations']} that ran, counted from 0.")
    for a, b in result.bidirectional:
        say(f"  perhaps both ways: {a!r} and {b!r}")
    chains = {edge[:2] for edge in result.graph.edges if edge.mark == BIDIRECTED}
    for a, b, confounder in sorted(result.confounders, key=lambda each: each[:2] not in chains)[:_CONFOUNDERS_SHOWN]:
        how = "modelled as confounded" if (a, b) in chains else "perhaps confounded"
        say(f"  {how}: {a!r} and {b!r}, by {confounder!r}")
    if (more := len(result.confounders) - _CONFOUNDERS_SHOWN) > 0:
        say(f"  and {more} more; --out writes them all, with their tests")
    if "llm_calls" in metrics:
        _tell_of_replies("It", "the LLM", metrics)


def _tell_of_experiments(result: Result, dataset: Dataset) -> None:
    """Variables that were never set come first."""
    untried = [
        name for at, name in enumerate(dataset.names) if dataset.design.find_usable_rows(dataset.rows, (), [at]).all()
    ]
    best = (result.next_experiments(untried) or result.next_experiments())[:_EXPERIMENTS_SHOWN]
    ranked = ", ".join(f"{name!r} ({edges:.1f})" for name, edges in best)
    say(
        f"Set next, by the uncertain edges that it should settle: {ranked}."
        if best
        else "No experiment would settle an uncertain edge."
    )


def _one_llm(arguments: Namespace) -> Llm:
    if len(llms := llms_from_arguments(arguments.llm)) != 1:
        raise InputError("To ask an LLM, give exactly one LLM with --llm.")
    return checked_llm(*llms.popitem())


def _asked_prior(arguments: Namespace, asking: Mapping[str, Any], topic: Topic, known: Prior | None) -> Prior:
    llm, strategy = _one_llm(arguments), validate(Strategy, {k: v for k, v in asking.items() if k != "prompt"}, "--ask")
    topic = topic.select_templates(read_templates(asking.get("prompt"), strategy.prompts), strategy.prompts)
    asked = elicit_locally(llm, topic, strategy, arguments.workspace, arguments.offline, known=known)
    _tell_of_replies("The prior", llm.model, asked.metrics)
    return asked.prior


def _tell_of_replies(subject: str, model: str, metrics: Mapping[str, Any]) -> None:
    calls, cached, usd = (metrics.get(name) for name in ("llm_calls", "llm_cache_hits", "llm_usd"))
    say(
        f"{subject} rests on {calls} replies, {cached} of them cached{f', worth {format_dollars(usd)}' if usd else ''}."
    )
    if warning := unusable_warning(model, [metrics]):
        say(warning)

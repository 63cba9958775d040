"""`discover`: one table, one graph, and no Ray."""

from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.tables import TableOptions, read_table
from causal_tasks.data.variables import Variables, read_variables
from causal_tasks.discovery.method import Result
from causal_tasks.discovery.registry import find_method
from causal_tasks.discovery.run import checked_settings, discover_in
from causal_tasks.errors import InputError
from causal_tasks.files.text import check_writable, write_bytes
from causal_tasks.graphs.files import graph_text
from causal_tasks.graphs.formats.spreadsheet import edge_list_csv
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.llm.settings import Llm
from causal_tasks.llm.topic import Topic, topic_of
from causal_tasks.parameters import validate
from causal_tasks.priors.combination import TIERS, combined, prior_of_tiers
from causal_tasks.priors.elicitation import Strategy, elicit_here
from causal_tasks.priors.given import sources_over
from causal_tasks.priors.prior import Prior
from dashboards.transcript_text import transcript_text
from sweeps.cli.llm_tables import unusable_warning
from sweeps.cli.options import advising_options, with_options
from sweeps.cli.output import say, write
from sweeps.cli.settings import image_paths, settings_of
from sweeps.execution.llm_usage import dollars
from sweeps.spec.llms import checked_llm, llms_from_arguments

_DISAGREEMENTS_SHOWN = 40
_CONFOUNDERS_SHOWN = 10
_EXPERIMENTS_SHOWN = 3


@advising_options()
def discover(arguments: Namespace) -> int:
    method, parameters = find_method(arguments.method, str(Path.cwd())), settings_of(arguments.set)
    options = TableOptions(**{name: getattr(arguments, name) for name in TableOptions.model_fields})
    variables = read_variables(arguments.variables) if arguments.variables else Variables()
    dataset = read_table(arguments.table, options, variables.types, image_paths(arguments.images))
    left_out, is_series = options.not_variables(), dataset.design.steps is not None
    sources = sources_over(arguments.prior or None, dataset.variables, left_out)
    tiers = prior_of_tiers(variables.tiers, dataset.variables, left_out)
    if arguments.out:
        check_writable(arguments.out / "edges.csv", inputs=[arguments.table, *arguments.prior])
    if arguments.llm or arguments.ask:
        llm, topic = _one_llm(arguments), topic_of(dataset.variables, variables, None, left_out, is_series)
        if arguments.ask or not method.waits:
            known = combined({**sources, TIERS: tiers})
            # Before anything is paid for.
            checked_settings(dataset, arguments.method, known, parameters, will_ask=True)
            sources["the LLM"] = _asked_prior(arguments, llm, topic, known)
        if method.waits:
            parameters |= {"llm": llm, "domain": topic.domain, "descriptions": topic.variables}
            parameters |= {"workspace": arguments.workspace, "offline": arguments.offline}
    if options.missing == "drop":
        say(f"Using the {dataset.rows} complete rows.")
    result = discover_in(dataset, arguments.method, sources, arguments.seed, parameters, tiers)
    edges = edge_list_csv(result.graph, result.probabilities, result.lags)
    write(edges if arguments.format == "csv" else graph_text(ReferenceGraph(result.graph), arguments.format))
    for note in result.notes:
        say(with_options(note))
    _tell_of_prior(result)
    _tell_of_agent(result)
    if arguments.suggest or options.intervened:
        _tell_of_experiments(result, dataset)
    if approximate := result.metrics.get("approximate_tests"):
        say(f"warning: {approximate} kernel tests were approximated to fit in memory. Use fewer rows, or max_depth.")
    if arguments.out:
        texts = {
            "edges.csv": edges,
            "graph.svg": result._repr_svg_(),
            "transcript.txt": transcript_text(result.transcript),
        }
        files = {name: text.encode(errors="replace") for name, text in texts.items() if text}
        for name, content in {**files, **result.files}.items():
            write_bytes(arguments.out / name, content)
    return 0


def _tell_of_prior(result: Result) -> None:
    if (precision := result.metrics.get("estimated_prior_precision")) is not None:
        say(f"By the data, about {precision:.0%} of the prior's edges are right.")
    for cause, effect, verdict, prior, chance in result.disagreements[:_DISAGREEMENTS_SHOWN]:
        say(f"  {verdict}: {cause!r} --> {effect!r} (prior {prior:.2f}, now {chance:.2f})")
    if (more := len(result.disagreements) - _DISAGREEMENTS_SHOWN) > 0:
        say(f"  and {more} more; `causal_tasks.discover(...).disagreements` has them all")


def _tell_of_agent(result: Result) -> None:
    if "best_iteration" in (metrics := result.metrics):
        say(f"This is iteration {metrics['best_iteration']} of the {metrics['iterations']} that ran, counted from 0.")
    for a, b in result.bidirectional:
        say(f"  perhaps both ways: {a!r} and {b!r}")
    for a, b, confounder in result.confounders[:_CONFOUNDERS_SHOWN]:
        say(f"  perhaps confounded: {a!r} and {b!r}, by {confounder!r}")
    if (more := len(result.confounders) - _CONFOUNDERS_SHOWN) > 0:
        say(f"  and {more} more; --out writes them all")
    if "llm_calls" in metrics:
        _tell_of_replies("It", "the LLM", metrics)


def _tell_of_experiments(result: Result, dataset: Dataset) -> None:
    """Variables that were never set come first."""
    untried = [name for at, name in enumerate(dataset.names) if dataset.design.usable(dataset.rows, (), [at]).all()]
    best = (result.next_experiments(untried) or result.next_experiments())[:_EXPERIMENTS_SHOWN]
    ranked = ", ".join(f"{name!r} ({edges:.1f})" for name, edges in best)
    say(
        f"Set next, by the uncertain edges that it should settle: {ranked}."
        if best
        else "No experiment would settle an uncertain edge."
    )


def _one_llm(arguments: Namespace) -> Llm:
    if len(llms := llms_from_arguments(arguments.llm)) != 1:
        raise InputError("To ask for the prior, give exactly one LLM with --llm.")
    return checked_llm(*llms.popitem())


def _asked_prior(arguments: Namespace, llm: Llm, topic: Topic, known: Prior | None) -> Prior:
    strategy = validate(Strategy, settings_of(arguments.ask, "--ask"), "--ask")
    asked = elicit_here(llm, topic, strategy, arguments.workspace, arguments.offline, known=known)
    _tell_of_replies("The prior", llm.model, asked.metrics)
    return asked.prior


def _tell_of_replies(subject: str, model: str, metrics: Mapping[str, Any]) -> None:
    calls, cached, usd = (metrics.get(name) for name in ("llm_calls", "llm_cache_hits", "llm_usd"))
    say(f"{subject} rests on {calls} replies, {cached} of them cached{f', worth {dollars(usd)}' if usd else ''}.")
    if warning := unusable_warning(model, [metrics]):
        say(warning)

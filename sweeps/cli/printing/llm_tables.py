"""This module prints what LLMs will cost, and how they answered."""

from collections.abc import Iterable, Mapping, Sequence

from causal_tasks.llm.gateway.dry_run import Estimate
from causal_tasks.llm.providers.prices import find_price
from causal_tasks.llm.settings import Llm
from causal_tasks.methods.cma.action_tables import ACTIONS
from causal_tasks.records import TrialRecord
from dashboards.statistics import memorisation_verdict
from dashboards.statistics.memorisation_table import NOTE, build_memorisation_table
from dashboards.statistics.sweep_view import Configuration
from sweeps.cli.printing.output import say, write, write_table
from sweeps.execution.forecast.needs import AGENT_CALL_TOKENS, count_agent_calls
from sweeps.execution.llm_usage import format_dollars, format_spending
from sweeps.tasks.trial import Trial


def write_estimates(
    estimates: Mapping[str, Estimate], llms: Mapping[str, Llm], spent: Mapping[str, tuple[int, float]]
) -> None:
    """Write each LLM's expected calls, tokens and cost, and warn of the limits that it will reach.

    Args:
        estimates: The expected usage, by the LLM's name in the spec.
        llms: The settings of those LLMs.
        spent: The requests and the dollars that each has used so far.
    """
    rows = []
    for name, usage in estimates.items():
        counts = [f"{count:,}" for count in (usage.cached, usage.calls, usage.prompt_tokens, usage.completion_tokens)]
        costs = [format_dollars(usage.usd), format_dollars(usage.worst_case_usd), format_spending(*spent[name])]
        rows.append([name, llms[name].model, *counts, *costs])
    header = ["llm", "model", "cached", "calls", "tokens in", "tokens out", "likely cost", "full-length", "spent"]
    write_table(header, rows)
    write("Calls and tokens are estimates, without retries or second tries at unusable replies.\n")
    for name, usage in estimates.items():
        llm = llms[name]
        spent_requests, spent_usd = spent[name]
        if llm.max_requests is not None and spent_requests + usage.calls > llm.max_requests:
            say(f"warning: the LLM {name!r} will reach max_requests ({llm.max_requests:,}) before it is done.")
        if llm.max_usd is not None and spent_usd + (usage.usd or 0) > llm.max_usd:
            say(f"warning: the LLM {name!r} is likely to reach max_usd ({llm.max_usd:g}) before it is done.")


def write_agent_calls(trials: Iterable[Trial], llms: Mapping[str, Llm]) -> None:
    """Write the most calls that methods can make to each LLM while they run, with their likely tokens and cost.

    The prompts of those calls are written as the methods run, so they cannot be looked up in the cache.
    """
    tokens_in, tokens_out = AGENT_CALL_TOKENS
    for name, count in count_agent_calls(trials).items():
        price = find_price(llms[name])
        cost = format_dollars(count * price.compute_cost(tokens_in, tokens_out)) if price else "an unknown cost"
        write(
            f"Beside those, methods make up to {count:,} calls to {name!r} as they run. At {tokens_in:,} tokens in and "
            f"{tokens_out:,} out for each, that is {count * (tokens_in + tokens_out):,} tokens and {cost}. "
            "A prompt that recurs is paid for once.\n"
        )


def write_watched_edges(configurations: Sequence[Configuration]) -> None:
    """Write how each agent would act on the edges that its parameter `watch` names, if there are any."""
    rows = []
    for agent in configurations:
        if "method.watch" not in agent.settings:
            continue
        estimates = agent.estimates
        edges = [metric.removeprefix("keep.") for metric in estimates if metric.startswith("keep.")]
        for edge in edges:
            shares = [estimates[f"{action}.{edge}"].mean for action in ACTIONS]
            rows.append([edge, agent.data, agent.name, *(f"{share:.2f}" for share in shares)])
    if rows:
        write("\n")
        write_table(["edge", "dataset", "agent", "add if absent", "keep if there", "flip", "remove"], sorted(rows))


def write_memorisation(records: Sequence[TrialRecord]) -> None:
    """Write the scores of the memorisation tests, and the verdicts that they allow."""
    write_table(*build_memorisation_table(records))
    write(f"{NOTE}\n")
    if verdict_rows := memorisation_verdict.find_memorisation_verdicts(records):
        write("\n")
        write_table(memorisation_verdict.HEADER, verdict_rows)
        if any(row.verdict == memorisation_verdict.NOT_SHOWN for row in verdict_rows):
            write(f"{memorisation_verdict.NOTE}\n")


def warn_of_unusable_answers(llm_name: str, task_metrics: Sequence[Mapping[str, float]]) -> None:
    """Warn if an LLM left some questions without a usable answer.

    Args:
        llm_name: What the warning calls the LLM.
        task_metrics: The metrics of each prior or test, given once however many trials share it.
    """

    def sum_metric(name: str) -> int:
        return round(sum(metrics.get(name, 0) for metrics in task_metrics))

    unanswered = sum_metric("llm_unanswered")
    if not unanswered:
        return
    share = f"{unanswered:,} of {sum_metric('llm_questions'):,} questions"
    warning = f"warning: {llm_name} gave no usable answer to {share}; they count as unknown."
    if cut_off := sum_metric("llm_cut_off_replies"):
        warning += f" {cut_off:,} replies were cut off; a higher max_tokens may help."
    say(warning)

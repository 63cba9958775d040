"""What commands print about LLMs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from causal_tasks.llm.gateway.dry_run import Estimate
from causal_tasks.llm.settings import Llm
from causal_tasks.methods.cma.action_tables import ACTIONS
from causal_tasks.methods.registry import find_method
from causal_tasks.records import TrialRecord
from dashboards.statistics import memorisation_verdict
from dashboards.statistics.memorisation_table import NOTE, memorisation_table
from dashboards.statistics.summary import short_name, summarise, telling_columns
from sweeps.cli.printing.output import say, write, write_table
from sweeps.execution.llm_usage import format_dollars, format_spending
from sweeps.tasks.discovery import DiscoveryTrial
from sweeps.tasks.trial import Trial


def write_estimates(
    estimates: Mapping[str, Estimate], llms: Mapping[str, Llm], spent: Mapping[str, tuple[int, float]]
) -> None:
    rows = []
    for name, each in estimates.items():
        counts = (f"{count:,}" for count in (each.cached, each.calls, each.prompt_tokens, each.completion_tokens))
        rows.append(
            [
                name,
                llms[name].model,
                *counts,
                format_dollars(each.usd),
                format_dollars(each.worst_case_usd),
                format_spending(*spent[name]),
            ]
        )
    header = ["llm", "model", "cached", "calls", "tokens in", "tokens out", "likely cost", "full-length", "spent"]
    write_table(header, rows)
    write("Calls and tokens are estimates, without retries or second tries at unusable replies.\n")
    for name, each in estimates.items():
        llm, (requests, usd) = llms[name], spent[name]
        if llm.max_requests is not None and requests + each.calls > llm.max_requests:
            say(f"warning: the LLM {name!r} will reach max_requests ({llm.max_requests:,}) before it is done.")
        if llm.max_usd is not None and usd + (each.usd or 0) > llm.max_usd:
            say(f"warning: the LLM {name!r} is likely to reach max_usd ({llm.max_usd:g}) before it is done.")


def write_agent_calls(trials: Iterable[Trial]) -> None:
    """Their prompts depend on fits that are yet to be made, so they cannot be tried on the cache."""
    calls: Counter[str] = Counter()
    for trial in trials:
        if isinstance(trial, DiscoveryTrial) and trial.consultation:
            method = find_method(trial.method, trial.folder)
            use = method.get_llm_use(method.parameters.model_validate(trial.parameters))
            calls[trial.llms[0]] += use.max_calls(len(trial.consultation.topic.variables))
    for name, count in calls.items():
        write(f"Beside those, methods make up to {count:,} calls to {name!r} as they run.\n")


def write_watched(records: Sequence[TrialRecord]) -> None:
    """The tables of the pairs that agents `watch`."""
    summaries = summarise(record for record in records if "method.watch" in record.labels.parameters)
    columns, rows = telling_columns([summary.configuration for summary in summaries]), []
    for summary in summaries:
        for edge in (name.removeprefix("keep.") for name in summary.estimates if name.startswith("keep.")):
            shares = (f"{summary.estimates[f'{action}.{edge}'].mean:.2f}" for action in ACTIONS)
            rows.append([edge, short_name(summary.configuration, columns), *shares])
    if rows:
        write("\n")
        write_table(["edge", "agent", "add if absent", "keep if there", "flip", "remove"], sorted(rows))


def write_memorisation(records: Sequence[TrialRecord]) -> None:
    write_table(*memorisation_table(records))
    write(f"{NOTE}\n")
    if found := memorisation_verdict.verdicts(records):
        write("\n")
        write_table(memorisation_verdict.HEADER, found)
        write(f"{memorisation_verdict.NOTE}\n" * any(each.verdict == memorisation_verdict.NOT_SHOWN for each in found))


def unusable_warning(name: str, metrics: Sequence[Mapping[str, float]]) -> str | None:
    """`metrics` has an entry for each prior or test, however many trials share it."""
    unanswered, questions, cut_off = (
        round(sum(each.get(key, 0) for each in metrics))
        for key in ("llm_unanswered", "llm_questions", "llm_cut_off_replies")
    )
    if not unanswered:
        return None
    hint = f" {cut_off:,} replies were cut off; a higher max_tokens may help." if cut_off else ""
    share = f"{unanswered:,} of {questions:,} questions"
    return f"warning: {name} gave no usable answer to {share}; they count as unknown.{hint}"

"""This section warns of what a reader should know before trusting a sweep's results."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from dashboards.blocks import Block, Table, Text
from dashboards.report.wording import format_count, introduce_names, keep_first
from dashboards.statistics.comparators import compare_configurations
from dashboards.statistics.differences import SIGNIFICANCE_LEVEL
from dashboards.statistics.sweep_view import Configuration, Sweep, find_best

# Data give their causal order away if a statistic rises along this share of the causal paths.
_MIN_SORTABILITY = 0.9
_MIN_COLLINEAR_CONDITION_NUMBER = 1e8
# A control that trails the best method by less F1 than this, and not significantly, counts as matching it.
_MAX_MATCHING_GAP = 0.05
# A linear test detects a partial correlation of about this many standard errors, each of which is 1 / sqrt(rows).
_DETECTABLE_STANDARD_ERRORS = 2
_MAX_SKIPPED_ROWS = 60


class _Check(NamedTuple):
    """A `_Check` looks for one problem in the configurations on one data set.

    Attributes:
        applies: A function that returns whether the problem is present.
        brief: A short sentence for the report's opening, without its full stop.
        warning: The full warning. `{data}` stands for a phrase that names the data sets.
    """

    applies: Callable[[Sequence[Configuration]], bool]
    brief: str
    warning: str


def _is_matched_by_variance_control(configurations: Sequence[Configuration]) -> bool:
    best = find_best(configurations)
    controls = [configuration for configuration in configurations if configuration.labels.role == "variance_control"]
    if best is None or not controls:
        return False
    difference = compare_configurations(controls[0], best, "f1")
    if difference is None:
        return False
    is_significant = difference.p is not None and difference.p < SIGNIFICANCE_LEVEL
    return difference.mean >= 0 or (difference.mean > -_MAX_MATCHING_GAP and not is_significant)


def _has_weak_edge(configurations: Sequence[Configuration]) -> bool:
    for configuration in configurations:
        weakest = configuration.estimate("weakest_edge")
        rows = configuration.estimate("rows")
        if weakest and rows and weakest.mean < _DETECTABLE_STANDARD_ERRORS / rows.mean**0.5:
            return True
    return False


def _has_seeds_on_one_table(configurations: Sequence[Configuration]) -> bool:
    return any(configuration.is_real and len(configuration.trials) > 1 for configuration in configurations)


def _find_highest_mean(configurations: Sequence[Configuration], metric: str) -> float:
    return max(configuration.compute_mean(metric) for configuration in configurations)


_CHECKS = (
    _Check(
        _is_matched_by_variance_control,
        brief="Sorting by variance does as well as the best method",
        warning="A control that only sorts the columns by their variance does as well as the best method on {data}. "
        "Such data give the causal order away, so they say little about real data.",
    ),
    _Check(
        lambda configurations: _find_highest_mean(configurations, "var_sortability") >= _MIN_SORTABILITY,
        brief="Variances give the causal order away",
        warning="Variance rises along at least nine in ten causal paths in {data}. A method that does not standardise "
        "the columns can exploit that. To prevent it, simulate with 'scale: per_node'.",
    ),
    _Check(
        lambda configurations: _find_highest_mean(configurations, "r2_sortability") >= _MIN_SORTABILITY,
        brief="R² gives the causal order away",
        warning="R² rises along at least nine in ten causal paths in {data}. That gives the causal order away even "
        "after the columns are standardised.",
    ),
    _Check(
        lambda configurations: (
            _find_highest_mean(configurations, "condition_number") >= _MIN_COLLINEAR_CONDITION_NUMBER
        ),
        brief="Columns are nearly collinear",
        warning="The columns of {data} are nearly collinear, so tests of independence are unreliable there.",
    ),
    _Check(
        _has_weak_edge,
        brief="An edge is too weak to detect",
        warning="In {data}, the weakest true edge is too weak for a linear test to detect with this number of rows.",
    ),
    _Check(
        _has_seeds_on_one_table,
        brief="All seeds use the same real table",
        warning="For {data}, the seeds all draw on one table. Intervals and p-values there cover only the randomness "
        "of a method, its prior and the held-out rows. They do not show how another sample would come out.",
    ),
    _Check(
        lambda configurations: _find_highest_mean(configurations, "approximate_tests") > 0,
        brief="Some KCI tests were approximated",
        warning="Some KCI tests on {data} were approximated, to limit the memory that they use.",
    ),
    _Check(
        lambda configurations: _find_highest_mean(configurations, "llm_unanswered") > 0,
        brief="An LLM left questions unanswered",
        warning="An LLM left questions about {data} unanswered. Those pairs of variables count as unknown.",
    ),
)


def list_brief_caveats(sweep: Sweep) -> list[str]:
    """Return a short sentence for each problem that the sweep has."""
    sentences = []
    if _get_leakage_warning(sweep):
        sentences.append("The final test is not independent of the search.")
    if pairs := {(pair["method"], pair["dataset"]) for pair in sweep.details.get("skipped", ())}:
        sentences.append(f"A method was skipped on data that it cannot take, in {format_count(len(pairs), 'case')}.")
    total = len(sweep.by_data)
    for check in _CHECKS:
        if affected := _find_affected_datasets(sweep, check):
            extent = f" in {len(affected)} of {total} data sets" if total > 1 else ""
            sentences.append(f"{check.brief}{extent}.")
    return sentences


def report_caveats(sweep: Sweep) -> Iterator[Block]:
    """Yield a warning for each problem that the sweep has, which names the data sets concerned."""
    for check in _CHECKS:
        if affected := _find_affected_datasets(sweep, check):
            is_everywhere = len(affected) == len(sweep.by_data) > 1
            where = "all the data sets" if is_everywhere else introduce_names("data set", affected)
            yield Text(check.warning.format(data=where), is_warning=True)
    if partial := [data for data in sweep.by_data if _has_partial_truth(sweep, data)]:
        yield Text(
            f"The true graph of {introduce_names('data set', partial)} is only partly known, "
            "so only the pairs of variables that it names are scored.",
            is_warning=True,
        )
    if leakage_warning := _get_leakage_warning(sweep):
        yield Text(leakage_warning, is_warning=True)
    yield from _report_skipped_pairs(sweep)


def _report_skipped_pairs(sweep: Sweep) -> Iterator[Block]:
    """Yield a table of the methods that could not take a data set, and a warning for data that got no trials."""
    pairs = sweep.details.get("skipped", [])
    if not pairs:
        return
    if unused := [pair["dataset"] for pair in pairs if pair["is_dataset_unused"]]:
        yield Text(f"No method ran on {introduce_names('data set', unused)}.", is_warning=True)
    rows = [
        [pair["dataset"], pair["method"], pair["reason"], str(pair["configurations"]), str(pair["remaining"])]
        for pair in keep_first(pairs, _MAX_SKIPPED_ROWS)
    ]
    caption = (
        "These methods were skipped on data sets that they cannot take. The last two columns count the configurations "
        "that were skipped, and those of the same pair that ran. A method that lacks a data set gets no overall rank."
    )
    if len(rows) < len(pairs):
        caption += " The CSV file also has the pairs that are not shown."
    header = ["data set", "method", "reason", "skipped", "run"]
    yield Table("skipped", caption, header, {"": rows}, text_columns=3, records=pairs)


def _find_affected_datasets(sweep: Sweep, check: _Check) -> list[str]:
    return [data for data, configurations in sweep.by_data.items() if check.applies(configurations)]


def _has_partial_truth(sweep: Sweep, data: str) -> bool:
    truth = sweep.find_truth(data)
    return truth is not None and truth.is_partial


def _get_leakage_warning(sweep: Sweep) -> str | None:
    """Return the warning that a search stored if its final test reuses the rows or the prior that it was tuned on."""
    return sweep.details.get("leakage") if sweep.is_search else None

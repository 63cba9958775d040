"""What a reader should know before trusting the figures."""

from collections.abc import Callable, Iterator, Sequence

from dashboards.blocks import Block, Text
from dashboards.report.wording import listed
from dashboards.statistics.comparators import difference
from dashboards.statistics.differences import LEVEL
from dashboards.statistics.sweep_view import Cell, Sweep, best

_SORTABLE, _ILL_CONDITIONED = 0.9, 1e8


def _var_sort_matches(cells: Sequence[Cell]) -> bool:
    leader, control = best(cells), next((cell for cell in cells if cell.labels.role == "variance_control"), None)
    gap = difference(control, leader, "f1") if control and leader else None
    return gap is not None and (gap.mean >= 0 or (gap.mean > -0.05 and (gap.p is None or gap.p >= LEVEL)))


def _any(is_so: Callable[[Cell], bool]) -> Callable[[Sequence[Cell]], bool]:
    return lambda cells: any(map(is_so, cells))


def _has_faint_edge(cell: Cell) -> bool:
    weakest, rows = cell.of("weakest_edge"), cell.of("rows")
    return bool(weakest and rows and weakest.mean < 2 / rows.mean**0.5)


_CHECKS = {
    "var_sort, which only sorts the columns by their variance, matches the best method on {}. These data give the "
    "causal order away, so they say little of real ones.": _var_sort_matches,
    "Variance rises along nine in ten causal paths of {}. A method that does not standardise can exploit that; "
    "simulating with scale: per_node removes it.": _any(lambda cell: cell.mean("var_sortability") >= _SORTABLE),
    "R² rises along nine in ten causal paths of {}, which gives the order away even after standardising.": _any(
        lambda cell: cell.mean("r2_sortability") >= _SORTABLE
    ),
    "The columns of {} are nearly collinear, so tests of independence are unreliable there.": _any(
        lambda cell: cell.mean("condition_number") >= _ILL_CONDITIONED
    ),
    "On {} the weakest edge is too faint for a linear test at this number of rows.": _any(_has_faint_edge),
    "The seeds of {} all draw on one table. Intervals and p-values there cover what is random in a method, its prior "
    "or the rows held out, and not how another sample would come out.": _any(
        lambda cell: cell.is_real and len(cell.trials) > 1
    ),
    "Some KCI tests on {} were approximated, to bound their memory.": _any(
        lambda cell: cell.mean("approximate_tests") > 0
    ),
    "An LLM left questions about {} unanswered. Those pairs count as unknown.": _any(
        lambda cell: cell.mean("llm_unanswered") > 0
    ),
}


# The same in a few words, for the opening.
_IN_BRIEF = (
    "sorting by variance does as well as the best method",
    "variances give the causal order away",
    "R² gives the causal order away",
    "columns are nearly collinear",
    "an edge is too faint to find",
    "seeds share one real table",
    "KCI tests were approximated",
    "an LLM left questions unanswered",
)


def doubts(sweep: Sweep) -> Iterator[str]:
    """Each check that holds, as a clause."""
    if sweep.is_search and sweep.details.get("leakage"):
        yield "the search saw the rows of its final test"
    for words, holds in zip(_IN_BRIEF, _CHECKS.values(), strict=True):
        if count := sum(map(holds, sweep.by_data.values())):
            yield words + f" ({count} of {len(sweep.by_data)} data sets)" * (len(sweep.by_data) > 1)


def caveats(sweep: Sweep) -> Iterator[Block]:
    for message, holds in _CHECKS.items():
        if names := [data for data, cells in sweep.by_data.items() if holds(cells)]:
            where = "all the data sets" if len(names) == len(sweep.by_data) > 1 else listed(names)
            yield Text(message.format(where), is_warning=True)
    truths = {data: sweep.truth(cells[0].trials[0].key) for data, cells in sweep.by_data.items()}
    if partial := [data for data, truth in truths.items() if truth and truth.is_partial]:
        yield Text(
            f"The truth of {listed(partial)} is partial: only the pairs that it names are scored.", is_warning=True
        )
    if sweep.is_search and sweep.details.get("leakage"):
        yield Text(sweep.details["leakage"], is_warning=True)

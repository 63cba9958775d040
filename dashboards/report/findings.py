"""A sweep's answer in a few sentences: what won, by how much, how sure that is, and what to distrust."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from dashboards.report.parts.caveats import doubts
from dashboards.report.wording import counted
from dashboards.statistics.comparators import data_only, difference, over_prior
from dashboards.statistics.differences import Difference, holm, paired
from dashboards.statistics.metric_names import metric_name
from dashboards.statistics.ranking import ALL_PRIORS, NO_PRIOR, method_names, rankings
from dashboards.statistics.summary import Estimate, estimate
from dashboards.statistics.sweep_view import COMPETITOR, Cell, Sweep, grouped, is_ranked_by, main_metric, sign_of

_MOST_CONTESTS, _MOST_DOUBTS = 3, 4


class Contest(NamedTuple):
    """Methods on the same data, best first. Intervals are `over` seeds or data sets; `cells` are the leader's."""

    title: str
    metric: str
    over: str
    scores: dict[str, Estimate]
    lead: Difference | None
    cells: Sequence[Cell]


def contests(sweep: Sweep) -> list[Contest]:
    """One for the simulated data and one for the real, and more where real tables differ in what can be scored."""
    metrics = {data: main_metric(cells) for data, cells in sweep.by_data.items()}
    competitors = (cell for cell in sweep.cells if cell.role == COMPETITOR)
    groups = grouped(competitors, lambda cell: (metrics[cell.data] != sweep.metric, cell.is_real, metrics[cell.data]))
    found = (
        _contest(cells, metric, "real" if is_real else "simulated")
        for (_, is_real, metric), cells in sorted(groups.items())
        if is_ranked_by(cells, metric)
    )
    return [each for each in found if each][:_MOST_CONTESTS]


def answers(sweep: Sweep, found: Sequence[Contest]) -> Iterator[str]:
    """A paragraph for each contest."""
    for contest in found:
        yield " ".join(filter(None, (_winner(contest), _worth_of_the_prior(sweep, contest))))
    if sweep.cells and not found:
        if any(cell.of("f1") for cell in sweep.cells):
            yield "No method has a score on all the data sets, so none can be said to lead."
        elif any(cell.statuses["ok"] for cell in sweep.cells):
            yield "With no true graph and no held-out rows, no method can be said to win. Their edges are under Graphs."


def distrust(sweep: Sweep) -> str:
    """One sentence; empty if no check holds."""
    cells, statuses = sweep.cells, Counter(record.outcome.status for record in sweep.records)
    lost = statuses["failed"] + statuses["timeout"]
    clauses = [f"the means leave out {counted(lost, 'trial')} that failed or ran out of time"] * bool(lost)
    if any(cell.trials[0].labels.contamination in ("possible", "unknown") for cell in cells):
        clauses.append("a model behind a prior may have seen the true graphs")
    if any(cell.configuration.get("prior.source") == "simulated_expert" for cell in cells):
        clauses.append("the simulated expert is drawn from the truth")
    clauses += ["all the data are simulated"] * bool(cells and not any(cell.is_real for cell in cells))
    clauses += doubts(sweep)
    more = f"; and {len(clauses) - _MOST_DOUBTS} more" * (len(clauses) > _MOST_DOUBTS)
    return f"Reasons for doubt: {'; '.join(clauses[:_MOST_DOUBTS])}{more}." if clauses else ""


def _contest(cells: Sequence[Cell], metric: str, kind: str) -> Contest | None:
    scored = sorted((cell for cell in cells if cell.of(metric)), key=lambda cell: -cell.merit(metric))
    if not scored:
        return None
    if len({cell.data for cell in scored}) == 1:
        guided = {cell.method for cell in scored if cell.has_prior}
        scores = {
            cell.name + ", no prior" * (cell.method in guided and not cell.has_prior): found
            for cell in scored
            if (found := cell.of(metric))
        }
        lead = difference(scored[0], scored[1], metric) if len(scored) > 1 else None
        return Contest(f"{scored[0].data} ({kind})", metric, "seeds", scores, _corrected(lead, scores), scored[:1])
    ranked = rankings(cells, metric)
    if not (whole := [each for each in ranked[0].standings if each.mean_rank] if ranked else []):
        return _of_one_method(scored, metric, kind)
    data, names, prior = ranked[0].data, method_names(cells), ranked[0].prior
    first, *others = ({at: each.scores[name] for at, name in enumerate(data)} for each in whole)
    scores = {each.method: each.overall for each in whole}
    leaders = [cell for cell in scored if names[cell] == whole[0].method and cell.data in data]
    leaders = [cell for cell in leaders if not cell.has_prior or cell in ranked[0].cells]
    lead = paired(first, others[0]) if others else None
    title = f"{len(data)} {kind} data sets" + {NO_PRIOR: "", ALL_PRIORS: " under all priors"}.get(
        prior, f" under {prior}"
    )
    return Contest(title, metric, "data sets", scores, _corrected(lead, scores), leaders)


def _of_one_method(scored: Sequence[Cell], metric: str, kind: str) -> Contest | None:
    if len({cell.name for cell in scored}) > 1:
        return None
    scores = {scored[0].name: estimate([cell.mean(metric) for cell in scored])}
    return Contest(f"{len(scored)} {kind} data sets", metric, "data sets", scores, None, scored)


def _corrected(lead: Difference | None, scores: dict[str, Estimate]) -> Difference | None:
    """For all pairs of methods, since the leader was picked on these same data."""
    return holm([lead], family=math.comb(len(scores), 2))[0]


def _winner(contest: Contest) -> str:
    (name, score), *others = contest.scores.items()
    measure, lead = metric_name(contest.metric), contest.lead
    if not others:
        return f"On {contest.title}, {name} has a mean {measure} of {score.mean:.2f}, and no rival."
    extreme = "highest" if sign_of(contest.metric) > 0 else "lowest"
    said = f"On {contest.title}, {name} has the {extreme} mean {measure}, {score.mean:.2f}."
    if lead is None:
        return said
    said += f" Its lead over {others[0][0]} is {abs(lead.mean):.3f}"
    if lead.half_width is None:
        return f"{said}, from one run of each, so it has no interval."
    sure = "which is more than chance" if lead.sign else "too little to tell the two apart"
    return f"{said} ± {lead.half_width:.3f} over {lead.count} {contest.over}, {sure}."


def _worth_of_the_prior(sweep: Sweep, contest: Contest) -> str:
    if not (hybrids := [cell for cell in contest.cells if cell.is_hybrid]):
        return ""
    metric, parts = contest.metric, []
    others = ([each for each in sweep.by_data[cell.data] if not each.has_prior and each.of(metric)] for cell in hybrids)
    rivals = list(map(data_only, hybrids, others))
    method = hybrids[0].method
    alone = hybrids[0].baseline
    pairs = zip(hybrids, rivals, strict=True)
    over_data = [difference(cell, rival, metric) if rival else None for cell, rival in pairs]
    gaps = {f"{'itself' if alone == method else alone} without the prior": over_data}
    gaps["the prior alone"] = [over_prior(sweep, cell, metric) for cell in hybrids]
    for words, found in gaps.items():
        if gap := _pooled(hybrids, found):
            parts.append(
                f"{gap.mean:+.3f}{'' if gap.half_width is None else f' ± {gap.half_width:.3f}'} against {words}"
            )
    said = f"It stands at {', and '.join(parts)}." if parts else ""
    return said if all(rivals) else f"{said} It was not run without the prior, so what that adds is unknown.".strip()


def _pooled(cells: Sequence[Cell], gaps: Sequence[Difference | None]) -> Estimate | None:
    """Over the data sets if there are several, each counting once."""
    known = {cell: gap for cell, gap in zip(cells, gaps, strict=True) if gap}
    if len(known) < len(cells) or len(cells) == 1:
        return gaps[0] if len(cells) == 1 else None
    by_data = grouped(cells, lambda cell: cell.data).values()
    return estimate([fmean(known[cell].mean for cell in own) for own in by_data])

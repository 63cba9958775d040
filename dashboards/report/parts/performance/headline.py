"""The figure that opens a report."""

from collections.abc import Sequence

from dashboards.blocks import Figure
from dashboards.plots.figures import Plot, wrap_label
from dashboards.report.findings import Contest
from dashboards.statistics.metric_names import metric_name

_MOST_METHODS = 10
_LEADER, _OTHERS = "#D55E00", "#0072B2"


def headline_figure(found: Sequence[Contest]) -> Figure:
    """A panel for each contest."""
    rows = min(max(len(each.scores) for each in found), _MOST_METHODS)
    longest = max(len(name) for each in found for name in list(each.scores)[:rows])
    size = 2.9 + 0.075 * min(longest, 36), (0.24 + 0.14 * min(longest // 37, 3)) * rows + 0.8
    plot = Plot([each.title for each in found], size, across=len(found))
    for panel, contest in zip(plot.panels, found, strict=True):
        shown = list(contest.scores.items())[:rows]
        for at, (_, score) in enumerate(shown):
            (low, high), colour = score.ends(contest.metric), _OTHERS if at else _LEADER
            panel.plot([low, high], [at, at], color=colour, linewidth=1.4)
            panel.plot(score.mean, at, "o" if at else "D", color=colour, markersize=5)
        panel.set_yticks(range(len(shown)), [wrap_label(name, 36) for name, _ in shown])
        panel.set(ylim=(len(shown) - 0.4, -0.6), xlabel=metric_name(contest.metric))
        panel.locator_params(axis="x", nbins=5)
        panel.grid(axis="x", color="#E4E4E4")
    over = " or the ".join(dict.fromkeys(each.over for each in found))
    caption = f"Means, best first, with 95% intervals over the {over}. Paired leads can be surer."
    is_cut = any(len(each.scores) > rows for each in found)
    return plot.finish("headline", caption + f" Only the best {rows} are drawn." * is_cut)

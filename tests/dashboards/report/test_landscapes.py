"""What the report says and draws about the scores of a search."""

from dataclasses import replace

from dashboards.blocks import Figure, Text
from dashboards.plots.figures import use_report_style
from dashboards.report.parts.performance.tuning import describe_plateau, report_landscapes
from dashboards.statistics.tuning.landscape import Landscape

# The settings trail the third by 0.2 ± 0.02, 0.01 ± 0.02 and 0.15 ± 0.3, in two standard errors. The last is erratic.
LANDSCAPE = Landscape(
    study="pc",
    objective="f1",
    sign=1,
    unit="seed",
    scales={"alpha": "log", "max_depth": "linear"},
    settings=[{"alpha": alpha, "max_depth": depth} for alpha, depth in [(0.05, None), (0.01, 1), (0.02, 2), (0.2, 3)]],
    scores=[[0.29, 0.71], [0.48, 0.9], [0.5, 0.9], [0.5, 0.6]],
    pruned=[{"alpha": 0.1, "max_depth": 1}],
    default_row=0,
    winner_row=2,
)


def describe(**changes):
    return " ".join(describe_plateau(Landscape.from_json(replace(LANDSCAPE, **changes).to_json())))


def test_a_plateau_is_found_by_paired_gaps_and_told_from_a_peak():
    assert "plateau: 2 of the 4 complete settings are within noise of it (0.020," in describe()
    assert "alpha from 0.01 to 0.02; max_depth from 1 to 2" in describe()
    assert "The defaults are not among them. Tuning chose alpha=0.02, max_depth=2." in describe()
    assert "a peak" in describe(scores=[[0.3, 0.7], [0.45, 0.86], [0.5, 0.9], [0.3, 0.7]])
    assert "One seed cannot show" in describe(scores=[[0.3], [0.4], [0.5], [0.3]])


def test_where_lower_is_better_the_plateau_is_at_the_bottom():
    text = describe(sign=-1, winner_row=0, scores=[[0.3, 0.7], [0.5, 0.9], [0.5, 0.9], [0.3, 0.7]])
    assert "is 0.500, with alpha=0.05, max_depth=null" in text
    assert "max_depth null or 3" in text
    assert "The defaults are among them. The defaults were kept" in text


def test_curves_and_a_map_show_pruned_settings_apart_and_survive_a_null():
    with use_report_style():
        text, curves, maps = report_landscapes([LANDSCAPE])
    assert (type(text), type(curves), maps.name) == (Text, Figure, "tuning-maps")
    for label in (b"pruned, with no comparable score", b"within noise of the best", b"chosen", b"max_depth"):
        assert label in curves.svg
        assert label in maps.svg
    # A null has no place on the map's axis, so the defaults are marked only on the curve of alpha.
    assert (b"defaults" in curves.svg, b"defaults" in maps.svg) == (True, False)

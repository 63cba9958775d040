"""A method whose best setting is known, and can be made to differ on one graph."""

from causal_tasks import Graph, Method, MethodParameters, Result

ASIA_NODE_COUNT = 8


class Peak(MethodParameters):
    x: float = 0.9
    y: float = 0.5
    on_asia: str = "same"


def climb(dataset, prior, peak, context):
    """`height` is greatest at x = 0.3. On asia it can instead rise steeply with x, or fail near that top."""
    height = -abs(peak.x - 0.3) - 0.1 * abs(peak.y - 0.5)
    if len(dataset.names) == ASIA_NODE_COUNT:
        if peak.on_asia == "opposite":
            height = 100 * peak.x
        if peak.on_asia == "fails" and peak.x < 0.5:
            raise ZeroDivisionError("scripted")
    return Result(Graph(dataset.names), metrics={"height": height, "x": peak.x})


PEAK = Method(climb, Peak)

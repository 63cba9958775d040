"""These unlike grids of real methods test a forecast. In each, the costs of trials span more than 100 times."""

from typing import Any

import numpy as np


def _spread(low: float, high: float, count: int) -> list[float]:
    return [float(f"{value:.3g}") for value in np.geomspace(low, high, count)]


GRIDS: dict[str, dict[str, Any]] = {
    "sizes": {
        "seeds": 10,
        "datasets": [
            {"graph": {"random": {"nodes": [5, 10, 20, 30], "degree": 2}}, "simulate": {"rows": [200, 1000, 5000]}}
        ],
        "methods": [
            {"method": "pc", "bootstrap": [None, 10]},
            {"method": "ges", "penalty": [1, 4]},
            {"method": ["direct_lingam", "fci", "var_sort", "empty"]},
        ],
    },
    "thresholds": {
        "seeds": 4,
        "datasets": [{"graph": ["cancer", "asia", "sachs"], "simulate": {"mechanism": "mlp", "rows": [150, 300, 600]}}],
        "methods": [
            {"method": "pc", "test": ["fisherz", "kci"], "alpha": _spread(0.001, 0.2, 20), "max_depth": [1, 2, None]},
            {"method": "ges", "penalty": _spread(0.5, 8, 20)},
        ],
    },
    "seeds": {
        "seeds": 400,
        "datasets": [{"graph": {"random": {"nodes": 8, "degree": 2}}, "simulate": {"rows": 300}}],
        "methods": [{"method": "empty"}, {"method": "ges"}, {"method": "pc", "bootstrap": 40}],
    },
}

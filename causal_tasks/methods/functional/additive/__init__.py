"""This package holds CAM and SCORE, which order the variables and then prune additive spline regressions."""

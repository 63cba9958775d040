"""These benchmarks time the copying of sweeps to MLflow, and the pages that show them."""

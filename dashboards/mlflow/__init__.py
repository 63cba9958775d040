"""This package mirrors a sweep to MLflow, and serves MLflow's UI. No other package imports `mlflow`."""

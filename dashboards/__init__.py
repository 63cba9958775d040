"""This package shows results: as statistics, plots, reports and runs in MLflow."""

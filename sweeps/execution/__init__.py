"""This package runs a plan. Tasks go to an executor, and their outcomes go to the ledger and from there to MLflow."""

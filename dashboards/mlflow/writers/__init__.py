"""This package carries runs to an MLflow store: in bulk where that is possible, and else through MLflow's client."""

"""This package draws the figures of reports and of MLflow's pages."""

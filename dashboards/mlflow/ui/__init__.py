"""This package decides what MLflow's pages show: saved views, descriptions, pictures, and the opening mode."""

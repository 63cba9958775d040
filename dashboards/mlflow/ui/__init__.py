"""What MLflow's pages show: saved views, descriptions, pictures, and the mode that they open in."""

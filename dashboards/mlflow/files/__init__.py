"""This package makes the files of runs, either at once or when MLflow is asked for them."""

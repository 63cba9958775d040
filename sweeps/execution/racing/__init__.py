"""This package gives further seeds only to the configurations that may still be the best on their data set."""

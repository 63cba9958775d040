"""This package compares methods over many data sets, by their ranks and by their wins against each other."""

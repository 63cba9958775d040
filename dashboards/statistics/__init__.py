"""This package summarises, compares and ranks the results of trials."""

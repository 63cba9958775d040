"""This package rewrites what earlier releases stored, so that no other code has to know their formats."""

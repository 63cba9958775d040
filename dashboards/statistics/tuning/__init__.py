"""This package chooses among the settings that a search scored, and sums up the test of its choice."""

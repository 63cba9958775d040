"""This package builds the sections of a report. A section that does not apply to a sweep yields no blocks."""

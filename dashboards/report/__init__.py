"""This package builds reports: `parts` turn a sweep into text, tables and figures, and `formats` write those out."""

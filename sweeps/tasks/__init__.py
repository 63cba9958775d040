"""This package defines the kinds of task: how each is planned from a spec, and how it runs."""

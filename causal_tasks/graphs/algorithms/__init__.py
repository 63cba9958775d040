"""This package holds algorithms on graphs: equivalence classes, orientation rules and separation."""

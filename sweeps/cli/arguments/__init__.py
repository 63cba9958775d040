"""This package defines the arguments that several commands share, and reads what those arguments name."""

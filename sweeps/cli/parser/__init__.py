"""This package defines the commands and their arguments."""

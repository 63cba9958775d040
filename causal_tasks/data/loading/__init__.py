"""This package turns a user's file or DataFrame into a `Dataset`."""

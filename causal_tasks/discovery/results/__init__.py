"""This package defines what a method returns, and helps a method to build it."""

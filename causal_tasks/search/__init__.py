"""This package holds the searches that several methods share: over skeletons, and over node orders."""

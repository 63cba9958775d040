"""This package prepares values for analysis: it ranks them, fills gaps, and removes group and time patterns."""

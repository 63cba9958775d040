"""This package finds the trends, shifts, seasons and panel levels that make unrelated series look related."""

"""This package offers published tables and networks by name. It downloads each from its publisher on first use."""

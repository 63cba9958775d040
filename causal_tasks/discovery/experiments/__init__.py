"""Learning from rows in which a variable was set, and choosing what to set next."""

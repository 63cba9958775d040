"""These sections of a report show what LLMs and agents did."""

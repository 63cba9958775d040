"""This package writes a report as files. It does all the escaping, so every string in a block is plain text."""

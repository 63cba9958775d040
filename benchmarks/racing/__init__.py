"""This benchmark measures what racing saves, and what it risks."""

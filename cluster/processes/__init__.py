"""The operating system's side of workers: what they start, and seeing that none of it outlives them."""

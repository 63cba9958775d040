"""This package runs sweeps as Ray jobs. It covers what is sent, what runs on the head, and what comes back."""

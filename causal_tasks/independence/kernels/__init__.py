"""This package holds the kernel tests KCI and RCoT, and the linear algebra that makes them fast."""

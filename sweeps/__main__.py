"""This module lets `python -m sweeps` stand for the `causal-sweeps` program."""

import sys

from sweeps.cli import main

sys.exit(main())

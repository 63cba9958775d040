"""The benchmarks measure speed and accuracy beside peers, and write their results to docs/results.md.

Run `python -m benchmarks --list` from the root of the repository to see them. To add one, write a module as
`benchmarks.registry.Benchmark` describes, name it in the registry, and put its pair of markers on the page.
"""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# We and each peer get one thread. The limit must be set before NumPy loads.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))

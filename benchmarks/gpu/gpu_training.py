"""The same families (nodes with their parents) are trained on one CPU core and on a GPU, with the default settings
but for the image's 5 epochs. The tables are MLP data of 11 nodes. Times are wall times in a warm process.
Likelihoods are mean nats for a held-out row and family. "Repeats" says whether a second run on the GPU gave the same
digits.
"""

import time
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from benchmarks.cases import simulate_dataset
from benchmarks.deep_scms.families import build_families
from benchmarks.tables import Table
from causal_tasks.data.simulation.builtin_scms import SCMS
from causal_tasks.dscm.family import Family
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.training.families import train_families
from causal_tasks.graphs.builtin_graphs import load_graph

TITLE = "Training on a GPU"
PEERS = ("torch",)
NEEDS_GPU = True

_GRAPH = "alzheimers"


def run() -> Iterator[Table]:
    """Time each piece of work on both devices."""
    work = {
        "1 table of 1,000 rows": _build_table_families(1, 1000, Training()),
        "6 tables of 1,000 rows": _build_table_families(6, 1000, Training()),
        "6 tables of 5,000 rows": _build_table_families(6, 5000, Training()),
        "1 table of 100,000 rows, batches of 8,192": _build_table_families(1, 100_000, Training(batch_size=8192)),
        "2,000 images": _build_image_families(2000),
    }
    warm_up = [*_build_table_families(1, 200, Training(epochs=2)), *_build_image_families(50)]
    for device in ("cpu", "cuda"):
        train_families(warm_up, device)
    table = Table(["work", "CPU (s)", "GPU (s)", "speed-up", "likelihood on the CPU", "on the GPU", "repeats"])
    for label, families in work.items():
        cpu_seconds, on_cpu = _train(families, "cpu")
        gpu_seconds, on_gpu = _train(families, "cuda")
        _, again = _train(families, "cuda")
        table.add_row(
            label,
            f"{cpu_seconds:.1f}",
            f"{gpu_seconds:.1f}",
            f"{cpu_seconds / gpu_seconds:.2g}x",
            f"{on_cpu.mean():.3f}",
            f"{on_gpu.mean():.3f}",
            "yes" if np.array_equal(on_gpu, again) else "no",
        )
    table.note = f"The GPU is an {torch.cuda.get_device_name()}."
    yield table


def _build_table_families(tables: int, rows: int, training: Training) -> list[Family]:
    graph = load_graph(_GRAPH).graph
    families = []
    for seed in range(tables):
        families += build_families(simulate_dataset(_GRAPH, seed, mechanism="mlp", rows=rows), graph, training, seed)
    return families


def _build_image_families(rows: int) -> list[Family]:
    brains = SCMS["synthetic_brains"]
    graph = brains.build_reference_graph("").graph
    families = build_families(brains.sample(rows, 0), graph, Training(image_epochs=5), 0)
    return [family for family in families if family.is_image]


def _train(families: Sequence[Family], device: str) -> tuple[float, np.ndarray]:
    """Return the seconds that training takes, and each family's held-out likelihood."""
    start = time.perf_counter()
    mechanisms = train_families(families, device)
    seconds = time.perf_counter() - start
    return seconds, np.array([mechanism.held_out.mean() for mechanism in mechanisms])

"""This module seeds the global random generators of Python, NumPy and torch, which wrapped libraries draw from."""

import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

import numpy as np

from causal_tasks.randomness import derive_rng


@contextmanager
def seed_global_generators(seed: int, purpose: str) -> Iterator[None]:
    """Seed the global generators within this block, and restore the caller's states after it."""
    rng = derive_rng(seed, "global generators", purpose)
    python_seed, numpy_seed, torch_seed = rng.integers(2**32, size=3).tolist()
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        random.seed(python_seed)
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        np.random.seed(numpy_seed)  # noqa: NPY002
        # Another thread may be halfway through importing torch.
        torch = sys.modules.get("torch")
        if torch is not None and not getattr(torch.__spec__, "_initializing", False):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.cuda.is_initialized():
                stack.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
            _seed_torch(torch, torch_seed)
        else:
            _torch_seeder.seeds.append(torch_seed)
            stack.callback(_torch_seeder.seeds.remove, torch_seed)
            # The seeder is never removed, because taking a finder out would disturb another thread's import.
            if _torch_seeder not in sys.meta_path:
                sys.meta_path.insert(0, _torch_seeder)
        yield


def _seed_torch(torch: ModuleType, seed: int) -> None:
    """Seed torch directly, since `torch.manual_seed` queues work for every device and outlasts a small trial."""
    torch.default_generator.manual_seed(seed)
    if torch.backends.cuda.is_built():
        torch.cuda.manual_seed_all(seed)


class _TorchSeeder:
    """This finder seeds torch if it is first imported within a block. An earlier import would cost seconds."""

    def __init__(self) -> None:
        self.seeds: list[int] = []

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Return a spec that seeds torch as it loads, or None for other modules and outside a seeded block."""
        # A slice is safe even if another thread empties the list meanwhile.
        latest = self.seeds[-1:]
        if name != "torch" or not latest:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _SeedingLoader(name, spec.origin, latest[0])
        return spec


_torch_seeder = _TorchSeeder()


class _SeedingLoader(SourceFileLoader):
    """This loader seeds torch as soon as its module has run."""

    def __init__(self, name: str, path: str, seed: int) -> None:
        super().__init__(name, path)
        self._seed = seed

    def exec_module(self, module: ModuleType) -> None:
        """Run torch's module, and then seed it."""
        super().exec_module(module)
        _seed_torch(module, self._seed)

"""This module sets Ray Train up for workers that are all on one machine. Importing it loads Ray Train."""

from ray.train.backend import Backend, BackendConfig


class _SharedGpuBackend(Backend):
    # NCCL moves data straight between GPUs, and for that each worker must see the GPUs of the others.
    share_cuda_visible_devices = True


class SingleNodeConfig(BackendConfig):
    """This configuration shares the GPUs as Ray's set-up for torch does, but lets the workers form their own group."""

    @property
    def backend_cls(self) -> type[Backend]:
        """Ray Train sets the workers up with this backend."""
        return _SharedGpuBackend

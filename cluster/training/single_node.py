"""Ray Train's set-up for workers that are all on one machine. Importing this loads Ray Train."""

from ray.train.backend import Backend, BackendConfig


class _SharingGpus(Backend):
    # NCCL moves data straight between GPUs, and for that each worker must see the others'.
    share_cuda_visible_devices = True


class SingleNodeConfig(BackendConfig):
    """Shares the GPUs as Ray's own set-up for torch does, but leaves it to the workers to form their group."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharingGpus

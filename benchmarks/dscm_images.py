"""Image counterfactuals on synthetic brains, against the true ones. Volumes are measured by counting pixels."""

import numpy as np

from benchmarks.cases import print_header, print_row
from causal_tasks import dscm
from causal_tasks.data.simulation.brain_images import measure_volumes
from causal_tasks.data.simulation.builtin_scms import SCMS

BRAINS, IMAGE = SCMS["synthetic_brains"], "synthetic_image"
CHANGES = (("brain_volume", 0.9), ("brain_volume", 1.1), ("ventricle_volume", 0.7), ("ventricle_volume", 1.4))


def main() -> None:
    frames = [BRAINS.sample(2000, seed).to_frame() for seed in range(3)]
    models = [dscm.fit(frame, "synthetic_brains", seed) for seed, frame in enumerate(frames)]
    new = BRAINS.sample(200, 99).to_frame()
    before = np.stack(new[IMAGE])
    print_header(
        "intervention", "brain (ml), true", "ours", "ventricles (ml), true", "ours", "pixel error", "if unchanged"
    )
    for node, factor in CHANGES:
        do = {node: new[node].to_numpy() * factor}
        true = BRAINS.sample(200, 99, do).images[IMAGE]
        found = np.concatenate([np.stack(model.counterfactual(new, do)[IMAGE]) for model in models])
        start, should, did = (np.mean(measure_volumes(images), axis=1) for images in (before, true, found))
        changes = (f"{after[which] - start[which]:+.1f}" for which in (0, 1) for after in (should, did))
        errors = (
            f"{np.sqrt(np.mean((images.reshape(-1, *true.shape) - true) ** 2)):.3f}" for images in (found, before)
        )
        print_row(f"{node} x {factor}", *changes, *errors)
    print("\nThe image's held-out bound on one table, under three seeds of training:")
    for parents in (["age", "brain_volume", "ventricle_volume"], ["age", "brain_volume"], []):
        edges, frame = [(parent, IMAGE) for parent in parents], frames[0][[*parents, IMAGE]]
        bounds = [dscm.fit(frame, edges, seed).log_likelihood(new)[IMAGE].mean() for seed in range(3)]
        print(f"  {', '.join(parents) or 'no parents'}: {', '.join(f'{bound:.0f}' for bound in bounds)}")


if __name__ == "__main__":
    main()

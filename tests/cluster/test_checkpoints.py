"""Recovering from what a kill can leave in the folder of a Ray Train run."""

import numpy as np
import pytest

from causal_tasks.io.arrays import pack
from cluster.ray_internals import get_checkpoint_snapshot_name
from cluster.training.checkpoints import CHECKPOINT_FILE, recover_checkpoint


def make_checkpoint(epoch):
    return pack([[1.0, 1.0]] * epoch, {"weights": np.full(1000, epoch)})


def write_run(folder, snapshot, contents):
    """Write checkpoints from the oldest to the newest. None stands for a folder whose file was never begun."""
    folder.mkdir()
    (folder / get_checkpoint_snapshot_name()).write_text(snapshot)
    for second, content in enumerate(contents):
        checkpoint = folder / f"checkpoint_2026-01-01_00-00-{second:02}.000000"
        checkpoint.mkdir()
        if content is not None:
            (checkpoint / CHECKPOINT_FILE).write_bytes(content)


WHOLE = make_checkpoint(3)
DAMAGED = {"missing": None, "empty": b"", "cut": WHOLE[:4000], "holed": WHOLE[:4000] + bytes(100) + WHOLE[4100:]}


@pytest.mark.parametrize("snapshot", ["", '{"checkpoint_results": [{"check'])
@pytest.mark.parametrize("damage", DAMAGED)
def test_the_newest_intact_checkpoint_is_recovered_and_alone_kept(tmp_path, snapshot, damage):
    write_run(tmp_path / "run", snapshot, [make_checkpoint(1), make_checkpoint(2), DAMAGED[damage]])
    # The second time stands for another kill before a new checkpoint was written.
    for storage in (str(tmp_path), tmp_path.as_uri()):
        assert recover_checkpoint(storage, "run") == make_checkpoint(2)
        assert [path.name for path in (tmp_path / "run").iterdir()] == ["checkpoint_2026-01-01_00-00-01.000000"]


def test_a_run_without_an_intact_checkpoint_starts_afresh(tmp_path):
    assert recover_checkpoint(str(tmp_path / "no storage yet"), "run") is None
    write_run(tmp_path / "run", "", DAMAGED.values())
    assert recover_checkpoint(str(tmp_path), "run") is None
    assert not list((tmp_path / "run").iterdir())

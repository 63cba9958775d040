import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from pyro import poutine

from causal_tasks import InputError, discover, dscm
from causal_tasks.data.simulation.brain_images import measure_volumes
from causal_tasks.data.simulation.builtin_scms import SCMS
from causal_tasks.dscm.family import Family
from causal_tasks.dscm.images.training import WorkerGroup, train_image
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description import Node
from causal_tasks.dscm.structure.variables import Column, Variable, build_column

BRAINS = SCMS["synthetic_brains"]
IMAGE = "synthetic_image"


def pixels(frame):
    return np.stack(frame[IMAGE].to_list())


@pytest.fixture(scope="module")
def model():
    return dscm.fit(BRAINS.sample(600, 0).to_frame(), "synthetic_brains", epochs=20, image_epochs=16)


@pytest.fixture(scope="module")
def new():
    return BRAINS.sample(40, 1).to_frame()


def test_the_synthetic_images_show_their_volumes(new):
    brain, ventricles = measure_volumes(pixels(new))
    assert np.allclose(brain, new.brain_volume, rtol=0.02)
    assert np.allclose(ventricles, new.ventricle_volume, atol=3.5)


@pytest.mark.parametrize(("node", "factor", "which"), [("brain_volume", 0.88, 0), ("ventricle_volume", 1.4, 1)])
def test_setting_a_volume_changes_its_area_accordingly(model, new, node, factor, which):
    do = {node: new[node].to_numpy() * factor}
    before, found, true = map(pixels, (new, model.counterfactual(new, do), BRAINS.sample(40, 1, do).to_frame()))
    change = np.array(measure_volumes(found)) - measure_volumes(before)
    assert change[which].mean() == pytest.approx((factor - 1) * new[node].mean(), rel=0.3)
    assert (np.sign(change[which]) == np.sign(factor - 1)).all()
    assert np.square(found - true).mean() < 0.5 * np.square(before - true).mean()
    if node == "ventricle_volume":
        assert np.abs(change[0]).mean() < 0.01 * new.brain_volume.mean()


def test_a_null_intervention_returns_the_image(model, new):
    assert (pixels(model.counterfactual(new, {"age": new.age})) == pixels(new)).all()
    assert np.allclose(pixels(model.counterfactual(new, {"age": new.age + 1e-9})), pixels(new), atol=1e-4)


def test_an_image_model_samples_saves_and_runs_in_pyro(model, new, tmp_path):
    model.save(tmp_path / "m.dscm")
    drawn = dscm.load(tmp_path / "m.dscm").sample(30)
    assert (pixels(drawn) == pixels(model.sample(30))).all()
    assert np.corrcoef(measure_volumes(pixels(drawn))[0], drawn.brain_volume)[0, 1] > 0.8
    assert poutine.trace(model.pyro_model).get_trace(3).nodes[IMAGE]["value"].shape == (3, 32, 32)
    shuffled = new.assign(brain_volume=new.brain_volume.to_numpy()[::-1])
    assert model.log_likelihood(new)[IMAGE].mean() > model.log_likelihood(shuffled)[IMAGE].mean()


def small_family(**settings):
    data = BRAINS.sample(40, 0)
    odd = Column(Variable(IMAGE, shape=(9, 14)), data.images[IMAGE][:, 5:14, :14])
    return Family(odd, (build_column(data, Node("age")),), Training(image_epochs=3, image_batch_size=4, **settings), 0)


@pytest.mark.slow
def test_training_resumed_from_a_checkpoint_ends_the_same():
    kept, resumed = [], []
    whole = train_image(small_family(), "cpu", WorkerGroup(keep=kept.append))
    again = train_image(small_family(), "cpu", WorkerGroup(checkpoint=kept[0], keep=resumed.append))
    assert resumed == kept[1:]
    assert (again.held_out == whole.held_out).all()


def test_a_diverging_image_is_reported():
    assert train_image(small_family(image_learning_rate=1e6), "cpu").diverged


@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")
def test_a_gpu_agrees_with_the_cpu():
    on_gpu, on_cpu = (train_image(small_family(), device).held_out.mean() for device in ("cuda", "cpu"))
    assert on_gpu == pytest.approx(on_cpu, rel=0.05)


def test_pictures_and_arrays_give_the_same_column(tmp_path):
    images = np.random.default_rng(0).integers(0, 255, (4, 8, 9), dtype=np.uint8)
    (folder := tmp_path / "slices" / "site").mkdir(parents=True)
    Image.fromarray(images[0]).save(folder / "007.png")
    Image.fromarray(images[1]).convert("RGBA").save(folder / "B.PNG")
    Image.fromarray(images[2].astype(np.uint16)).save(folder / "c.tif")
    Image.fromarray(images[3]).convert("P").save(folder / "d.bmp")
    np.save(tmp_path / "a.npy", images[..., None])
    np.savez(tmp_path / "a.npz", other=[1], scan=images)
    table = pd.DataFrame({"Scan": [7.0, "b.png", "site\\c.tif", "slices/site/d"]})
    for path in ("slices", "a.npy", "a.npz"):
        assert np.allclose(np.stack(dscm.with_images(table, {"scan": tmp_path / path}).Scan), images, atol=1e-3)
    for frame, path, message in (
        (table.assign(Scan="e.png"), "slices", "'e.png' in column 'Scan', row 0, is no picture"),
        (table[:3], "a.npy", "4 images for 3 rows"),
        (table.rename(columns={"Scan": "x"}), "slices", "needs a column of file names"),
        (table, "gone.npy", "Cannot read"),
    ):
        with pytest.raises(InputError, match=message):
            dscm.with_images(frame, {"scan": tmp_path / path})


def test_what_images_cannot_do_is_refused(model, new):
    with pytest.raises(InputError, match="cannot be set"):
        model.counterfactual(new, {IMAGE: 0})
    with pytest.raises(InputError, match="which 'pc' cannot use"):
        discover(new, "pc")
    uneven = new.copy()
    uneven.at[3, IMAGE] = np.zeros((8, 8))
    with pytest.raises(InputError, match=r"row 3: the image is \(8, 8\)"):
        dscm.fit(uneven, [])

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from pyro.distributions.transforms import Spline

from benchmarks.deep_scms.plain_pyro import compute_held_out_likelihood
from causal_tasks import Dataset, InputError
from causal_tasks.dscm.family import Family
from causal_tasks.dscm.fitting import Diverged, Fitter
from causal_tasks.dscm.mechanisms import network, spline
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description_files import read_description
from causal_tasks.dscm.structure.support import Support
from causal_tasks.dscm.structure.variables import Column, Variable
from causal_tasks.dscm.training.candidates import list_candidates
from causal_tasks.dscm.training.devices import choose_device
from causal_tasks.dscm.training.families import train_families
from causal_tasks.dscm.training.stack import solve

QUICK = Training(epochs=12, patience=4)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")


def families(seed, training=QUICK, rows=403):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=rows), np.exp(rng.normal(size=rows))
    y, kind = np.sin(2 * x) + np.log(z) + 0.3 * rng.normal(size=rows), 1.0 * (x > rng.logistic(size=rows)) + (z > 2)
    x, z = Column(Variable("x"), x), Column(Variable("z", support=Support(lower=0)), z)
    y, kind = Column(Variable("y"), y), Column(Variable("kind", ("a", "b", "c")), kind)
    return [Family(*each, training, seed) for each in ((y, (x, z)), (z, ()), (x, (kind,)), (kind, (x, z)))]


def are_same(a, b):
    return all(np.array_equal(a.arrays[name], b.arrays[name]) for name in a.arrays) and (a.losses == b.losses).all()


def test_the_spline_is_pyros_and_can_be_inverted():
    generator = torch.Generator().manual_seed(0)
    parameters = torch.randn(1, *spline.PARAMETER_SHAPE, generator=generator, dtype=torch.float64)
    peer = Spline(1, spline.BINS, spline.BOUND, order="quadratic").double()
    peer.unnormalized_widths.data, peer.unnormalized_heights.data = parameters[:, 0], parameters[:, 1]
    # Pyro's slopes are 0.001 more than a softplus, and its end slopes 0.999.
    peer.unnormalized_derivatives.data = (parameters[:, 2, :-1].exp() - 1e-3).expm1().log()
    x = torch.linspace(-6.01, 6, 500, dtype=torch.float64)
    forward = spline.ForwardPass(parameters, x[None])
    y, log_slope = forward.outputs, forward.log_slopes
    expected = peer(x[:, None])
    assert torch.allclose(y[0], expected[:, 0], atol=1e-3)
    assert torch.allclose(log_slope[0], peer.log_abs_det_jacobian(x[:, None], expected)[:, 0], atol=2e-3)
    assert torch.allclose(spline.invert(parameters, y), x[None], atol=1e-10)


@pytest.mark.parametrize("has_hidden", [True, False])
@pytest.mark.parametrize(
    ("kind", "changes"), [(network.CategoryLoss, 0), *product([network.FlowLoss, network.IntervalLoss], [0, 3])]
)
def test_the_written_gradients_are_autograds(kind, changes, has_hidden):
    rng, is_flow = np.random.default_rng(0), kind is not network.CategoryLoss
    shapes = {
        name: w.shape
        for name, w in network.initialise_weights(0, "", [], 8, 4 + changes if changes else 2, has_hidden).items()
    }
    shapes |= {"tails": (2, 1), "spline": spline.PARAMETER_SHAPE} if is_flow else {}
    shapes |= {"spline_changes": (3 * spline.BINS, changes)} if changes else {}
    weights = {
        name: torch.tensor(rng.normal(0, 0.15, (3, *shape)), requires_grad=True) for name, shape in shapes.items()
    }
    # Wide enough to reach beyond the spline.
    targets = rng.normal(0, 3, (3, 1, 99)) if is_flow else np.eye(2)[rng.integers(2, size=(3, 99))].swapaxes(1, 2)
    if kind is network.IntervalLoss:
        targets = np.hstack([np.where(targets < 0, -1e4, targets - 0.3), targets])
    loss = kind(weights, torch.tensor(rng.normal(size=(3, 8, 99))), torch.tensor(targets))
    expected = dict(zip(weights, torch.autograd.grad(loss.row_losses.sum(), list(weights.values())), strict=True))
    with torch.no_grad():
        torch.testing.assert_close(loss.compute_gradients(), expected)


@pytest.mark.slow
def test_training_reaches_what_plain_pyro_does():
    x, noise = np.random.default_rng(0).normal(size=(2, 1500))
    # The line and the curve are fixed before training, so it is the uneven noise that both sides have to learn.
    child = Column(Variable("y"), np.sin(2 * x) + np.exp(x / 2) * noise)
    family = Family(child, (Column(Variable("x"), x),), Training(epochs=120, patience=0, batch_size=512), 0)
    (fitted,) = train_families([family])
    assert fitted.losses[:, 1].min() < fitted.losses[0, 1] - 0.1
    assert fitted.held_out.mean() == pytest.approx(compute_held_out_likelihood(family, 120), abs=0.05)


def test_no_digit_of_a_family_depends_on_its_batch_mates():
    everyone = [family for seed in range(5) for family in families(seed)]
    together = train_families(everyone)
    assert len({len(fitted.losses) for fitted in together}) > 1
    for chosen in ([0], [3], [17, 2, 1], [4, 8, 7, 11, 12, 13, 19]):
        for number, fitted in zip(chosen, train_families([everyone[number] for number in chosen]), strict=True):
            assert are_same(fitted, together[number])


def test_a_diverging_family_is_reported_and_spoils_no_other():
    ((part,),) = list_candidates(families(0)[0])
    sound = part.problem
    broken = replace(sound, training=np.where(sound.training == sound.training.max(), np.nan, sound.training))
    bad, good = solve([broken, sound], part.loss_type, QUICK, "cpu")
    (alone,) = solve([sound], part.loss_type, QUICK, "cpu")
    assert "not finite" in bad.diverged
    assert not good.diverged
    np.testing.assert_equal(good.weights, alone.weights)


def fitter(training=QUICK):
    data = Dataset(tuple("abcd"), np.random.default_rng(0).normal(size=(200, 4)).cumsum(axis=1))
    return Fitter(data, training, 0, lambda asked: [(fitted, True) for fitted in train_families(asked)])


def test_a_loss_that_blows_up_is_no_fit():
    with pytest.raises(Diverged, match=r"diverged: its loss .* Lower `learning_rate`"):
        fitter(Training(learning_rate=50, epochs=10)).fit(read_description(["a -> b"])[0])


def test_a_graph_that_differs_in_one_edge_trains_one_family():
    own = fitter()
    own.fit(read_description(["a -> b", "b -> c", "c -> d"])[0])
    own.fit(read_description(["a -> b", "b -> c", "c -> d", "a -> d"])[0])
    assert own.get_metrics() == {"families_trained": 5, "families_reused": 3}


def test_a_key_follows_all_that_shapes_the_mechanism():
    family = families(0)[0]
    other_rows = Column(family.child.variable, family.child.values + 1e-9)
    changes = [{"seed": 1}, {"parents": family.parents[:1]}, {"training": Training()}, {"child": other_rows}]
    assert len({family.key, *(replace(family, **change).key for change in changes)}) == 5
    assert replace(family, training=replace(QUICK, image_epochs=3)).key == family.key


def test_training_leaves_torchs_global_state_alone():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        train_families(families(0)[:1])
    assert torch.equal(state, torch.get_rng_state())
    assert threads == torch.get_num_threads()


@pytest.mark.parametrize(("device", "message"), [("cuda:99", "is not there"), ("tpu", "must be 'auto'")])
def test_an_impossible_device_is_refused(device, message):
    with pytest.raises(InputError, match=message):
        choose_device(device)


@needs_gpu
def test_a_gpu_agrees_with_the_cpu():
    asked = families(0, Training(epochs=20, patience=0))
    for on_gpu, on_cpu in zip(train_families(asked, choose_device()), train_families(asked), strict=True):
        assert on_gpu.device == "cuda"
        assert on_gpu.held_out.mean() == pytest.approx(on_cpu.held_out.mean(), abs=0.01)

"""Each way to break an assumption has the strength that it is given, and changes nothing else."""

import networkx as nx
import numpy as np
import pytest
from scipy import stats

from causal_tasks import Graph
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.data.simulation.violations import Violations
from causal_tasks.priors.simulated_expert import SimulatedExpert
from tests.examples import as_networkx, frame_of, graph, random_dag

DAG, ROOTS, ROWS = graph("a-->b b-->c a-->d"), Graph("abc", []), 20_000
CLEAN = frame_of(DAG, rows=ROWS)


def broken(dag=DAG, **strengths):
    return frame_of(dag, rows=ROWS, **strengths)


@pytest.mark.parametrize("name", Violations.model_fields)
def test_strength_0_is_the_clean_table(name):
    assert broken(**{name: 0}).equals(CLEAN)
    assert not broken(**{name: 0.5}).equals(CLEAN)


def test_a_hidden_cause_gives_its_children_its_share_as_their_correlation():
    frame = broken(ROOTS, hidden_causes=0.4)
    assert frame.corr().to_numpy()[np.triu_indices(3, 1)] == pytest.approx(0.4, abs=0.02)
    assert frame.var().to_numpy() == pytest.approx(1, abs=0.04)


def test_measurement_error_is_its_share_of_the_variance_and_reaches_no_child():
    frame = broken(measurement_error=0.3)
    errors = frame - CLEAN
    assert (errors.var() / frame.var()).to_numpy() == pytest.approx(0.3, abs=0.01)
    assert errors.corr().to_numpy() == pytest.approx(np.eye(4), abs=0.03)


def test_skew_gives_lognormal_margins_with_the_same_ranks():
    frame = broken(skew=0.5)
    assert frame.rank().equals(CLEAN.rank())
    assert frame.skew().to_numpy() == pytest.approx(stats.lognorm(0.5).stats("s"), abs=0.25)


def test_ordinal_columns_have_five_levels_in_order():
    frame = broken(ordinal=0.5)
    assert sorted(frame.nunique()) == [5, 5, ROWS, ROWS]
    assert all(frame[name][CLEAN[name].sort_values().index].is_monotonic_increasing for name in frame)


def test_varying_noise_moves_the_log_of_the_spread():
    frame = broken(varying_noise=0.8)
    noise = frame.b - np.polyval(np.polyfit(frame.a, frame.b, 1), frame.a)
    assert np.polyfit(np.tanh(frame.a), np.log(noise.abs()), 1)[0] == pytest.approx(0.8, abs=0.05)
    assert noise.var() == pytest.approx(1, abs=0.05)


def test_autocorrelation_is_that_of_every_column():
    frame = broken(autocorrelation=0.7)
    assert [frame[name].autocorr() for name in frame] == pytest.approx([0.7] * 4, abs=0.02)


def test_batches_are_five_runs_each_with_its_shift():
    nodes = Graph(map(str, range(100)), [])
    shifts = (frame_of(nodes, batch_effects=2) - frame_of(nodes)).to_numpy().reshape(5, 200, 100)
    assert np.ptp(shifts, axis=1).max() < 1e-9
    assert shifts.std() == pytest.approx(2, abs=0.2)


def test_outliers_are_their_share_of_the_cells():
    distances = ((broken(outliers=0.05) - CLEAN) / CLEAN.std(ddof=0)).abs().to_numpy()
    assert (distances > 0).mean() == pytest.approx(0.05, abs=0.003)
    assert 4 <= distances[distances > 0].min() < distances.max() <= 10


def test_selection_keeps_the_number_of_rows_and_joins_independent_causes():
    frame = broken(ROOTS, selection=0.5)
    # Half of a normal sum is kept, and each cause has this squared correlation with that sum.
    lost = 2 / np.pi / (3 * 1.25)
    assert len(frame) == ROWS
    assert frame.cov().to_numpy() == pytest.approx(np.eye(3) - lost, abs=0.03)


def test_a_network_refuses_violations():
    with pytest.raises(ValueError, match="'skew' needs a mechanism"):
        Simulation(mechanism="network", skew=1)


def test_an_llm_like_expert_errs_by_shortcuts_and_seldom_by_reversals():
    dag = random_dag(0, 60, 120)
    closure, kinds = nx.transitive_closure(as_networkx(dag)), []
    for seed in range(10):
        stated = SimulatedExpert(precision=0.6, recall=0.5, errors="llm_like").draw(dag, seed).stated(0.5)
        false = stated.keys() - set(dag.arrows)
        assert (len(stated), len(false)) == (100, 40)
        kinds += [(closure.has_edge(*pair), pair[::-1] in dag.arrows) for pair in false]
    # The other two fifths come from all pairs, of which a few are shortcuts or reversals too.
    by_chance = (closure.number_of_edges() - 120) / (60 * 59), 120 / (60 * 59)
    assert np.mean(kinds, axis=0) == pytest.approx(np.array([0.5, 0.1]) + 0.4 * np.array(by_chance), abs=0.025)

"""Rows that belong together, such as the visits of one patient."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from causal_tasks import InputError, dscm
from causal_tasks.data.design.columns import DesignColumns
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.dscm.fitting import Fitter
from causal_tasks.dscm.local import train_locally
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.storage.serialisation import deserialise_model
from causal_tasks.dscm.structure.description import Description, Node

CAUSES = [f"x{number}" for number in range(12)]
EDGES = [(cause, "y") for cause in CAUSES]


def visits(patients, seed=0):
    """Nothing predicts `y`, but a patient's eight visits are nearly the same."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(patients, 13)).repeat(8, axis=0) + 0.05 * rng.normal(size=(8 * patients, 13))
    labels = np.repeat([f"patient {number}" for number in range(patients)], 8)
    return pd.DataFrame(values, columns=[*CAUSES, "y"]).assign(who=labels).sample(frac=1, random_state=0)


def read_fit(path):
    return deserialise_model(path.read_bytes(), "")


def test_repeated_visits_do_not_inflate_the_likelihood():
    excess = {"group": [], "exclude": []}
    for seed in range(8):
        for option, found in excess.items():
            model = dscm.fit(visits(60, seed), EDGES, form="linear", **{option: "who"})
            found.append(model.summary().log_likelihood.y - model.log_likelihood(visits(300, 99)).y.mean())
    # A line of 13 terms that has seen all 60 patients looks about 13/60 nats better than it is.
    assert np.mean(excess["exclude"]) > 0.18
    assert np.mean(excess["group"]) < 0.1


def test_groups_stay_whole_and_errors_are_by_group(tmp_path):
    frame = visits(50)
    dscm.fit(frame, EDGES, form="linear", group="WHO").save(tmp_path / "m.dscm")
    assert b"patient" not in (tmp_path / "m.dscm").read_bytes()
    fit = read_fit(tmp_path / "m.dscm")
    assert [frame.who.iloc[rows].nunique() for rows in fit.split] == [34, 6, 10]
    assert [len(rows) for rows in fit.split] == [34 * 8, 6 * 8, 10 * 8]
    model = dscm.load(tmp_path / "m.dscm")
    held_out = frame.iloc[fit.split.held_out]
    scores = model.log_likelihood(held_out).y
    peer = sm.OLS(scores, np.ones(80)).fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(held_out.who)[0]})
    assert model.summary().loc["y", ["log_likelihood", "standard_error"]].tolist() == pytest.approx(
        [scores.mean(), peer.bse.iloc[0]]
    )


@pytest.mark.slow
def test_folds_and_images_hold_out_whole_groups():
    frame = visits(12)[["x0", "y", "who"]]
    frame["scan"] = list(np.random.default_rng(0).random((96, 8, 8)))
    asked = []

    def train(families):
        asked.extend(families)
        return train_locally("cpu", families)

    dataset = build_dataset(frame, design_columns=DesignColumns(group="who"))
    fitter = Fitter(dataset, Training(form="linear", image_epochs=1, image_batch_size=2), 0, train)
    fitter.cross_validate([(Node("y"), [Node("x0")])], 3)
    assert sorted(np.concatenate([family.split().held_out for family in asked])) == list(range(96))
    fit = fitter.fit(Description((Node("x0"), Node("scan", parents=("x0",)))))
    assert len(fit.mechanisms["scan"].held_out) == 16
    assert all(sum(frame.who.iloc[rows].nunique() for rows in family.split()) == 12 for family in asked)


@pytest.mark.parametrize(
    ("patients", "group", "message"),
    [(6, "who", "6 groups are too few"), (20, "y", "cannot be a node too"), (20, "whom", "Did you mean 'who'")],
)
def test_a_bad_group_is_named(patients, group, message):
    with pytest.raises(InputError, match=message):
        dscm.fit(visits(patients), EDGES, group=group)


def test_an_old_model_learns_its_split_from_its_table():
    fit = read_fit(Path(__file__).parent / "model_format_1.dscm")
    with pytest.raises(InputError, match="too old to say which rows were held out"):
        _ = fit.split
    held_out = len(next(iter(fit.mechanisms.values())).held_out)
    assert len(fit.match_table(5 * held_out).split.held_out) == held_out
    with pytest.raises(InputError, match="not the rows"):
        fit.match_table(6 * held_out)

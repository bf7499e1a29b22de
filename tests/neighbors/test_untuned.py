"""``tune=False`` against scikit-learn's nearest neighbours."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import hedgerow as hr


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"k": 4, "p": 1}, {"n_neighbors": 4, "p": 1}),
        ({"weights": "distance"}, {"weights": "distance"}),
        ({"metric": "cosine"}, {"metric": "cosine"}),
    ],
)
def test_predictions_are_scikit_learns(form, ours, theirs, tmp_path):
    """With four classes at random, many votes are tied."""
    random = np.random.default_rng(0)
    X, Q = map(form, np.split(random.normal(size=(500, 3)) * [1, 10, 0.1], [300]))
    classes, numbers = random.choice(list("dcba"), 300), random.normal(size=300)
    hr.KNNClassifier(tune=False, **ours).fit(X, classes).save(tmp_path / "m")
    model, peer = hr.load(tmp_path / "m"), KNeighborsClassifier(**theirs).fit(X, classes)
    assert model.predict(Q).tolist() == peer.predict(Q).tolist()
    np.testing.assert_allclose(model.predict_proba(Q), peer.predict_proba(Q), atol=1e-9)
    np.testing.assert_allclose(
        hr.KNNRegressor(tune=False, **ours).fit(X, numbers).predict(Q),
        KNeighborsRegressor(**theirs).fit(X, numbers).predict(Q),
        atol=1e-9,
    )


def test_a_table_of_fewer_than_five_rows_uses_them_all():
    assert hr.KNNRegressor(tune=False).fit([[0], [1], [5]], [1, 2, 6]).predict([[0]]) == 3


def test_the_command_line(cli, penguins):
    penguins.to_pandas().to_csv("birds.csv", index=False)
    train = "train", "birds.csv", "-t", "species", "--no-tune", "--no-score"
    cli(*train, "--model", "knn", "-o", "m")
    model = hr.load("m")
    assert (model.k_, model.p_, model.weights_, model.scale_) == (5, 2, "uniform", "none")
    assert "--no-tune does not apply" in cli(*train, fails=True).err

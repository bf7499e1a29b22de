"""Filters, removed rows, the inner product and the haversine, and random sequences of them all."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics.pairwise import cosine_distances, haversine_distances

import hedgerow as hr
from hedgerow.neighbors.search import exact
from hedgerow.neighbors.search.quantized import building, cost_model
from hedgerow.neighbors.search.simd import tiles

METRICS = {
    "manhattan": {"p": 1},
    "euclidean": {"p": 2},
    "cubic": {"p": 3},
    "chebyshev": {"p": np.inf},
    "cosine": {"metric": "cosine"},
    "dot": {"metric": "dot"},
    "haversine": {"metric": "haversine"},
}
FORMS = [(name, np.array) for name in METRICS] + [
    (name, sparse.csr_array) for name in ("manhattan", "euclidean", "cosine", "dot")
]


def brute_force(X, Q, name):
    X, Q = X.astype(float), Q.astype(float)
    if name == "cosine":
        return np.where(~Q.any(axis=1)[:, None] & ~X.any(axis=1), 0, cosine_distances(Q, X))
    if name == "dot":
        return -Q @ X.T
    if name == "haversine":
        return haversine_distances(Q, X)
    return np.linalg.norm(Q[:, None] - X, METRICS[name]["p"], axis=2)


def assert_nearest(found, rows, distances):
    """Check one query's result against all the distances, which are infinite if not allowed."""
    expected = np.sort(distances)[: len(rows)]
    np.testing.assert_allclose(found, expected, 1e-11, 1e-12)
    np.testing.assert_allclose(distances[rows], expected, 1e-11, 1e-12)
    assert np.lexsort((rows, found)).tolist() == list(range(len(set(rows))))
    if np.array_equal(found, distances[rows]) and np.array_equal(found, found.round()):
        assert rows.tolist() == distances.argsort(kind="stable")[: len(rows)].tolist()


def use_the_scan(patch):
    """Have even a tiny index build a scan, in two passes, and save it."""
    patch.setattr(exact, "_MIN_WORK_TO_COMPILE", 0)
    patch.setattr(exact, "_MIN_WORK_TO_QUANTIZE", 0)
    patch.setattr(exact, "_MIN_VALUES_TO_SAVE", 0)
    patch.setattr(building, "_MOST_CODES_HELD", 0)
    patch.setattr(building, "_VALUES_PER_BLOCK", 1_000)


class Session:
    """An index, beside the rows and flags from which brute force gives the same results."""

    def __init__(self, random, name, form, path):
        self.random, self.name, self.form, self.path = random, name, form, path
        self.width = 2 if name == "haversine" else random.choice([1, 3, 7, 20, 70])
        self.kind = random.choice(["whole", "duplicates", "real"])
        self.X = self.new_rows(random.choice([1, 40, 700]))
        self.remains = np.ones(len(self.X), bool)
        self.where = None
        self.index = hr.NeighborIndex(form(self.X), **METRICS[name])

    def new_rows(self, n_rows):
        random, shape = self.random, (n_rows, self.width)
        if self.name == "haversine":
            rows = random.uniform(-1, 1, shape) * [1.57, 3.14]
        elif self.kind == "real":
            rows = random.normal(size=shape) * random.lognormal(size=(n_rows, 1))
        else:
            rows = random.integers(4, size=shape) * (random.random(shape) < 0.3)
            rows = rows.astype(random.choice([np.uint8, np.float32]))
        if self.kind == "duplicates":
            rows = rows[random.integers(1 + n_rows // 20, size=n_rows)]
        return rows.astype(np.float32) if random.random() < 0.7 else rows

    def add(self):
        rows = self.new_rows(self.random.choice([1, 9, 200]))
        self.index.add(self.form(rows))
        self.X = np.vstack([self.X, rows])
        self.remains = np.append(self.remains, np.ones(len(rows), bool))
        self.where = None

    def remove(self):
        share = self.random.choice([0.01, 0.5, 0.98])
        rows = np.flatnonzero(self.remains & (self.random.random(len(self.X)) < share))
        self.index.remove(self.random.permutation(rows))
        self.remains[rows] = False

    def save_and_load(self):
        self.index.save(self.path)
        self.index = hr.NeighborIndex.load(self.path)

    def pickle(self):
        self.index = pickle.loads(pickle.dumps(self.index))

    def filter(self):
        keys = self.random.random(len(self.X)) if self.random.random() < 0.5 else self.X[:, 0]
        self.where = keys <= np.quantile(keys, self.random.choice([0, 0.03, 0.5, 1]))

    def query(self):
        random, index, where = self.random, self.index, self.where
        assert (len(index), (~index.removed).tolist()) == (self.remains.sum(), list(self.remains))
        allowed = self.remains if where is None else self.remains & where
        own = random.random() < 0.2 and len(index) < 100
        Q = self.X[self.remains] if own else self.new_rows(random.choice([1, 30]))
        queries = None if own else self.form(Q)
        distances = np.where(allowed, brute_force(self.X, Q, self.name), np.inf) if len(Q) else Q
        if own and len(Q):
            distances[np.arange(len(Q)), np.flatnonzero(self.remains)] = np.inf
        if allowed.sum() > own:
            k = min(random.choice([1, 5, 70]), allowed.sum() - own)
            for each in zip(*index.query(queries, k, where=where), distances, strict=True):
                assert_nearest(*each)
        known = distances[np.isfinite(distances)]
        radius = (random.choice(known) if len(known) else 1) + 1e-7
        found = index.query_radius(queries, radius, where=where)
        for near, rows, every in zip(*found, distances, strict=True):
            assert len(rows) == (every <= radius).sum()
            assert_nearest(near, rows, every)


@settings(max_examples=settings.default.max_examples // 4)
@given(seed=st.integers(0, 10**6), scans=st.booleans())
@pytest.mark.parametrize(("name", "form"), FORMS)
def test_random_sequences_equal_brute_force(name, form, seed, scans, tmp_path_factory):
    random = np.random.default_rng(seed)
    with pytest.MonkeyPatch.context() as patch:
        if scans:
            use_the_scan(patch)
        session = Session(random, name, form, tmp_path_factory.mktemp("sequence") / "index")
        steps = ["add", "remove", "save_and_load", "pickle", "filter", "filter", "query", "query"]
        for step in *random.choice(steps, 12), "query":
            getattr(session, step)()


@pytest.mark.parametrize("kind", [tiles.DOT, tiles.BYTE_DOT, tiles.WRAPPED_DOT])
@pytest.mark.parametrize("shape", ["plain", "lengths", "outlier", "offset", "tiny", "huge"])
def test_the_inner_product_on_every_tile(kind, shape, monkeypatch):
    use_the_scan(monkeypatch)
    plan = cost_model.byte_plan
    monkeypatch.setattr(cost_model, "_BYTE_KINDS", {tiles.DOT: {kind} - {tiles.DOT}})
    monkeypatch.setattr(
        cost_model, "byte_plan", lambda *given: (got := plan(*given)) and got._replace(cycles=-1)
    )
    random = np.random.default_rng(0)
    rows = random.normal(size=(2_040, 64)) + 1e4 * (shape == "offset")
    rows *= {"tiny": 1e-160, "huge": 1e98}.get(shape, 1)
    rows *= random.lognormal(size=(2_040, 1)) if shape == "lengths" else 1
    rows[50] *= 1e6 if shape == "outlier" else 1
    rows[0] = 0
    X, Q = rows[40:], rows[:40]
    distances = -np.cumsum(Q[:, None] * X, axis=2)[:, :, -1]  # summed in order of column
    index = hr.NeighborIndex(X, metric="dot")
    expected = np.sort(distances)[:, :9], distances.argsort(kind="stable")[:, :9]
    np.testing.assert_array_equal(index.query(Q, 9), expected)
    np.testing.assert_array_equal(index.query(Q[1:2], 9)[1], expected[1][1:2])


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
@pytest.mark.parametrize("plan", [(16, 48), (32, 32)], ids=["whole codes", "panels alone"])
def test_a_scan_with_principal_components_is_saved_and_filtered(name, plan, monkeypatch, tmp_path):
    use_the_scan(monkeypatch)
    monkeypatch.setattr(cost_model, "cheapest_axes", lambda *_: (*plan, 0.0))
    random = np.random.default_rng(0)
    rows = random.normal(size=(3_030, 9)) @ random.normal(size=(9, 80))
    Q, X = np.split((rows + random.normal(size=rows.shape)).astype(np.float32), [30])
    hr.NeighborIndex(X, **METRICS[name]).save(tmp_path / "index")
    index = hr.NeighborIndex.load(tmp_path / "index")
    assert len(index._segments.snapshot(1)[0][0].scan_to_save(1).parts.quantizer.rotation)
    for where in X[:, 0] > 0, X[:, 0] > np.sort(X[:, 0])[-6], X[:, 0] < np.inf:
        distances = np.where(where, brute_force(X, Q, name), np.inf)
        for each in zip(*index.query(Q, 5, where=where), distances, strict=True):
            assert_nearest(*each)


def test_places_at_the_poles_the_date_line_and_a_millimetre_apart():
    places = np.radians([[90, 0], [90, 77], [-90, 0], [0, 179.9], [0, -179.9], [0, 180.1], [51, 0]])
    places = np.vstack([places, places[-1] + [1e-3 / 6.371e6, 0]])
    distances, rows = hr.NeighborIndex(places, metric="haversine").query(places, len(places))
    expected = np.take_along_axis(haversine_distances(places), rows, 1)
    np.testing.assert_allclose(distances, expected, atol=1e-15, rtol=1e-8)
    assert distances[-1, 1] * 6.371e6 == pytest.approx(1e-3, rel=1e-5)


@pytest.mark.parametrize("width", [3, 40])
def test_single_filtered_queries_from_many_threads(width, monkeypatch):
    """The filters alternate, and under them the kd-tree gives way to a scan."""
    monkeypatch.setattr(exact, "_MIN_WORK_TO_COMPILE", 0)
    monkeypatch.setattr(exact, "_MIN_WORK_TO_QUANTIZE", 50 * 900 * 40)
    random = np.random.default_rng(0)
    X, Q = np.split(random.normal(size=(1_200, width)), [900])
    masks = np.repeat([random.random(900) < share for share in (0.5, 0.03, 0.9)], 100, axis=0)
    index = hr.NeighborIndex(X)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda q, mask: index.query([q], 4, where=mask)[1][0], Q, masks))
    expected = np.where(masks, brute_force(X, Q, "euclidean"), np.inf).argsort()[:, :4]
    np.testing.assert_array_equal(found, expected)


def test_a_mask_may_be_changed_between_queries():
    index, mask = hr.NeighborIndex([[0], [1], [2]]), np.array([False, True, True])
    assert index.query([[0]], where=mask)[1] == 1
    mask[1] = False
    assert index.query([[0]], where=mask)[1] == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.query([[0]], where=[True] * 3), "each of the 4 rows, removed ones"),
        (lambda index: index.query_radius([[0]], 1, where=[0, 1, 2, 3]), "True or False"),
        (lambda index: index.query([[0]], 2, where=[True, True, False, False]), "only 1 row"),
        (lambda index: index.query([[0]], 4), "only 3 rows"),
        (lambda index: index.remove([0, 1]), "Row 1 was already removed"),
        (lambda index: index.remove([2, 0, 2]), "Row 2 is listed twice"),
        (lambda index: index.remove([0, 4]), "no row 4"),
        (lambda index: index.remove(-1), "no row -1"),
        (lambda index: index.remove([True, False, False, False]), "flatnonzero"),
        (lambda _: hr.NeighborIndex([[51.5, -0.1]], metric="haversine"), "51.5.*latitude.*radians"),
        (lambda _: hr.NeighborIndex([[0, 0]], metric="haversine").query([[1, 36]]), "longitude"),
        (lambda _: hr.NeighborIndex([[0, 0, 0]], metric="haversine"), "two columns"),
        (lambda _: hr.NeighborIndex([[1e200]], metric="dot"), "up to 1e"),
        (lambda _: hr.NeighborIndex([[1]], 1, metric="dot"), "p=1 does not apply"),
        (lambda _: hr.KNNRegressor(metric="dot").fit([[0], [1]], [0, 1]), "'cosine', not 'dot'"),
        (lambda _: hr.NeighborsTransformer(1, metric="dot").fit([[0], [1]]), "not 'dot'"),
    ],
)
def test_a_refused_call_changes_nothing(call, message):
    index = hr.NeighborIndex([[0], [1], [2], [3]])
    index.remove(1)
    with pytest.raises(hr.HedgerowError, match=message):
        call(index)
    assert index.query([[0]], 3)[1].tolist() == [[0, 2, 3]]

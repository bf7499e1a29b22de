"""Index files: the saved samples, the documented layout, and damage of every kind."""

import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import hedgerow as hr
from hedgerow.io import mapped
from hedgerow.neighbors import index_file
from hedgerow.neighbors.search import exact
from hedgerow.neighbors.search.quantized.scan import QuantizedScan
from hedgerow.neighbors.search.simd import tiles

SAMPLES = Path(__file__).parent / "files"


def sample_rows(n_rows, width=8):
    """The rows of the samples, by a formula that no release of NumPy will change."""
    cells = np.arange(n_rows * width).reshape(n_rows, width)
    return (cells**2 * 7919 % 1009 / 1009 - 0.5).astype(np.float32)


def header_of(data):
    length, crc = struct.unpack_from("<II", data, 16)
    assert zlib.crc32(data[24 : 24 + length]) == crc
    return json.loads(data[24 : 24 + length])


@pytest.fixture
def saves_scans(monkeypatch):
    monkeypatch.setattr(exact, "_MIN_VALUES_TO_SAVE", 0)


@pytest.fixture
def builds_no_scan(monkeypatch):
    return lambda: monkeypatch.delattr(QuantizedScan, "__init__")


@pytest.mark.parametrize("metric", ["cosine", "dot"])
def test_a_file_of_format_1_opens_with_its_scan(metric, builds_no_scan):
    """It was built on 90 rows. Then 10 were added, and the rows 3 and 95 were removed."""
    X = sample_rows(100).astype(float)
    distances = cdist(X, X, "cosine") if metric == "cosine" else -X @ X.T
    distances[:, [3, 95]] = np.inf
    builds_no_scan()
    index = hr.NeighborIndex.load(SAMPLES / f"v1-{metric}.index")
    assert (index.shape, index.metric, index.p) == ((98, 8), metric, 2)
    found, rows = index.query(X, 4)
    np.testing.assert_array_equal(rows, distances.argsort()[:, :4])
    np.testing.assert_allclose(found, np.sort(distances)[:, :4], atol=1e-12)


def test_a_scan_that_this_cpu_cannot_run_is_left_out(monkeypatch):
    expected = hr.NeighborIndex.load(SAMPLES / "v1-cosine.index").query(None, 4)
    monkeypatch.setattr(tiles, "is_available", lambda _: False)
    monkeypatch.delattr(QuantizedScan, "of")
    found = hr.NeighborIndex.load(SAMPLES / "v1-cosine.index").query(None, 4)
    np.testing.assert_array_equal(found, expected)


def test_the_layout_is_as_documented(tmp_path):
    X = sample_rows(600)
    for name in "ab":
        hr.NeighborIndex(X).save(tmp_path / name)
    data = (tmp_path / "a").read_bytes()
    assert data == (tmp_path / "b").read_bytes()
    header = header_of(data)
    entry = header["arrays"]["0/rows"]
    start = len(data) - header["size"] + entry["offset"]
    assert (data[:16], entry["dtype"], entry["shape"]) == (b"hedgerow index\r\n", "<f4", [600, 8])
    assert data[start : start + X.nbytes] == X.tobytes()

    def key(x):
        for _ in range(2):
            x = (x ^ x >> 32) * 0x9E3779B97F4A7C15 % 2**64
        return (x ^ x >> 32) | 1

    blocks = np.split(X.view("<u4").ravel(), [4096])
    sums = [sum(int(word) * key(i) for i, word in enumerate(block, 1)) % 2**64 for block in blocks]
    assert list(struct.unpack_from("<QQ", data, start + X.nbytes)) == sums


@pytest.mark.usefixtures("saves_scans")
@pytest.mark.parametrize(
    ("form", "width", "metric"),
    [
        (np.array, 30, "cosine"),
        (np.array, 30, "dot"),
        (np.array, 2, "haversine"),
        (sparse.csr_array, 5, "minkowski"),
    ],
)
def test_a_damaged_file_is_refused_or_gives_the_same_results(form, width, metric, tmp_path):
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (3_000, width))
    index = hr.NeighborIndex(form(X), metric=metric)
    index.remove([7])
    index.save(tmp_path / "whole")
    whole = np.fromfile(tmp_path / "whole", np.uint8)
    few = np.arange(3_000) % 1_500 == 0
    calls = [
        lambda each: each.query(X[:2], 3),
        lambda each: each.query(X[:2], 2, where=few),
        lambda each: [part[0] for part in each.query_radius(X[:1], 0.3)],
    ]
    expected = [call(index) for call in calls]
    header = header_of(whole.tobytes())
    starts = [len(whole) - header["size"] + each["offset"] for each in header["arrays"].values()]
    n_refused = 0
    for turn, at in enumerate([*range(0, 99, 7), *starts, *random.integers(len(whole), size=90)]):
        data = whole.copy()
        if turn % 3:
            data[at] ^= 1 << turn % 8
        else:
            data[at : at + 4096] = 255 * (turn % 2)
        data.tofile(path := tmp_path / str(turn))
        for call, result in zip(calls, expected, strict=True):
            try:
                np.testing.assert_array_equal(call(hr.NeighborIndex.load(path)), result)
            except hr.ModelFileError:
                n_refused += 1
        path.unlink()
    assert n_refused > 100


@pytest.mark.usefixtures("saves_scans")
@pytest.mark.parametrize("n_earlier", [0, 20])
@pytest.mark.parametrize("width", [40, 5_000])
def test_a_row_is_checked_when_it_is_first_read(n_earlier, width, tmp_path):
    """The damage is to a row's last value. After some queries, single ones take another path."""
    X = np.random.default_rng(0).normal(size=(200_000 // width + 300, width)).astype(np.float32)
    X[-100:] += 9
    hr.NeighborIndex(X).save(tmp_path / "index")
    data = (tmp_path / "index").read_bytes()
    (tmp_path / "index").write_bytes(data.replace(X[-2, -2:].tobytes(), X[-2, -3:-1].tobytes()))
    index = hr.NeighborIndex.load(tmp_path / "index")
    for row in range(n_earlier):
        assert index.query(X[[row]], where=np.arange(len(X)) < 150)[1] == row
    for call in lambda: index.query(X[[-2]]), lambda: index.save(tmp_path / "copy"):
        with pytest.raises(hr.ModelFileError, match="index is damaged"):
            call()


def test_a_file_of_the_wrong_length_is_refused(tmp_path):
    data = (SAMPLES / "v1-dot.index").read_bytes()
    for size in *range(0, len(data), 97), len(data) - 1, len(data) + 1:
        (tmp_path / str(size)).write_bytes((data + b"\0")[:size])
        with pytest.raises(hr.ModelFileError, match=r"cut off|not a hedgerow index"):
            hr.NeighborIndex.load(tmp_path / str(size))


def test_other_files_are_refused(tmp_path, monkeypatch):
    hr.KNNRegressor(1).fit([[0], [1]], [0, 1]).save(tmp_path / "model")
    with pytest.raises(hr.ModelFileError, match="not a hedgerow index"):
        hr.NeighborIndex.load(tmp_path / "model")
    with monkeypatch.context() as patch:
        patch.setattr(index_file, "VERSION", 2)
        hr.NeighborIndex([[0]]).save(tmp_path / "newer")
    with pytest.raises(hr.ModelFileError, match=r"format 2.*Upgrade"):
        hr.NeighborIndex.load(tmp_path / "newer")


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("The disk is full.")

    (tmp_path / "index").write_text("earlier")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="full"):
        hr.NeighborIndex([[0]]).save(tmp_path / "index")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("index", "earlier")]


@pytest.mark.usefixtures("saves_scans")
def test_one_query_checks_few_of_the_rows(tmp_path, monkeypatch, builds_no_scan):
    X = np.random.default_rng(0).normal(size=(60_000, 32))
    hr.NeighborIndex(X).save(tmp_path / "index")
    builds_no_scan()
    index = hr.NeighborIndex.load(tmp_path / "index")
    checked, checksums = [], mapped.checksums
    monkeypatch.setattr(
        mapped, "checksums", lambda words, rows: checked.extend(rows) or checksums(words, rows)
    )
    assert index.query(X[[5]])[1] == 5
    assert 0 < len(checked) * mapped.BLOCK_BYTES < X.nbytes / 10

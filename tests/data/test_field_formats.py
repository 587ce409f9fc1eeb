"""idx, npy, npz, svmlight, extreme-classification text and ARFF; and what damage does to every format."""

import gzip
import io
import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.io.arff
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

import gapgraph as gg
from gapgraph.data import source

X = np.array([[1.5, 0, 2], [0, 0, 0], [0, -3, 4]], np.float32)
LABELS = np.array([[1, 0], [0, 0], [1, 1]])
PIXELS = np.arange(24, dtype=np.uint8).reshape(3, 2, 4)
EXTREME = b"3 3 2\n0 0:1.5 2:2\n\n0,1 1:-3 2:4\n"
DENSE_ARFF = b"""% A comment
@RELATION weather
@attribute 'wind speed' REAL
@attribute outlook {sunny,'light rain'}
@attribute play {yes,no}
@DATA
1.5,sunny,yes
?,'light rain',no
"""
SPARSE_ARFF = (
    b"@relation 'tags: -C -2'\n@attribute a numeric\n@attribute b numeric\n@attribute c numeric\n"
    b"@attribute red {0,1}\n@attribute blue {0,1}\n@data\n{0 1.5,2 2,3 1}\n{}\n{1 -3, 2 4, 3 1, 4 1}\n"
)


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, *target, name="rows", **options):
        (tmp_path / name).write_bytes(content)
        return gg.read_data(tmp_path / name, *target, **options)

    return read


def test_idx_images_find_their_labels(read, tmp_path):
    (tmp_path / "t-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(np.array([7, 0, 9], np.uint8))))
    data = read(gzip.compress(idx(PIXELS)), name="t-images-idx3-ubyte.gz")
    np.testing.assert_allclose(data.X, PIXELS.reshape(3, 8) / 255, rtol=1e-6)
    assert (data.y.tolist(), data.input_shape) == ([7, 0, 9], (2, 4))


def test_npy_and_npz(read, tmp_path):
    np.save(tmp_path / "y.npy", LABELS)
    for data in (
        read(written(lambda file: np.save(file, X)), tmp_path / "y.npy"),
        read(written(lambda file: np.savez(file, y=LABELS, X=X))),
        read(written(lambda file: np.savez(file, x_test=X, y_test=LABELS, x_train=-X, y_train=-X)), sheet="x_test"),
        read(written(lambda file: np.savez(file, mine=X, answers=LABELS)), "answers"),
        read(written(lambda file: scipy.sparse.save_npz(file, scipy.sparse.csc_array(X))), tmp_path / "y.npy"),
    ):
        np.testing.assert_array_equal(scipy.sparse.csr_array(data.X).toarray(), X)
        np.testing.assert_array_equal(data.y, LABELS)


@pytest.mark.parametrize("zero_based", [True, False])
@pytest.mark.parametrize("y", [np.array([-1, 1, 1]), np.array([0.5, 2, 3]), LABELS | [0, 1]])
def test_svmlight_as_scikit_learn_writes_it(read, y, zero_based):
    options = {"zero_based": zero_based, "multilabel": y.ndim == 2, "comment": "about"}
    data = read(written(lambda file: dump_svmlight_file(X, y, file, **options)))
    np.testing.assert_array_equal(data.X.toarray(), X)
    np.testing.assert_array_equal(data.y.toarray() if y.ndim == 2 else data.y, y)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("content", [EXTREME, SPARSE_ARFF])
def test_sparse_labels_and_rows_without_any(read, content, line_end):
    data = read(content.replace(b"\n", line_end))
    np.testing.assert_array_equal(data.X.toarray(), X)
    np.testing.assert_array_equal(data.y.toarray(), LABELS)


def test_mulan_names_the_labels_in_a_file_beside(read, tmp_path):
    (tmp_path / "tags.xml").write_text('<labels xmlns="mulan"><label name="red"/><label name="blue"/></labels>')
    data = read(SPARSE_ARFF.replace(b"-C -2", b""), name="tags-train.arff")
    assert (data.input_names, data.label_names) == (("a", "b", "c"), ("red", "blue"))


def test_dense_arff_agrees_with_scipy(read):
    unquoted = DENSE_ARFF.decode().replace("'light rain'", "rain")  # SciPy keeps the quotes of a value
    expected, data = scipy.io.arff.loadarff(io.StringIO(unquoted))[0], read(DENSE_ARFF)
    np.testing.assert_array_equal(data.X["wind speed"], expected["wind speed"])
    assert data.X["outlook"].tolist() == ["sunny", "light rain"]
    assert data.y.tolist() == [label.decode() for label in expected["play"]]


def test_a_column_of_times_is_not_svmlight(read):
    assert read(b"start,mark\n10:30,1\n11:45,0\n", "mark").y.tolist() == [1, 0]


def huge_npy(file):
    np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx(PIXELS)[:-1], "declares 24 bytes"),
        (struct.pack(">4B3I", 0, 0, 8, 3, *[2**31] * 3), "declares"),
        (written(huge_npy), "as npy"),
        (written(lambda file: np.save(file, np.array([print], object))), "pickle"),
        (written(lambda file: np.savez(file, a=X, b=X)), "one of: a, b"),
        (written(lambda file: np.savez(file, X=X, y=[1])), "3 rows"),
        (b"1 1:1\n1 2:1\n1 3:x\n", "line 3"),
        (b"1 2000000000:1\n", "the limit"),
        (EXTREME.replace(b"3 3 2", b"9 3 2"), "declares 9 rows"),
        (EXTREME.replace(b"3 3 2", b"3 999999999999 2"), "the limit"),
        (EXTREME.replace(b"0,1", b"0,2"), "label 2"),
        (DENSE_ARFF.replace(b"1.5,sunny", b"1.5,foggy"), "line 7: 'foggy'"),
        (DENSE_ARFF.replace(b"1.5,", b""), "line 7: 2 values"),
        (SPARSE_ARFF.replace(b"4 1}", b"5 1}"), "line 10"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(gg.GapgraphError, match=message):
        read(content)


def test_a_small_file_may_not_unpack_to_a_huge_one(read, monkeypatch):
    def archive(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as opened:
            opened.writestr("X.npy", bytes(2**22))

    monkeypatch.setattr(source, "ALWAYS_UNPACKED", 2**20)
    for content in (gzip.compress(b"0\n" * 2**21), written(archive)):
        with pytest.raises(gg.GapgraphError, match="would unpack"):
            read(content)


TABLE = pd.DataFrame({"x": [1.5, 2.5, None], "job": ["cook", "a, b", "cook"], "y": [1, 0, 1]})
GOOD_FILES = {
    "idx": lambda: idx(PIXELS),
    "gzip": lambda: gzip.compress(idx(PIXELS)),
    "npy": lambda: written(lambda file: np.save(file, X)),
    "npz": lambda: written(lambda file: np.savez(file, X=X, y=LABELS)),
    "sparse npz": lambda: written(lambda file: scipy.sparse.save_npz(file, scipy.sparse.csr_array(X), False)),
    "svmlight": lambda: b"1 1:1.5 3:2\n-1 2:4 # note\n",
    "extreme": lambda: EXTREME,
    "dense arff": lambda: DENSE_ARFF,
    "sparse arff": lambda: SPARSE_ARFF,
    "csv": lambda: b"Title\n\n" + TABLE.to_csv(index=False).encode(),
    "xlsx": lambda: pytest.importorskip("openpyxl") and written(TABLE.to_excel),
    "parquet": lambda: pytest.importorskip("pyarrow") and TABLE.to_parquet(),
}


def damaged(content, rng):
    at, other = rng.integers(len(content), size=2)
    byte = bytes([rng.choice([rng.integers(256), *b"\n\r,:{}'\" 9-"])])
    return [content[:at], content[:at] + byte + content[at + 1 :], content[:at] + content[other:]][rng.integers(3)]


@pytest.mark.parametrize("kind", GOOD_FILES)
def test_damage_gives_rows_or_a_clear_error(read, kind):
    good, rng = GOOD_FILES[kind](), np.random.default_rng(0)
    for _ in range(60):
        try:
            data = read(damaged(good, rng))
        except gg.GapgraphError as error:
            assert "\n" not in str(error)
        else:
            assert data.X.shape[0] > 0
            assert data.y is None or data.y.shape[0] == data.X.shape[0]


@pytest.mark.parametrize(
    ("name", "rows", "targets"),
    [
        ("mnist/t10k-images-idx3-ubyte.gz", (10_000, 784), (10_000,)),
        ("bibtex/bibtex-test.arff", (2515, 1836), (2515, 159)),
        ("delicious/delicious-test.arff", (3185, 500), (3185, 983)),
        ("delicious/format-sample-xc.txt", (3185, 500), (3185, 983)),
        ("rcv1/rcv1subset1.txt", (6000, 47_236), (6000, 101)),
    ],
)
def test_public_sets_have_their_published_shapes(public_data, name, rows, targets):
    data = gg.read_data(public_data / name)
    assert (data.X.shape, data.y.shape) == (rows, targets)

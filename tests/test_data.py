import functools
import hashlib
import http.server
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import write_idx_folder

from ranvier import InputError, load_data
from ranvier.data import catalogue
from ranvier.splits import hold_out


def assert_holds(source, digits):
    train, test = load_data(source)
    for got, wanted in zip([*train, *test], digits, strict=True):
        assert_array_equal(got, wanted)


@pytest.mark.parametrize("suffix", [".gz", ""])
@pytest.mark.parametrize(
    "rename",
    [
        lambda name: name,
        lambda name: name.replace("-idx", ".idx"),
        lambda name: name.removesuffix(".gz") if ".gz" in name else name + ".gz",
        lambda name: "emnist-digits-" + name.replace("t10k", "test"),
        lambda name: f"MNIST/raw/{name}",
    ],
)
def test_idx_folders_as_people_have_them(suffix, rename, digits, tmp_path):
    for file in list(write_idx_folder(tmp_path, digits, suffix).iterdir()):
        (target := tmp_path / rename(file.name)).parent.mkdir(parents=True, exist_ok=True)
        file.rename(target)
        target.with_name(f"._{target.name}").write_text("what macOS leaves")
    assert_holds(tmp_path, digits)


def test_one_idx_file_brings_its_labels(digits, tmp_path):
    train, test = load_data(write_idx_folder(tmp_path, digits) / "t10k-images-idx3-ubyte.gz")
    assert train is None
    assert_array_equal(test.y, digits[3])


@pytest.mark.parametrize("suffix", [".gz", ""])
@pytest.mark.parametrize("kept", [0, 3, 10, 500, -1])
def test_a_truncated_idx_file_is_named(suffix, kept, digits, tmp_path):
    file = write_idx_folder(tmp_path, digits, suffix) / f"train-images-idx3-ubyte{suffix}"
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"train-images.* is truncated"):
        load_data(tmp_path)


@pytest.mark.parametrize("suffix", [".gz", ""])
def test_a_corrupted_idx_file_is_refused_or_read(suffix, digits, tmp_path):
    small = [array[:5] for array in digits]
    file = write_idx_folder(tmp_path, small, suffix) / f"train-images-idx3-ubyte{suffix}"
    whole, rng, refused = file.read_bytes(), np.random.default_rng(0), 0
    for _ in range(500):
        damaged = bytearray(whole)
        damaged[rng.integers(40)] = rng.integers(256)
        file.write_bytes(damaged)
        try:
            assert load_data(tmp_path).train.X.shape == (5, 8, 8)
        except InputError:
            refused += 1
    assert refused > 150


def test_npz_in_the_forms_that_keras_and_others_write(digits, tmp_path):
    X, y, X_test, y_test = digits
    np.savez(
        tmp_path / "a.npz", x_train=X, y_train=y[:, None], X_test=X_test, Y_test=np.eye(10)[y_test]
    )
    assert_holds(tmp_path / "a.npz", digits)
    np.savez_compressed(tmp_path / "b.npz", X=X[:2], y=["é".encode(), b"b"])
    assert load_data(tmp_path / "b.npz").train.y.tolist() == ["é", "b"]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"images": np.eye(2)}, "holds images; it needs X and y"),
        ({"X": np.eye(2), "y": np.array([{}, {}])}, "not safe to read"),
        ({"X": np.eye(2), "y": np.ones((2, 2))}, "one label for each row"),
        ({"X": np.ones(2), "y": np.ones(2)}, "a row for each sample"),
    ],
)
def test_an_unusable_npz_is_named(arrays, cause, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        load_data(tmp_path / "a.npz")


@pytest.fixture
def mirror(digits, tmp_path, monkeypatch):
    """Serve small IDX files on loopback under the name mnist."""
    folder = write_idx_folder(tmp_path / "served", digits)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        sums = {
            file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in folder.iterdir()
        }
        address = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setitem(catalogue.DOWNLOADS, "mnist", catalogue.Download(address, sums))
        monkeypatch.setenv("RANVIER_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr("time.sleep", lambda _: None)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder
        server.shutdown()


def test_a_name_is_downloaded_once(mirror, digits):
    assert_holds("mnist", digits)
    for file in mirror.iterdir():
        file.unlink()
    assert_holds("mnist", digits)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda file: file.write_text("no"), "checksum"), (lambda f: f.unlink(), "HTTP")],
)
def test_a_failed_download_says_where_to_put_the_file(spoil, cause, mirror, tmp_path):
    spoil(mirror / "t10k-labels-idx1-ubyte.gz")
    with pytest.raises(InputError, match=f"t10k-labels.*{cause}.*Put that file in {tmp_path}"):
        load_data("mnist")
    assert not list((tmp_path / "cache").rglob("t10k-labels*"))


def test_holding_out_keeps_proportions_and_every_class():
    labels = np.repeat(["a", "b", "c"], [90, 10, 1])
    kept, held = hold_out(labels, 0.7, seed=0)
    assert sorted([*kept, *held]) == list(range(101))
    assert np.unique_counts(labels[kept]).counts.tolist() == [27, 3, 1]

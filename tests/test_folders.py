"""Folders of recordings and pictures, from the files to the predictions."""

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from samples import event_bytes, sweep_of_events

from ranvier import InputError, SpikingClassifier, load, load_data
from ranvier.data.events import read_nmnist

QUICK = ["--hidden", "32,32", "--epochs", 60, "--json"]


def write_events(path, rising, random):
    path.with_suffix(".bin").write_bytes(event_bytes(sweep_of_events(rising, random)))


def write_sound(path, rising, random, rate=None, channels=None):
    rate, channels = rate or random.choice([8_000, 22_050]), channels or random.integers(1, 3)
    time = np.linspace(0, 0.3, int(0.3 * rate))
    wave = np.sin(2 * np.pi * np.cumsum(400 + 6_000 * time) / rate)[:: 1 if rising else -1]
    samples = wave[:, None].repeat(channels, 1) * random.uniform(0.1, 0.9)
    soundfile.write(path.with_suffix(".wav"), samples, rate)


def write_picture(path, rising, random):
    height, width = random.integers(10, 30, 2)
    ramp = np.linspace(0, 255, width)[:: 1 if rising else -1] * np.ones((height, 1))
    image = Image.fromarray(ramp.astype(np.uint8)).convert(random.choice(["L", "RGB", "P"]))
    image.save(path.with_suffix(".png"))


def write_folder(root, write, count=20):
    random = np.random.default_rng(0)
    for name in ("down", "up"):
        (root / name).mkdir(parents=True)
        (root / name / ".DS_Store").write_text("stray")
        (root / name / "._0.wav").write_text("stray")
        (root / name / "notes.txt").write_text("stray")
        for number in range(count):
            write(root / name / str(number), name == "up", random)


@pytest.mark.parametrize("write", [write_events, write_sound, write_picture])
def test_fit_on_a_folder_and_predict_raw_files(write, ranvier):
    write_folder(Path("set/Train"), write)
    write_folder(Path("set/Test"), write, 3)
    fitted = ranvier("fit", "set", *QUICK).json["test"]
    assert (fitted["rows"], fitted["accuracy"]) == (6, 1)
    assert ranvier("evaluate", "set.ranvier", "set", "--json").json["test"] == fitted
    every = pl.read_csv(io.StringIO(ranvier("predict", "set.ranvier", "set/Test/up").out))
    assert every["prediction"].to_list() == ["up"] * 3
    one = pl.read_csv(io.StringIO(ranvier("predict", "set.ranvier", every["file"][1]).out))
    assert one.rows() == [every.row(1)]
    assert ranvier("fit", "set/Train", *QUICK).json["test"]["rows"] == 8
    assert len(ranvier("spikes", "set.ranvier", "set", "--json").json["layers"]) == 2


@pytest.mark.parametrize("write", [write_events, write_picture])
def test_the_report_names_a_mislabelled_file(write, ranvier):
    write_folder(Path("set/Train"), write)
    write_folder(Path("set/Test"), write, 3)
    [file] = Path("set/Test/up").glob("0.*")
    file.rename(f"set/Test/down/astray{file.suffix}")
    ranvier("fit", "set", *QUICK)
    assert f"down/astray{file.suffix}" in Path("set.html").read_text()


def test_the_sample_rate_and_the_channels_change_nothing(tmp_path):
    write_folder(tmp_path / "set", write_sound, 5)
    model = SpikingClassifier(epochs=30, random_state=0).fit(*load_data(tmp_path / "set").train)
    for rate, channels in [(8_000, 1), (44_100, 2)]:
        write_sound(tmp_path / f"{rate}", True, np.random.default_rng(0), rate, channels)
    low, high = (model.check_rows(tmp_path / f"{rate}.wav").frames for rate in (8_000, 44_100))
    assert_allclose(low[2:-2], high[2:-2], atol=0.03)


def test_nmnist_bytes_by_hand(tmp_path):
    (tmp_path / "a.bin").write_bytes(bytes([3, 30, 0x81, 2, 5, 0, 240, 0, 0, 0, 1, 2, 0, 0, 7]))
    assert read_nmnist(tmp_path / "a.bin").tolist() == [(3, 30, 66_053, 1), (1, 2, 8_199, 0)]


def test_event_arrays_in_any_order(tmp_path):
    random, y = np.random.default_rng(0), np.arange(30) % 2
    X = [sweep_of_events(label, random) for label in y]
    SpikingClassifier(epochs=60, random_state=0).fit(X, y).save(tmp_path / "m")
    model, shuffled = load(tmp_path / "m"), [random.permutation(each) for each in X]
    assert model.score(X, y) == 1
    assert_array_equal(model.predict_proba(shuffled), model.predict_proba(X))
    in_milliseconds = [each.copy() for each in X]
    for each in in_milliseconds:
        each["t"] //= 1000
    with pytest.raises(InputError, match="Give t in the unit"):
        model.predict(in_milliseconds)
    X[2]["x"][0] = 99
    with pytest.raises(InputError, match=r"recording 2 has an event at x 99"):
        model.predict(X)


@pytest.mark.parametrize(
    ("write", "spoil", "cause"),
    [
        (write_events, lambda content: content[:-2], "cut short"),
        (write_events, lambda content: b"", "no events"),
        (write_events, lambda content: b"\x63" + content[1:], "outside the sensor"),
        (write_sound, lambda content: content[:-500], "cut short"),
        (write_sound, lambda content: b"", "damaged"),
        (write_picture, lambda content: content[:45], "not a picture"),
    ],
)
def test_a_bad_file_is_named(write, spoil, cause, ranvier):
    write_folder(Path("set"), write, 5)
    [file] = Path("set/up").glob("3.*")
    file.write_bytes(spoil(file.read_bytes()))
    ranvier("fit", "set").assert_refused(str(file), cause)


def test_a_class_with_no_files_is_named(ranvier):
    write_folder(Path("set"), write_events, 5)
    Path("set/level").mkdir()
    ranvier("fit", "set").assert_refused("set/level", "no files")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "least"), [("fsdd", 0.95), ("nmnist-small", 0.85)])
def test_real_recordings(name, least, real_data, ranvier):
    summary = ranvier("fit", real_data / name, "--epochs", 20, "--json").json
    assert summary["test"]["accuracy"] >= least


@pytest.mark.parametrize("write", [write_events, write_sound, write_picture])
def test_a_corrupted_file_is_refused_or_read(write, tmp_path):
    write_folder(tmp_path, write, 2)
    (files, labels), random = load_data(tmp_path).train, np.random.default_rng(0)
    model, whole = SpikingClassifier(hidden=4, epochs=1).fit(files, labels), files[0].read_bytes()
    refusals = []
    for attempt in range(1_000 if write is write_events else 200):
        damaged, place = bytearray(whole), random.integers(len(whole) if attempt % 2 else 60)
        damaged[place] = random.integers(256)
        files[0].write_bytes(damaged[:place] if attempt % 10 < 2 else damaged)
        try:
            assert np.isfinite(model.predict_proba(files[0])).all()
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all(str(files[0]) in message for message in refusals)


def write_pictures(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write_picture(Path(name), True, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("names", "train", "test", "warning"),
    [
        ("car/1 ship/1 train/1", ["car", "ship", "train"], None, None),
        ("archive/a/1 archive/b/x/1 archive/preview", ["a", "b"], None, None),
        ("seg_train/seg_train/a/1 seg_train/seg_train/b/1 seg_test/b/1", ["a", "b"], ["b"], None),
        ("train/a/1 train/b/1 val/a/1 test/b/1", ["a", "b"], ["b"], "val is not used"),
        ("train/a/1 train/b/1 valid/a/1 test/1", ["a", "b"], ["a"], "no class folders"),
        ("training_set/a/1 training_set/b/1 test/1", ["a", "b"], None, "no class folders"),
    ],
)
def test_layouts(names, train, test, warning, tmp_path, recwarn):
    write_pictures(*(tmp_path / name for name in names.split()))
    next(tmp_path.rglob("1.png")).with_name("again").symlink_to("..")
    assert [part and part.y.tolist() for part in load_data(tmp_path)] == [train, test]
    assert [warning in str(each.message) for each in recwarn] == [True] * bool(warning)


def test_other_media_are_passed_over_with_a_warning(tmp_path):
    write_folder(tmp_path, write_sound, 2)
    write_pictures(tmp_path / "up/Folder")
    (tmp_path / "up/a.m4a").touch()
    with pytest.warns(UserWarning, match="passed over 2 of the files"):
        assert len(load_data(tmp_path).train.X) == 4


def test_scoring_misses_no_file(ranvier):
    write_pictures(*(f"set/{name}/{n}" for name in ("01", "10") for n in range(5)))
    write_pictures("new/a", "new/mon/b", "new/train/c", "one/10/a")
    ranvier("fit", "set", "--epochs", 1)
    assert ranvier("predict", "set.ranvier", "new", "--json").json["rows"] == 3
    assert ranvier("evaluate", "set.ranvier", "one", "--json").json["test"]["unseen_classes"] == []


@pytest.mark.parametrize(
    "draw",
    [
        lambda ramp: Image.fromarray(np.uint16(ramp * 200)),
        lambda ramp: Image.fromarray(np.uint16(ramp * 4_000)),
        lambda ramp: Image.fromarray(np.float32(ramp)),
        lambda ramp: Image.fromarray(np.uint8(255 * np.dstack([ramp**0, 1 - ramp]))),
    ],
)
def test_deep_and_transparent_pictures_keep_their_content(draw, tmp_path):
    ramp = np.linspace(0, 1, 64).reshape(8, 8)
    draw(ramp).save(file := tmp_path / "a.tiff")
    model = SpikingClassifier(epochs=1).fit([file, file], [0, 1])
    assert_allclose(model.check_rows(file)[0], 255 * ramp, atol=2)


def test_a_data_set_of_pairs_and_a_stack_of_events():
    class Pairs:
        def __len__(self):
            return 10

        def __getitem__(self, number):
            return sweep_of_events(number % 2, np.random.default_rng(number)), number % 2

    model = SpikingClassifier(epochs=60, random_state=0).fit(Pairs())
    assert model.predict(Pairs()).tolist() == [0, 1] * 5
    assert model.predict(np.stack([Pairs()[11][0], Pairs()[12][0]])).tolist() == [1, 0]

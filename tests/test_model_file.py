from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ranvier import InputError, NeuralClassifier, SpikingClassifier, load, store


@pytest.fixture
def saved(tmp_path, digits):
    SpikingClassifier(hidden=8, epochs=1).fit(*digits[:2]).save(path := tmp_path / "m.ranvier")
    return path


@pytest.mark.parametrize(
    "model",
    [
        SpikingClassifier(epochs=2, spikes="binary", steps=np.int64(3), hidden=np.array([9, 70])),
        NeuralClassifier(epochs=2, dtype="float64", random_state=np.random.RandomState(0)),
    ],
)
def test_a_loaded_model_is_the_saved_one(model, digits, tmp_path):
    model.fit(*digits[:2]).save(tmp_path / "m.ranvier")
    loaded = load(tmp_path / "m.ranvier")
    assert type(loaded) is type(model)
    assert_array_equal(loaded.predict_proba(digits[2]), model.predict_proba(digits[2]))
    assert loaded.score_layers(*digits[2:]) == model.score_layers(*digits[2:])
    assert loaded.loss_curve_ == model.loss_curve_
    assert_array_equal(loaded.fit(*digits[:2]).coefs_[0], model.coefs_[0])


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["ja", "нет", "=1"]),
        np.array(["a", "b", "c"], object),
        np.array([True, False, True]),
        np.array([-1, 2**62, 1]),
        np.array([1, 2, 3], np.float32),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "M8[D]"),
    ],
    ids=lambda labels: labels.dtype.str,
)
def test_labels_and_columns_keep_their_type(labels, tmp_path):
    frame = pd.DataFrame(np.eye(3), columns=["a", "b", "ü"])
    NeuralClassifier(epochs=50, random_state=0).fit(frame, labels).save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert_array_equal(loaded.predict(frame), labels, strict=True)
    assert list(loaded.feature_names_in_) == ["a", "b", "ü"]


def test_damage_is_refused_wherever_it_falls(saved):
    whole, rng = saved.read_bytes(), np.random.default_rng(0)
    expected = load(saved).predict_proba(np.ones((1, 64)))
    for attempt in range(1_000):
        damaged, place = bytearray(whole), rng.integers(len(whole) // (1 + attempt % 4))
        damaged[place] ^= 1 << rng.integers(8)
        saved.write_bytes(damaged[:place] if attempt % 10 == 0 else damaged)
        try:
            model = load(saved)
        except InputError:
            continue
        assert_array_equal(model.predict_proba(np.ones((1, 64))), expected)


@pytest.mark.parametrize(
    "forge",
    [
        lambda header, arrays: arrays.update({"layers.0.weights": np.ones((63, 8), "f4")}),
        lambda header, arrays: arrays.update({"layers.1.bias": np.ones(10)}),
        lambda header, arrays: arrays.pop("heads.0.bias"),
        lambda header, arrays: header["network"].update(steps=-1),
        lambda header, arrays: header.update(input_shape=[9, 9]),
        lambda header, arrays: header.update(model="load_data"),
    ],
)
def test_a_well_formed_file_with_wrong_contents_is_refused(forge, saved):
    forge(*(record := store.read(saved)))
    store.write(saved, record)
    with pytest.raises(InputError, match="does not hold a model"):
        load(saved)


def test_a_newer_format_is_refused(saved):
    saved.write_bytes(saved.read_bytes().replace(b'"ranvier":"2 ', b'"ranvier":"3 '))
    with pytest.raises(InputError, match="newer release"):
        load(saved)


# What each gave when it was written. These files must never be made again.
STORED = {
    "1-spiking": 0.277809,
    "1-neural": 0.639876,
    "1-logistic": 0.759116,
    "1-table-logistic": 0.922803,
    "1-table-trees": 0.567094,
    "1-table-neural": 0.464372,
    "1-resnet": 0.050863,
    "1-resnet-local": 0.087732,
    "1-forward-forward": 0.850057,
    "1-temporal": 0.447891,
    "1-events": 0.475244,
    "2-table-dates": 0.997920,
}


@pytest.mark.parametrize("name", STORED)
def test_stored_models_keep_opening(name):
    model = load(Path(__file__).parent / "stored" / f"{name}.ranvier")
    row = {"amount": [420.0], "hour": 3, "shop": "games", "age": None, "day": "1971-05-06"}
    X = pd.DataFrame(row | {"now": "1971-07-01"}) if "table" in name else [[420, 3]]
    if "events" in name:
        events = [(n % 3, n % 2, 10 * n, n % 2) for n in range(60)]
        X = [np.array(events, [(field, "i8") for field in "xytp"])]
    elif getattr(model, "n_features_in_", 0) > 2 and "table" not in name:
        X = np.arange(16).reshape(1, 4, 4) / 16
    assert_allclose(model.predict_proba(X)[0, 1], STORED[name], atol=1e-5)

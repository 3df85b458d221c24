"""Reading, scoring and checking from Python, each beside the usual way to do it."""

import gzip
from pathlib import Path

import numpy as np
from harness import median_seconds, print_header, print_row

import ranvier
from ranvier.data.preparation import prepare
from ranvier.data.tables import read_table
from ranvier.tables.columns import Reader


def idx(data):
    files = sorted(Path(data("mnist")).glob("*.gz"))
    return "gzip and NumPy", (
        lambda: ranvier.load_data(data("mnist")),
        lambda: [np.frombuffer(gzip.decompress(file.read_bytes()), "u1") for file in files],
    )


def csv(data):
    import polars as pl

    path = Path(data("creditcard.csv"))

    def ours():
        frame = read_table(path)
        Reader({"number": None, "date": None}, {}, 2).read(frame.get_columns(), ["number"] * 31)

    return "Polars, told the types", (
        ours,
        lambda: pl.read_csv(path, schema_overrides=[pl.Float64] * 31),
    )


def sound(data):
    import soundfile
    import torch
    import torchaudio

    files = list(ranvier.load_data(data("fsdd")).train.X)
    mel = torchaudio.transforms.MelSpectrogram(8_000, 256, hop_length=80, n_mels=40)
    return "torchaudio", (
        lambda: prepare(files, None),
        lambda: [mel(torch.tensor(soundfile.read(f, dtype="float32")[0])).log() for f in files],
    )


def scoring(data):
    import pandas as pd
    from lightgbm import LGBMClassifier

    X = pd.read_csv(data("creditcard.csv")).drop(columns="Time")
    y = X.pop("Class")
    model = ranvier.TableClassifier(model="trees").fit(X, y)
    size = dict(model.cross_validation_["settings"])
    size["n_estimators"] = size.pop("rounds")
    peer = LGBMClassifier(**size, reg_lambda=3, max_delta_step=1, verbosity=-1).fit(X, y)
    return "LightGBM, same size", (lambda: model.predict_proba(X), lambda: peer.predict_proba(X))


def gradients(_):
    import torch

    torch.manual_seed(0)
    layers = [torch.nn.Linear(20, 5), torch.nn.Tanh(), torch.nn.Linear(5, 3)]
    module, X, y = (
        torch.nn.Sequential(*layers).double(),
        torch.randn(8, 20).double(),
        torch.arange(8) % 3,
    )
    names, values = zip(*module.named_parameters(), strict=True)

    def loss(*values):
        logits = torch.func.functional_call(module, dict(zip(names, values, strict=True)), X)
        return torch.nn.functional.cross_entropy(logits, y)

    return "PyTorch's gradcheck", (
        lambda: ranvier.check_gradients(module, X, y),
        lambda: torch.autograd.gradcheck(loss, values),
    )


RACES = {
    "read MNIST": idx,
    "read the card data as numbers": csv,
    "2,700 WAV files to mel bands": sound,
    "score the card data with trees": scoring,
    "check a module's 123 gradients": gradients,
}


def table(data):
    print_header("job", "peer", "ours", "peer's", "ours faster by")
    for job, race in RACES.items():
        peer, runs = race(data)
        ours, theirs = (median_seconds(run, 5) for run in runs)
        print_row(job, peer, f"{ours:.3f} s", f"{theirs:.3f} s", f"{theirs / ours:.1f}x")


TABLES = {"features": table}

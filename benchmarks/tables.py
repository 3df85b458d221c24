"""Average precision on real tables, beside fixed baselines and FLAML."""

from pathlib import Path

import numpy as np
from harness import print_header, print_row, seconds

import ranvier
from ranvier.data.tables import load_tables

# The target, and what a careful analyst would drop. Ranvier is told of `duration` alone.
TABLE_FILES = {
    "adult": ("income", []),
    "ai4i2020": ("Machine failure", ["UDI", "Product ID", "TWF", "HDF", "PWF", "OSF", "RNF"]),
    "bank_semicolon": ("y", ["duration"]),
    "mammography": ("class", []),
    "sick": ("Class", []),
    "stroke": ("stroke", ["id"]),
}
RECIPE = {
    "n_estimators": 300,
    "learning_rate": 0.05,
    "reg_lambda": 10,
    "colsample_bytree": 0.4,
    "min_child_weight": 1,
    "max_delta_step": 1,
    "verbosity": -1,
}


def stratified(y, seed):
    from sklearn.model_selection import train_test_split

    return train_test_split(np.arange(len(y)), test_size=0.3, stratify=y, random_state=seed)


def scored(model, X, y, train, test, **settings):
    """Return the average precision on the test rows, and the seconds that the fit took."""
    from sklearn.metrics import average_precision_score

    taken = seconds(lambda: model.fit(X.iloc[train], y[train], **settings))
    return average_precision_score(y[test], model.predict_proba(X.iloc[test])[:, 1]), taken


def cards(data):
    from lightgbm import LGBMClassifier

    X = load_tables(data("creditcard.csv"), "Class", None).train.cast(float).to_pandas()
    y, last = X.pop("Class").to_numpy(), int(0.8 * len(X))
    splits = {
        "mean of five random splits": [stratified(y, seed) for seed in range(5)],
        "the last 20% by time": [(np.arange(last), np.arange(last, len(y)))],
    }
    print_header("creditcard.csv", "Ranvier", "tuned LightGBM")
    for name, own in splits.items():
        ours = [scored(ranvier.TableClassifier(), X, y, *split)[0] for split in own]
        theirs = [
            scored(LGBMClassifier(**RECIPE), X.drop(columns="Time"), y, *split)[0] for split in own
        ]
        print_row(name, f"{np.mean(ours):.3f}", f"{np.mean(theirs):.3f}")


def six_tables(data):
    import pandas as pd
    from flaml import AutoML
    from lightgbm import LGBMClassifier

    print_header("table", "Ranvier", "its time", "default LightGBM", "FLAML, in 4x that time")
    for name, (target, dropped) in TABLE_FILES.items():
        path = Path(data("tables")) / f"{name}.csv"
        X = pd.read_csv(
            path, sep=";" if "semicolon" in name else ",", skipinitialspace=True, na_values="?"
        )
        labels = X.pop(target)
        y = (labels == labels.value_counts().idxmin()).to_numpy(int)
        train, test = stratified(y, 7)
        model = ranvier.TableClassifier(drop=["duration"] * ("duration" in X))
        ours, taken = scored(model, X, y, np.sort(train), test)
        X = X.drop(columns=dropped).dropna(axis=1, how="all")
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        X.columns = [f"c{place}" for place in range(X.shape[1])]
        default, _ = scored(LGBMClassifier(verbosity=-1), X, y, train, test)
        search = AutoML(metric="ap", time_budget=4 * taken, seed=0, verbose=0)
        flaml, _ = scored(search, X, y, train, test, task="classification")
        print_row(name, f"{ours:.3f}", f"{taken:.1f} s", f"{default:.3f}", f"{flaml:.3f}")


TABLES = {"cards": cards, "tables": six_tables}

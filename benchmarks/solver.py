"""The L1 logistic path, and the fraud tutorial, beside their peers.

Each peer warm-starts along the path if it can, and gets the loosest tolerance at which all its
objectives come within 1e-6 of ours. If none does, its last time is shown with how far off it was.
"""

import warnings

import numpy as np
from harness import isolated, median_seconds, print_header, print_row, seconds
from scipy import sparse

import ranvier
from ranvier.data.tables import load_tables
from ranvier.studies import fraud

TOLERANCES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
PATIENCE_SECONDS = 8


def card_data(path):
    numbers = load_tables(path, "Class", None).train.drop("Time").cast(float)
    return numbers.drop("Class").to_numpy(order="c"), numbers["Class"].to_numpy()


def split_like_the_tutorial(X, y):
    from sklearn.model_selection import train_test_split

    X = np.column_stack([X[:, :-1], (X[:, -1] - X[:, -1].mean()) / X[:, -1].std()])
    return X, train_test_split(X, y, test_size=0.3, random_state=0)


def make_problem(shape, path):
    rng = np.random.default_rng(0)
    if shape == "tall":
        from imblearn.over_sampling import SMOTE

        _, (X, _, y, _) = split_like_the_tutorial(*card_data(path))
        X, y = SMOTE(random_state=0).fit_resample(X, y)
        return np.ascontiguousarray(X), y, fraud.CS
    if shape == "wide":  # Neighbouring features are correlated, as genes or wavelengths are.
        X = rng.normal(size=(1_000, 20_001))
        X, Cs = 0.8 * X[:, 1:] + 0.6 * X[:, :-1], (0.01, 0.03, 0.1, 0.3, 1.0)
        truth = rng.normal(size=20_000) * (rng.random(20_000) < 0.002)
    else:  # Word counts follow Zipf's law, and rows have length 1.
        rows, words = (
            np.arange(50_000).repeat(80),
            (50_000 ** rng.random(4_000_000)).astype(int) - 1,
        )
        X = sparse.csr_matrix((np.ones(len(rows)), (rows, words)), (50_000, 50_000)).log1p()
        X, Cs = X.multiply(1 / np.sqrt(X.power(2).sum(axis=1))).tocsc(), (0.1, 0.3, 1.0, 3.0)
        truth = 30 * rng.normal(size=50_000) * (rng.random(50_000) < 0.03)
    score = X @ truth
    return X, (score - np.median(score) > rng.logistic(size=len(score))).astype(float), Cs


def glum_path(X, y, Cs, tol):
    from glum import GeneralizedLinearRegressor

    alphas = [1 / (C * len(y)) for C in Cs]
    model = GeneralizedLinearRegressor(
        family="binomial", l1_ratio=1, alpha=alphas, alpha_search=True, gradient_tol=tol
    ).fit(X, y)
    return model.coef_path_, model.intercept_path_


def skglm_path(X, y, Cs, tol):
    from skglm import SparseLogisticRegression

    model = SparseLogisticRegression(tol=tol, warm_start=True, max_iter=100)
    fits = (model.set_params(alpha=1 / (C * len(y))).fit(X, y) for C in Cs)
    return zip(*((fit.coef_[0].copy(), np.ravel(fit.intercept_)[0]) for fit in fits), strict=True)


def liblinear_path(X, y, Cs, tol):
    from sklearn.linear_model import LogisticRegression

    # liblinear penalises the intercept; a larger scale frees it, and slows the solver.
    settings = {"solver": "liblinear", "l1_ratio": 1, "intercept_scaling": 10, "tol": tol}
    fits = [LogisticRegression(C=C, random_state=0, **settings).fit(X, y) for C in Cs]
    return [fit.coef_[0] for fit in fits], [fit.intercept_[0] for fit in fits]


PEERS = {"glum": glum_path, "skglm": skglm_path, "liblinear": liblinear_path}


def objectives(X, y, Cs, path):
    return np.array([
        np.abs(coef).sum() + C * np.logaddexp(0, (1 - 2 * y) * (X @ coef + intercept)).sum()
        for C, coef, intercept in zip(Cs, *path, strict=True)
    ])  # fmt: skip


def race(shape, peer, path):
    """Return our seconds, the peer's, and how far its worst objective lies above ours."""
    warnings.simplefilter("ignore")
    X, y, Cs = make_problem(shape, path)
    best = objectives(X, y, Cs, ranvier.l1_logistic_path(X, y, Cs))
    ours = median_seconds(lambda: ranvier.l1_logistic_path(X, y, Cs), 3)
    if peer != "glum" or shape != "tall":
        X = X.tocsr() if sparse.issparse(X) and peer == "liblinear" else X
        X = np.asfortranarray(X) if not sparse.issparse(X) and peer != "liblinear" else X
    PEERS[peer](
        X[:: len(y) // 200, :20].copy("K") if shape != "sparse" else X[::250, :20],
        y[:: len(y) // 200],
        Cs,
        0.1,
    )
    for tol in TOLERANCES:
        found = []
        theirs = seconds(lambda tol=tol, found=found: found.extend(PEERS[peer](X, y, Cs, tol)))
        excess = float(np.max(objectives(X, y, Cs, found) / best - 1))
        if excess <= 1e-6 or theirs > PATIENCE_SECONDS:
            break
    return ours, theirs, excess


def paths(data):
    print_header("data", "peer", "ours", "peer's", "ours faster by", "peer's objective above ours")
    races = [
        ("tall", "glum"),
        *((s, p) for s in ("wide", "sparse") for p in ("skglm", "liblinear")),
    ]
    for shape, peer in races:
        ours, theirs, excess = isolated(
            "solver", "race", 2, shape=shape, peer=peer, path=data("creditcard.csv")
        )
        print_row(
            shape,
            peer,
            f"{ours:.2f} s",
            f"{theirs:.2f} s",
            f"{theirs / ours:.1f}x",
            f"{excess:.0e}",
        )


def tutorial_in_scikit_learn(X, y):
    from imblearn.over_sampling import SMOTE
    from imblearn.under_sampling import RandomUnderSampler
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, KFold, train_test_split

    X, (X_train, X_test, y_train, y_test) = split_like_the_tutorial(X, y)
    few = train_test_split(
        *RandomUnderSampler(random_state=0).fit_resample(X, y), test_size=0.3, random_state=0
    )
    for rows in [few[::2], SMOTE(random_state=0).fit_resample(X_train, y_train)]:
        model = LogisticRegression(solver="liblinear", l1_ratio=1)
        search = GridSearchCV(model, {"C": fraud.CS}, scoring="recall", cv=KFold(5), n_jobs=2)
        alerts = search.fit(*rows).predict(X_test)
    return fraud.outcome(y_test, alerts).figures


def tutorial_in_ranvier(X, y):
    truth, probability = fraud.follow_tutorial(X, y).scored["SMOTE"]
    return fraud.outcome(truth, probability > 0.5).figures


def time_tutorial(library, path):
    (X, y), figures = card_data(path), {}
    ranvier.l1_logistic_path(X[:5_000], y[:5_000], [1.0])
    follow = tutorial_in_ranvier if library == "Ranvier" else tutorial_in_scikit_learn
    return seconds(lambda: figures.update(follow(X, y))), figures


def tutorial(data):
    print_header("the whole tutorial", "time", "SMOTE precision", "SMOTE recall")
    for library in ("Ranvier", "scikit-learn and imbalanced-learn"):
        taken, figures = isolated(
            "solver", "time_tutorial", 2, library=library, path=data("creditcard.csv")
        )
        print_row(
            library, f"{taken:.1f} s", f"{figures['precision']:.4f}", f"{figures['recall']:.4f}"
        )


TABLES = {"solver": paths, "tutorial": tutorial}

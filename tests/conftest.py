import json
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from ranvier.cli.commands import run

# Workers share the cores, and threads that wait for each other must not outnumber those. Tests
# of threads ask for them by `n_jobs`.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ |= {"NUMBA_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any skip but a GPU test's")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    excused = hasattr(report, "wasxfail") or item.get_closest_marker("gpu")
    if report.skipped and not excused and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def real_data():
    if "RANVIER_TEST_DATA" not in os.environ:
        pytest.skip("RANVIER_TEST_DATA does not name a folder of real data")
    return Path(os.environ["RANVIER_TEST_DATA"]).expanduser()


@pytest.fixture(scope="session")
def digits():
    """Images and labels for training, then for testing."""
    from sklearn.datasets import load_digits

    data = load_digits()
    order = np.random.default_rng(0).permutation(len(data.target))
    X, y = data.images[order].astype(np.uint8), data.target[order]
    return X[:1400], y[:1400], X[1400:], y[1400:]


@pytest.fixture(scope="session")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out)

    def assert_refused(self, *causes):
        assert (self.status, self.out) == (2, ""), self.err
        [message] = self.err.splitlines()
        assert message.startswith("error: ")
        for cause in causes:
            assert cause in message


@pytest.fixture
def ranvier(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["ranvier", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            run()
        return Finished(ending.value.code, *capsys.readouterr())

    return command

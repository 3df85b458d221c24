"""The kernel tests again, compiled for other processors and with every index checked."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

TARGETS = {
    "avx2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi2,+popcnt"},
    "generic": {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
    "bounds": {"NUMBA_BOUNDSCHECK": "1"},
}


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_kernels(target):
    if target == "avx2" and platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("AVX2 needs an x86 processor")
    tests = Path(__file__).with_name("test_kernels.py")
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", tests, "-k", "float32 or threads_do_not"],
        env=os.environ | TARGETS[target],
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout

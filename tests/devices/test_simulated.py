import subprocess
import sys
from pathlib import Path

import pytest
import torch


@pytest.mark.slow
@pytest.mark.skipif(torch.accelerator.is_available(), reason="test_accelerators.py has a real one")
@pytest.mark.parametrize("file", ["on_simulated.py", "on_simulated_gpu.py"])
@pytest.mark.parametrize("marks", ["not long", pytest.param("long", marks=pytest.mark.long)])
def test_on_a_simulated_second_device(file, marks):
    tests = Path(__file__).with_name(file)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", tests]
    done = subprocess.run([*command, "-m", marks], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr

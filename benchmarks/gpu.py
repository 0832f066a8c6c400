"""Check the engine on a GPU, and time it beside a strong peer. It needs the test extra, and no hub.

python benchmarks/gpu.py

The checks are every preset's contract, agreement with the CPU's fp32, and `accelerate launch` from end to end.
"""

import os
import subprocess
import sys
from pathlib import Path

import torch
from engine_speed import compare_implementations, parse_options

ROOT = Path(__file__).resolve().parents[1]
TEST_FILES = [
    "tests/baselines/engine/test_gpu.py",
    "tests/baselines/engine/test_launch.py",
    "tests/baselines/features/test_token_statistics.py",
    "tests/baselines/test_contract.py",
]
MAX_WORKERS = 12


def run_gpu_tests() -> bool:
    workers = min(os.cpu_count() or 1, MAX_WORKERS)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--show-capture=no", f"-n{workers}", *TEST_FILES]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    return subprocess.run(command, cwd=ROOT, env=environment).returncode == 0


if __name__ == "__main__":
    options = parse_options(__doc__)
    if not torch.cuda.is_available():
        sys.exit("There is no GPU here. benchmarks/engine_speed.py times the engine on a CPU.")
    passed = [run_gpu_tests(), compare_implementations(options.tiny)]
    sys.exit(not all(passed))

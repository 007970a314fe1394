"""What `brim simulate` costs as a program allocates, forks and saves more. None loads PyTorch."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

BRIM = Path(sys.executable).with_name("brim")
PRELUDE = """
import ctypes, os, sys

cuda, size = ctypes.CDLL("libcuda.so.1"), int(sys.argv[1])

def take():
    block = ctypes.c_void_p()
    assert cuda.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(512)) == 0
    return block
"""
ALLOCATE = """
for block in [take() for _ in range(size)]:
    cuda.cudaFree(block)
"""
FORK = """
for _ in range(size):
    if os.fork() == 0:
        take()
        os._exit(0)
    assert os.wait()[1] == 0
"""
SAVE = """
take()
for number in range(size):
    with open(f"{number}.pt", "wb") as file:
        file.write(bytes(1024))
"""


def simulating(script: str) -> Callable[[int], Callable[[], None]]:
    def simulate(size: int) -> None:
        command = [BRIM, "simulate", "--gpu", "l4", "--", sys.executable, "-c", PRELUDE + script]
        with tempfile.TemporaryDirectory() as directory:
            subprocess.run([*command, str(size)], cwd=directory, check=True, capture_output=True)

    return lambda size: lambda: simulate(size)


CASES = {
    "brim simulate: allocations held at once": (50_000, simulating(ALLOCATE)),
    "brim simulate: processes that use the card in turn": (200, simulating(FORK)),
    "brim simulate: files saved and thrown away": (2_000, simulating(SAVE)),
}

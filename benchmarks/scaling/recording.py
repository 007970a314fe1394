"""Marking phases, and reading recordings and logs."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import brim

BRIM = Path(sys.executable).with_name("brim")
SCRATCH = tempfile.TemporaryDirectory()


def phases(count: int) -> Callable[[], object]:
    def work() -> None:
        with brim.record(devices="cpu") as run:
            for _ in range(count):
                with brim.phase("step"):
                    pass
        assert len(run.summary().to_dict()["phases"]) == count

    return work


def write_log(rounds: int) -> Path:
    path = Path(SCRATCH.name, "gpu.csv")
    with path.open("w") as log:
        log.write("timestamp, index, utilization.gpu [%], memory.used [MiB]\n")
        log.writelines(
            f"{1_750_000_000 + second}, {gpu}, {second * gpu % 101} %, {second * 37 % 80_000} MiB\n"
            for second in range(rounds)
            for gpu in range(8)
        )
    return path


def log(rounds: int) -> Callable[[], object]:
    path = write_log(rounds)
    return lambda: brim.read(path).summary()


def table(rounds: int) -> Callable[[], object]:
    path = Path(SCRATCH.name, "run.brim")
    subprocess.run([BRIM, "report", write_log(rounds), "-o", path], check=True)
    return lambda: brim.read(path).export(path.with_name("run.csv"))


CASES = {
    "record and summary: phases": (3_000, phases),
    "read and summary: seconds of a log of 8 GPUs": (10_000, log),
    "export as CSV: samples of each of 8 GPUs": (10_000, table),
}

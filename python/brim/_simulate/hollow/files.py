"""The run's private cache of models, and the sparse files in it."""

import os
import tempfile
from pathlib import Path


def private_cache() -> Path:
    return Path(os.environ["BRIM_HOLLOW_CACHE"]).resolve()


def is_mapped_at(address: int) -> bool:
    """Whether that address of this process is within a file of the private cache."""
    cache = os.fsencode(private_cache())
    mappings = (line for line in Path("/proc/self/maps").read_bytes().splitlines() if cache in line)
    extents = (line.split()[0].split(b"-") for line in mappings)
    return any(int(start, 16) <= address < int(end, 16) for start, end in extents)


def write_hollow(target: Path, start: bytes, size: int) -> None:
    """All that follows `start` is a hole."""
    with tempfile.NamedTemporaryFile(dir=target.parent, delete=False) as file:
        file.write(start)
        file.truncate(size)
    Path(file.name).replace(target)  # It may be a link to the real cache, which stays untouched.

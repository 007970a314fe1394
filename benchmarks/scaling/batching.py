"""brim's own share of running batches: the work itself costs next to nothing."""

import collections
import random
from collections.abc import Callable, Iterator

import brim


def lengths(count: int) -> Iterator[int]:
    generator = random.Random(0)
    return (min(512, 1 + int(generator.lognormvariate(4, 1))) for _ in range(count))


def mapping(count: int) -> Callable[[], object]:
    items = list(lengths(count))
    return lambda: brim.map(list, items, length=int, max_batch_size=64)


def streaming(count: int) -> Callable[[], object]:
    results = brim.imap(list, lengths(count), length=int, max_batch_size=64)
    return lambda: collections.deque(results, maxlen=0)


def planning(count: int) -> Callable[[], object]:
    profile = brim.calibrate(
        lambda size, length: b"x" * (size * length * 1000), max_length=512, budget="64MiB"
    )
    items = list(lengths(count))
    return lambda: profile.batches(items)


CASES = {
    "map: items": (100_000, mapping),
    "imap: items": (100_000, streaming),
    "Profile.batches: items": (1_000_000, planning),
}

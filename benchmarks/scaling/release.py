"""Naming many arrays, and carrying them back from another process."""

from collections.abc import Callable

import numpy

import brim


def holders_of_a_list(size: int) -> Callable[[], object]:
    history = [{"scores": numpy.zeros(16)} for _ in range(size)]
    return lambda: (history, brim.holders(limit=None))


def holders_of_a_chain(size: int) -> Callable[[], object]:
    """As deep as the graph behind a sum of losses."""
    chain = None
    for _ in range(size):
        chain = [chain, numpy.zeros(16)]
    return lambda: (chain, brim.holders(limit=None))


def isolated_result(size: int) -> Callable[[], object]:
    return brim.isolated(lambda: [numpy.ones(256) for _ in range(size)])


CASES = {
    "holders: arrays in a list": (10_000, holders_of_a_list),
    "holders: arrays in a chain": (10_000, holders_of_a_chain),
    "isolated: arrays of 2 KiB returned": (10_000, isolated_result),
}

"""The one owner of the frameworks' peak counters.

Each allocator has a single counter for the whole process. Before one is reset, its old peak is
folded into every measurement that is open, so measurements can nest and overlap freely.
"""

import operator
import os
import threading
import weakref
from typing import NamedTuple

from . import frameworks
from .frameworks import Allocator, Usage


class Peak(NamedTuple):
    """The most that this process held on one device, in bytes."""

    allocated: int | None
    """Exact, or else None."""
    reserved: int
    uuid: str | None
    exact: bool
    """Whether `reserved` is."""


class Measurement:
    """Peaks from now until `stop`, on every device, those first used on the way included."""

    def __init__(self) -> None:
        self._folded: dict[Allocator, Usage] = {}
        allocators = synchronized()
        with _lock:
            for allocator in allocators:
                _reset(allocator)
            _open.add(self)

    def so_far(self) -> dict[Allocator, Usage]:
        """Each allocator's peak. It does not wait for queued work, so it is safe after a fault."""
        with _lock:
            if self in _open:
                for allocator in frameworks.allocators():
                    _fold(self._folded, allocator, allocator.peak())
            return dict(self._folded)

    def close(self) -> dict[Allocator, Usage]:
        """End the measurement without waiting, and return each allocator's peak."""
        with _lock:
            peaks = self.so_far()
            _open.discard(self)
        return peaks

    def stop(self) -> dict[str, Peak]:
        """Wait for queued work, end the measurement, and return each device's peak."""
        synchronized()
        return by_device(self.close())


def by_device(usages: dict[Allocator, Usage]) -> dict[str, Peak]:
    """Add up the frameworks that share a device. On the host they are all inside the heap."""

    def is_exact(parts: list[Allocator]) -> bool:
        """Several need not have peaked at the same time."""
        return len(parts) == 1 and parts[0].exact and not usages[parts[0]].is_hidden

    peaks = {}
    for device in dict.fromkeys(allocator.device for allocator in usages):
        here = [allocator for allocator in usages if allocator.device == device]
        counting = [allocator for allocator in here if allocator.framework != "host"]
        holding = [allocator for allocator in here if allocator.framework == "host"] or here
        peaks[device] = Peak(
            allocated=usages[counting[0]].allocated if is_exact(counting) else None,
            reserved=sum(usages[each].reserved for each in holding),
            uuid=here[0].uuid,
            exact=is_exact(holding) and holding[0].knows_reserved,
        )
    return peaks


def rises(before: dict[Allocator, Usage], peaks: dict[Allocator, Usage]) -> dict[Allocator, Usage]:
    """What some work added to each allocator at its peak.

    A pool inside the heap reuses pages that are already resident, which the heap cannot see. So the
    heap is charged at least what such pools have counted.
    """
    risen = {allocator: _rise(before.get(allocator), peak) for allocator, peak in peaks.items()}
    inside = sum(rise.live for each, rise in risen.items() if frameworks.is_inside_the_heap(each))
    return {
        each: Usage(*(max(part, inside, 0) for part in rise[:4]))
        if each.framework == "host"
        else rise
        for each, rise in risen.items()
    }


def overall(allocator: Allocator) -> Usage:
    """The allocator's peak since the process started, or since `forget`."""
    with _lock:
        _fold(_overall, allocator, allocator.peak())
        return _overall[allocator]


def since_start(allocator: Allocator) -> Usage:
    """The allocator's peak since the process started, which `forget` does not touch."""
    with _lock:
        _fold(_since_start, allocator, allocator.peak())
        return _since_start[allocator]


def forget(allocator: Allocator) -> None:
    """Start `overall` afresh. Open measurements keep what they have seen."""
    with _lock:
        _reset(allocator)
        del _overall[allocator]


def synchronized() -> list[Allocator]:
    """Every allocator that is in use, once its queued work is done."""
    allocators = frameworks.allocators()
    for allocator in allocators:
        allocator.synchronize(check=False)
    return allocators


def _rise(before: Usage | None, peak: Usage) -> Usage:
    start = before or Usage(0, 0, 0, 0)
    return Usage(*map(operator.sub, peak, start._replace(at_most=start.needed)))


def _reset(allocator: Allocator) -> None:
    peak = allocator.peak()
    for folded in (_overall, _since_start, *(measurement._folded for measurement in _open)):
        _fold(folded, allocator, peak)
    allocator.reset_peak()


def _fold(folded: dict[Allocator, Usage], allocator: Allocator, peak: Usage) -> None:
    folded[allocator] = Usage(*map(max, folded.get(allocator, peak), peak))


def _start_afresh() -> None:
    global _lock
    _lock = threading.RLock()
    _overall.clear()
    _since_start.clear()


_lock = threading.RLock()
_open: weakref.WeakSet[Measurement] = weakref.WeakSet()
_overall: dict[Allocator, Usage] = {}
_since_start: dict[Allocator, Usage] = {}
os.register_at_fork(after_in_child=_start_afresh)

"""The one loop that runs a batch, measures it and recovers from running out of memory.

The core's `Sizer` makes every decision. This carries them out on the frameworks.
"""

import contextlib
import gc
import logging
import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from . import _core, _devices, _failures, _peaks, frameworks
from ._core import FailureKind, Shape, Verdict
from ._errors import DoesNotFit, Error
from .frameworks import Allocator, Usage

T = TypeVar("T")

log = logging.getLogger("brim")

_RETRIED = (FailureKind.out_of_memory, FailureKind.suspected, FailureKind.too_large)


class Finished(NamedTuple, Generic[T]):
    result: T
    seconds: float


class _Failed(NamedTuple):
    error: Exception
    failure: _core.Failure


class Runner:
    """Ask `sizer()` for a size, pass a batch of that size to `attempt`, and repeat."""

    def __init__(self, sizer: _core.Sizer, device: object) -> None:
        self._sizer = sizer
        self._device = None if device is None else _devices.name_of(device)

    def sizer(self) -> _core.Sizer:
        """The sizer, told how much memory there is at this moment."""
        allocators = self._allocators()
        if self._sizer.is_warm and not allocators:
            raise Error(
                f"a batch has run, and no framework that brim can measure is using {self._device}. "
                "Leave `device` out to have brim follow the memory that the work moves."
            )
        self._sizer.read([_reading(name, allocator) for name, allocator in allocators.items()])
        self._log()
        return self._sizer

    def attempt(
        self, work: Callable[[], T], shape: Shape, index: int | None = None
    ) -> Finished[T] | None:
        """Run one batch. None means that it has to be run again, at the size that is now given.

        Raises:
            DoesNotFit: If the batch is one item, the input's `index`-th, and that is too much.
        """
        preparation = self._sizer.prepare(shape, index)
        for name, allocator in self._allocators().items():
            if name in preparation.release:
                allocator.release()
        before = {allocator: allocator.current() for allocator in frameworks.allocators()}

        measurement = _peaks.Measurement()
        try:
            outcome = _run(work, preparation)
        finally:
            rises = _peaks.rises(before, measurement.close())
        costs = [
            _cost(name, rises[allocator])
            for name, allocator in self._allocators().items()
            if allocator in rises
        ]
        try:
            if isinstance(outcome, _Failed):
                self._recover(outcome, costs)
                return None
            return outcome if self._sizer.succeeded(costs) == Verdict.done else None
        finally:
            self._log()

    def release(self) -> None:
        for allocator in self._allocators().values():
            allocator.release()

    def _recover(self, failed: _Failed, costs: list[_core.Cost]) -> None:
        _failures.drop_locals(failed.error)
        gc.collect()
        try:
            _synchronize()
        except Exception as fault:
            log.error("the GPU no longer answers, so the process has to be restarted: %s", fault)
            raise failed.error from fault
        self.release()
        try:
            verdict = self.sizer().failed(failed.failure, costs)
        except DoesNotFit as refusal:
            raise refusal from failed.error
        if verdict == Verdict.give_up:
            raise failed.error

    def _allocators(self) -> dict[str, Allocator]:
        return budgeted_allocators(self._device)

    def _log(self) -> None:
        for notice in self._sizer.take_notices():
            log.log(logging.WARNING if notice.is_warning else logging.INFO, "%s", notice.text)


def budgeted_allocators(device: str | None = None) -> dict[str, Allocator]:
    """The allocators that have a budget of their own, by their names in a profile."""
    named: dict[str, Allocator] = {}
    for each in frameworks.allocators():
        if device in (None, each.device) and not frameworks.is_inside_the_heap(each):
            named[f"{each.device} {each.framework}" if each.device in named else each.device] = each
    return named


def _run(work: Callable[[], T], preparation: _core.Preparation) -> Finished[T] | _Failed:
    """Recovery has to wait until the handler is left: until then, the failed batch is alive."""
    try:
        with contextlib.ExitStack() as stack:
            if preparation.steady_heap:
                stack.enter_context(_core.SteadyHeap())
            if preparation.growth_limit is not None:
                stack.enter_context(frameworks.growth_limit(preparation.growth_limit))
            start = time.perf_counter()
            result = work()
            _synchronize()
            return Finished(result, time.perf_counter() - start)
    except Exception as error:
        failure = _failures.classify(error)
        if failure.kind == FailureKind.context_lost:
            log.error("this error has ended the CUDA context, so the process has to be restarted")
        if failure.kind not in _RETRIED:
            raise
        return _Failed(error, failure)


def _synchronize() -> None:
    for allocator in frameworks.allocators():
        allocator.synchronize()


def _reading(name: str, allocator: Allocator) -> _core.Reading:
    room, usage = allocator.room(), allocator.current()
    cached = usage.reserved - usage.needed
    return _core.Reading(name, room.total, room.used, usage.needed, cached, room.spare)


def _cost(name: str, rise: Usage) -> _core.Cost:
    at_most = rise.at_most if rise.is_hidden else None
    return _core.Cost(name, rise.live, rise.needed, rise.reserved, at_most, rise.evictions > 0)

"""Running a function over many items, in the batches that fit and go fastest."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from . import _core, _failures, _results
from ._arguments import Budget, as_budget, as_int, require_callable
from ._profile import Profile, as_length, require_profile, usual_length
from ._progress import progress_bar
from ._runner import Runner

T = TypeVar("T")


def map(
    fn: Callable[[list[T]], Any],
    items: Iterable[T],
    *,
    length: Callable[[T], int] | None = None,
    device: object = None,
    budget: Budget = 0.9,
    profile: Profile | None = None,
    max_batch_size: int | None = None,
    on_error: Callable[[T, Exception], Any] | None = None,
    progress: bool | None = None,
) -> list[Any]:
    """Return `fn`'s result for every item, in order, computed in batches that fit.

    Batches grow while they fit the budget and the work goes faster. If memory runs out all the
    same, the batch is split and run again, so `fn` may see an item more than once.

    Args:
        fn: Takes a list of items, and returns a list, array or tensor with one result for each.
            Tensors come back detached and on the host.
        items: Any iterable.
        length: Gives what an item's cost grows with, such as its tokens. Items of like length
            share a batch.
        device: The one device to budget. None is every device whose memory the work moves.
        budget: What one batch may add to what the process holds: a share of the available
            memory, bytes, or a size such as ``"6GiB"``.
        profile: Measurements to start from, which the real batches then refine. The tighter of
            its budget and `budget` holds.
        max_batch_size: The most items in a batch.
        on_error: Called as ``on_error(item, error)`` for an item that fails alone. What it
            returns stands in for the result.
        progress: Whether to show a progress bar. None shows one on a terminal or in a notebook.

    Raises:
        DoesNotFit: If one item alone is too much, and there is no `on_error`.

    Example:
        >>> map(lambda words: [word.upper() for word in words], ["brim", "it"], length=len)
        ['BRIM', 'IT']
    """
    job = _Job(fn, length, device, budget, profile, max_batch_size, on_error)
    return list(job.run(_iterator(items), None, _count(items), progress))


def imap(
    fn: Callable[[list[T]], Any],
    items: Iterable[T],
    *,
    length: Callable[[T], int] | None = None,
    device: object = None,
    budget: Budget = 0.9,
    profile: Profile | None = None,
    max_batch_size: int | None = None,
    on_error: Callable[[T, Exception], Any] | None = None,
    progress: bool | None = None,
    window: int = 8192,
) -> Iterator[Any]:
    """Like `map`, but lazy: it holds at most `window` items and their results at a time.

    Items are grouped by length within a window, so `items` may be endless.
    """
    if as_int(window, "window") < 1:
        raise ValueError(f"window must be at least 1, got {window}")
    job = _Job(fn, length, device, budget, profile, max_batch_size, on_error)
    return job.run(_iterator(items), window, _count(items), progress)


class _Job:
    def __init__(
        self,
        fn: Callable[[list[Any]], Any],
        length: Callable[[Any], int] | None,
        device: object,
        budget: Budget,
        profile: Profile | None,
        max_batch_size: int | None,
        on_error: Callable[[Any, Exception], Any] | None,
    ) -> None:
        require_callable(fn, "fn")
        require_callable(length, "length", optional=True)
        require_callable(on_error, "on_error", optional=True)
        require_profile(profile, optional=True)
        self._fn, self._length, self._profile, self._on_error = fn, length, profile, on_error
        sizer = _core.Sizer(
            budget=as_budget(budget), has_lengths=length is not None, profile=profile
        )
        self._runner = Runner(sizer, device)
        self._schedule = (
            _core.Schedule()
            if max_batch_size is None
            else _core.Schedule(as_int(max_batch_size, "max_batch_size"))
        )

    def run(
        self, items: Iterator[Any], window: int | None, total: int | None, progress: bool | None
    ) -> Iterator[Any]:
        with progress_bar(progress, total=total, unit=" items") as bar:
            handed_back = 0
            while held := list(itertools.islice(items, window)):
                start = handed_back
                waiting: dict[int, Any] = {}
                for results in self._work_through(held, start):
                    waiting.update(results)
                    bar.set_postfix_str(f"batch {len(results)}", refresh=False)
                    bar.update(len(results))
                    while handed_back - start in waiting:
                        yield waiting.pop(handed_back - start)
                        handed_back += 1
                held.clear()

    def _work_through(self, items: list[Any], start: int) -> Iterator[dict[int, Any]]:
        """Each batch's results, by their places in `items`."""
        places, lengths = [], []
        for place, item in enumerate(items):
            try:
                length = None if self._length is None else self._length(item)
            except Exception as error:
                if self._on_error is None:
                    raise
                yield {place: self._on_error(item, error)}
            else:
                places.append(place)
                lengths.append(as_length(length) if self._length else usual_length(self._profile))
        self._schedule.load(lengths)
        while batch := self._schedule.next(self._runner.sizer()):
            chosen = [places[index] for index in batch.indices]
            results = self._run([items[place] for place in chosen], batch.shape, start + chosen[0])
            if results is not None:
                yield dict(zip(chosen, results, strict=True))

    def _run(self, batch: list[Any], shape: _core.Shape, index: int) -> list[Any] | None:
        """The batch's results, or None if its items have to be handed out again."""
        try:
            finished = self._runner.attempt(
                lambda: _results.split(self._fn(batch.copy()), len(batch)), shape, index
            )
        except Exception as error:
            if self._on_error is None or not _failures.may_be_an_items_fault(error):
                raise
            _failures.drop_locals(error)
            if len(batch) > 1:
                self._schedule.suspect()
                return None
            self._schedule.finished(None)
            return [self._on_error(batch[0], error)]
        if finished is None:
            return None
        self._schedule.finished(finished.seconds)
        return finished.result


def _iterator(items: Iterable[T]) -> Iterator[T]:
    if isinstance(items, str | bytes):
        raise TypeError("items is one string. Put it in a list, or split it into items.")
    if not isinstance(items, Iterable) and not hasattr(items, "__getitem__"):
        raise TypeError(f"items must be a list or another iterable, got {type(items).__name__}")
    return iter(items)


def _count(items: Any) -> int | None:
    try:
        return len(items)
    except TypeError:  # an iterator, or a DataLoader over one
        return None

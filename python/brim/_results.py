"""Turning what a batch function returns into one result per item, on the host."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping, MutableMapping, Set
from typing import Any

from . import frameworks
from ._errors import WrongResults

_PLAIN = (str, bytes, int, float, bool, type(None))


def split(output: Any, count: int) -> list[Any]:
    """One result per item, none of which keeps the batch's memory alive."""
    if isinstance(output, tuple):  # of two outputs, it would pass for the results of two items
        raise WrongResults(
            "fn must return one result per item, got a tuple. Return list(zip(*outputs)) for "
            "several outputs, or list(results) if it has one for each item."
        )
    if hasattr(output, "columns"):  # it would yield its columns, and not its rows
        raise WrongResults(
            f"fn must return one result per item, got a {type(output).__name__}. Return its rows, "
            "as with pandas' to_dict('records')."
        )
    loaded = frameworks.loaded()
    moved = _tensor_on_host(output, loaded)  # in one transfer, and not one per item
    rows = output if moved is None else moved
    is_scalar = getattr(rows, "ndim", None) == 0
    if is_scalar or not isinstance(rows, Iterable) or isinstance(rows, str | bytes | Mapping | Set):
        raise WrongResults(
            f"fn must return a list, array or tensor with one result per item, "
            f"got {'a scalar' if is_scalar else type(output).__name__}"
        )
    results = [_on_host(row, loaded) for row in rows]
    if len(results) != count:
        raise WrongResults(f"fn returned {len(results)} results for {count} items")
    return results


def _tensor_on_host(value: object, loaded: list[frameworks.Framework]) -> object | None:
    for framework in loaded:
        if (moved := framework.to_host(value)) is not None:
            return moved
    return None


def _on_host(value: Any, loaded: list[frameworks.Framework], depth: int = 8) -> Any:
    """The value itself, unless a tensor inside it has to move. `depth` ends a cycle."""
    if isinstance(value, _PLAIN) or depth == 0:
        return value
    if (moved := _tensor_on_host(value, loaded)) is not None:
        return moved

    changed = {
        key: new
        for key, old in _parts(value)
        if not isinstance(old, _PLAIN) and (new := _on_host(old, loaded, depth - 1)) is not old
    }
    if not changed:
        return value
    if isinstance(value, tuple):
        parts = [changed.get(place, part) for place, part in enumerate(value)]
        return getattr(value, "_make", type(value))(parts)
    duplicate = copy.copy(value)
    for key, new in changed.items():
        if isinstance(duplicate, list | MutableMapping):
            duplicate[key] = new
        else:
            object.__setattr__(duplicate, key, new)
    return duplicate


def _parts(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, list | tuple):
        return enumerate(value)
    if isinstance(value, MutableMapping):
        return value.items()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
    return ()

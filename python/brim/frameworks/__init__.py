"""The frameworks that the program has loaded, behind one small interface. Private."""

import contextlib

from .. import _core
from . import host
from ._conditions import conditions
from ._imported import imported, variables_of
from ._interface import Allocator, Framework, Native, Room, Storage, Usage

__all__ = [
    "Allocator",
    "Framework",
    "Native",
    "Room",
    "Storage",
    "Usage",
    "allocators",
    "conditions",
    "growth_limit",
    "imported",
    "is_inside_the_heap",
    "loaded",
    "variables_of",
]


def loaded() -> list[Framework]:
    """The frameworks that have finished importing, then the host."""
    return [*imported(), host]


def allocators() -> list[Allocator]:
    """Every allocator that is in use: those on GPUs, then the heap, then any inside it."""
    in_use = [allocator for framework in loaded() for allocator in framework.allocators()]
    return sorted(in_use, key=lambda each: (each.device == "cpu", is_inside_the_heap(each)))


def is_inside_the_heap(allocator: Allocator) -> bool:
    """Whether it counts a framework's CPU tensors, which the host's figures already include."""
    return allocator.device == "cpu" and allocator.framework != "host"


def growth_limit(room: int) -> contextlib.AbstractContextManager[None]:
    """Make the host refuse this process more than `room`, unless that could crash a framework."""
    if all(framework.survives_a_data_limit() for framework in loaded()):
        return _core.GrowthLimit(room)
    return contextlib.nullcontext()

"""Counting optimizer steps, and ending the process at the limit."""

import os
import sys
import weakref
from typing import Any

import torch
from torch._compile import _disable_dynamo
from torch.optim.optimizer import register_optimizer_step_post_hook

from .. import card
from ..patching import Library


class _Counter:
    """Counts for the optimizer that has taken the most, since a GAN's step is one of each."""

    def __init__(self, directory: str, limit: int | None) -> None:
        self._directory = directory
        self._limit = limit
        self._needs_card = card.is_present()
        self._steps: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._most = 0

    def count(self, optimizer: Any) -> None:
        if self._needs_card and not torch.cuda.is_initialized():
            return
        steps = self._steps[optimizer] = self._steps.get(optimizer, 0) + 1
        if steps > self._most:
            self._most = steps
            self._publish()

    def _publish(self) -> None:
        last = self._most == self._limit
        if last:  # Before the count is out, as brim ends the program when it sees it.
            sys.stdout.flush()
            sys.stderr.flush()
        file = os.open(f"{self._directory}/{os.getpid()}", os.O_WRONLY | os.O_CREAT, 0o600)
        os.write(file, b"%20d" % self._most)
        os.close(file)
        if last:  # An exception could be caught, and would run the handlers that save a checkpoint.
            os._exit(0)


def adapt(pytorch: Library) -> None:
    if directory := os.environ.get("BRIM_STEP_COUNTS"):
        limit = os.environ.get("BRIM_STEP_LIMIT")
        counter = _Counter(directory, int(limit) if limit else None)
        hook = pytorch.guarded(lambda optimizer, *_: counter.count(optimizer))
        register_optimizer_step_post_hook(_disable_dynamo(hook))  # Kept out of a compiled step.

"""The gradient of whole batches, computed in parts."""

import logging
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

from .. import _core, _failures
from .._runner import Runner
from . import models
from .gradients import Gradients
from .ranks import Alone

log = logging.getLogger("brim")


class Batch(NamedTuple):
    """Given a part's indices, `loss` returns its loss and `share` what that counts for."""

    lengths: list[int]
    loss: Callable[[list[int]], torch.Tensor]
    share: Callable[[list[int]], float]


def new_runner(budget: float | int = 0.9) -> Runner:
    sizer = _core.Sizer(
        profile=None, budget=budget, has_lengths=True, expects_growth=True, may_refuse=False
    )
    return Runner(sizer, None)


class Stepper:
    """What carries over from one step to the next: measurements, and which gradients to expect."""

    def __init__(self, budget: float | int = 0.9) -> None:
        self._runner = new_runner(budget)
        self._expected: list[weakref.ref[torch.Tensor]] = []
        self.has_split = False

    def backward(
        self, model: nn.Module, ranks: Alone, batches: Sequence[Batch], scaler: Any
    ) -> float:
        """Add the batches' gradients to ``.grad`` on every rank, or else raise on every rank.

        Returns the sum of the losses, averaged over the ranks as the gradients are.
        """
        gradients, loss, failure = Gradients(), 0.0, None
        try:
            try:
                with ranks.apart():
                    loss = self._run(model, batches, gradients, scaler)
                ranks.prepare_average(gradients)
            except Exception as error:  # noqa: BLE001 - `ranks.sum` raises it
                failure = error
                gradients.roll_back()
                if _failures.is_out_of_memory(error):
                    _failures.drop_locals(error)
            [loss] = ranks.sum([loss], failure)
            gradients.commit()
        finally:
            gradients.roll_back()
            del failure
        ranks.average()
        return loss / ranks.count

    def _run(
        self, model: nn.Module, batches: Sequence[Batch], gradients: Gradients, scaler: Any
    ) -> float:
        gradients.set_aside(model.parameters())
        gradients.allocate(leaf for each in self._expected if (leaf := each()) is not None)
        if scaler is not None and (parameter := next(model.parameters(), None)) is not None:
            # A scaler cannot step until it has scaled, and this rank may have no examples.
            scaler.scale(parameter.new_zeros(()))
        batch_norms = models.batch_norms_in(model)
        lengths = [batch.lengths for batch in batches]
        parts = _core.Parts(lengths, in_pairs=bool(batch_norms))

        may_be_split = not parts.fit_whole(self._runner.sizer())
        rewind = models.keep_state(batch_norms) if may_be_split else None
        loss = _Pass(self._runner, batches, gradients, scaler).run(parts)
        if rewind and parts.was_split and parts.fit_whole(self._runner.sizer()):
            # Those parts only measured. A batch that fits gets exactly the result of plain PyTorch.
            rewind()
            gradients.clear()
            parts = _core.Parts(lengths, in_pairs=bool(batch_norms))
            loss = _Pass(self._runner, batches, gradients, scaler).run(parts)

        self._expected = [weakref.ref(leaf) for leaf in gradients.drop_blanks()]
        if parts.was_split:
            self._announce_split(has_batch_norm=bool(batch_norms))
            # Or the optimizer's state would be cut from the parts' cached blocks, and pin them.
            self._runner.release()
        return loss

    def _announce_split(self, *, has_batch_norm: bool) -> None:
        if self.has_split:
            return
        self.has_split = True
        log.info("the training batch does not fit whole, so its gradient is added up in parts")
        if has_batch_norm:
            warnings.warn(
                "the batch is being split, and BatchNorm takes its statistics from each part, so "
                "the gradient differs from the whole batch's. Put those layers in eval() mode, or "
                "use GroupNorm or LayerNorm.",
                stacklevel=5,
            )


class _Pass:
    """One run through all the parts."""

    def __init__(
        self, runner: Runner, batches: Sequence[Batch], gradients: Gradients, scaler: Any
    ) -> None:
        self._runner, self._batches = runner, batches
        self._gradients, self._scaler = gradients, scaler
        self._backward_began = False

    def run(self, parts: _core.Parts) -> float:
        total = 0.0
        while part := parts.next(self._runner.sizer()):
            if (loss := self._attempt(part)) is not None:
                total += loss
                parts.finished()
                continue
            parts.failed()
            if self._backward_began:
                # Some gradients hold this part and some do not, and no one can tell which.
                self._gradients.clear()
                parts.restart()
                total = 0.0
        return total

    def _attempt(self, part: _core.Part) -> float | None:
        batch, indices = self._batches[part.batch], part.indices
        share = batch.share(indices)
        if not share:
            return 0.0  # Its mean would be 0 / 0.
        self._backward_began = False
        finished = self._runner.attempt(
            lambda: self._backward(batch.loss(indices), share),
            part.shape,
            indices[0],
        )
        if finished is None:
            return None
        log.debug("ran a part of %d at length %d", len(indices), part.shape.length)
        return finished.result

    def _backward(self, mean: object, share: float) -> float:
        if not isinstance(mean, torch.Tensor) or mean.numel() != 1:
            got = f"shape {tuple(mean.shape)}" if isinstance(mean, torch.Tensor) else repr(mean)
            raise TypeError(
                f"the loss must be the part's mean, a tensor of one number. Got {got:.60}"
            )
        loss = mean.to(torch.promote_types(mean.dtype, torch.float32)) * share
        self._gradients.set_aside_behind(loss)
        self._backward_began = True
        with torch.autocast(loss.device.type, enabled=False):
            (loss if self._scaler is None else self._scaler.scale(loss)).backward()
        # Under the caller's autocast, the weights' casts would pass for memory that is held.
        torch.clear_autocast_cache()
        return loss.item()

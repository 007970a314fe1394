"""The gradient of a whole batch, however it has to be split."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._arguments import Budget, as_budget, as_number, require_callable
from ._profile import lengths_of

if TYPE_CHECKING:
    import torch

    from ._training.examples import Collated, Listed


class Accumulator:
    """Runs a PyTorch training batch in the largest parts that fit, and adds up their gradients.

    Keep one for the whole run: it learns from every part what the next can hold.

    Args:
        model: The module that is trained. Under DDP, the DistributedDataParallel wrapper.
        length: Gives what an example's cost grows with, such as its tokens.
        weight: Gives an example's share of the loss: for a mean over tokens, how many it has.
        scaler: The GradScaler, if there is one. The gradients are left scaled, for its `step`.
        budget: What one part may add to what the process holds: a share of the available memory,
            bytes, or a size such as ``"6GiB"``.

    Raises:
        ValueError: If the model's passes cannot be repeated on one rank alone, as under FSDP.
    """

    def __init__(
        self,
        model: "torch.nn.Module",
        *,
        length: Callable[[Any], int] | None = None,
        weight: Callable[[Any], float] | None = None,
        scaler: "torch.amp.GradScaler | None" = None,
        budget: Budget = 0.9,
    ) -> None:
        from ._training import models, step

        models.require_supported(model)
        require_callable(length, "length", optional=True)
        require_callable(weight, "weight", optional=True)
        if scaler is not None and not hasattr(scaler, "scale"):
            raise TypeError(f"scaler must be a torch.amp.GradScaler, got {type(scaler).__name__}")
        self._model, self._length, self._weight, self._scaler = model, length, weight, scaler
        self._stepper = step.Stepper(as_budget(budget))

    def backward(self, examples: Any, loss_fn: Callable[[Any], "torch.Tensor"]) -> float:
        """Add the gradient of the batch's mean loss to ``.grad``, and return that loss.

        Under DDP every rank must call this, and the mean is over all their examples. If it raises,
        it does so on every rank, and every gradient is as it was before the call.

        Args:
            examples: A list, or a collated batch: a tensor, or a dict or tuple of tensors, with a
                row for each example.
            loss_fn: Takes a part, in the form that `examples` has, and returns its mean loss. It
                may be given an example more than once.

        Returns:
            The loss, unscaled. It is NaN, and no gradient is added, if nothing has any weight.

        Raises:
            DoesNotFit: If one example alone is too much.
            ValueError: If the model or `loss_fn` communicates with other ranks.
        """
        from ._training import examples as forms
        from ._training import models, ranks, step

        everyone = ranks.ranks_of(self._model)
        try:
            models.require_supported(self._model)
            require_callable(loss_fn, "loss_fn")
            batch = forms.as_batch(examples)
            lengths, weights = self._lengths(batch), self._weights(batch)
        except Exception as error:
            everyone.sum([0], error)
            raise
        [total] = everyone.sum([sum(weights)], None)

        # Gradients are averaged over the ranks, so each counts its own once for every rank.
        scale = everyone.count / total if total else 0.0
        work = step.Batch(
            lengths,
            lambda indices: loss_fn(batch.part(indices)),
            lambda indices: scale * sum(weights[index] for index in indices),
        )
        loss = self._stepper.backward(self._model, everyone, [work], self._scaler)
        return loss if total else math.nan

    def _lengths(self, batch: "Listed | Collated") -> list[int]:
        if self._length is None:
            return [batch.width] * batch.size
        lengths = lengths_of(list(batch), self._length, None)
        return [max(lengths, default=1)] * batch.size if batch.is_padded else lengths

    def _weights(self, batch: "Listed | Collated") -> list[float]:
        if self._weight is None:
            return [1.0] * batch.size
        weights = [_as_weight(self._weight(example)) for example in batch]
        for index, weight in enumerate(weights):
            if not 0 <= weight < math.inf:
                raise ValueError(
                    f"a weight must be finite and not negative, but example {index}'s is {weight}"
                )
        return weights


def _as_weight(value: Any) -> float:
    """A count of tokens is often a tensor."""
    is_one_element = hasattr(value, "item") and math.prod(value.shape) == 1
    number = value.item() if is_one_element else value
    return float(number) if isinstance(number, bool) else as_number(number, "what `weight` returns")

"""The Accumulator's own cost, around a small model."""

import random
from collections.abc import Callable

import brim


def one_batch(count: int) -> Callable[[], float]:
    import torch

    model = torch.nn.Embedding(256, 256)
    draw = random.Random(0)
    examples = [torch.ones(draw.randint(1, 64), dtype=torch.long) for _ in range(count)]

    def loss(part: list[torch.Tensor]) -> torch.Tensor:
        return model(torch.nn.utils.rnn.pad_sequence(part, batch_first=True)).square().mean()

    accumulator = brim.Accumulator(model, length=len, weight=len, budget="16MiB")
    accumulator.backward(examples[:256], loss)
    return lambda: accumulator.backward(examples, loss)


CASES = {"Accumulator: examples in one batch": (2000, one_batch)}

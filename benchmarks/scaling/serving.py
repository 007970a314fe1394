"""The Batcher's own cost, around a model that does nothing."""

import asyncio
import random
from collections.abc import Callable

import brim


def from_clients(count: int, clients: int) -> Callable[[], None]:
    profile = brim.calibrate(
        lambda size, length: b"x" * (size * length << 10), max_length=64, budget="16MiB"
    )
    batcher = brim.Batcher(list, profile, length=len, sizes=[1, 4, 16], max_queue=count)
    draw = random.Random(0)
    texts = ["x" * draw.randint(1, 64) for _ in range(count)]

    async def client(own: list[str]) -> None:
        for text in own:
            assert await batcher.submit(text) is text

    async def serve() -> None:
        await asyncio.gather(*(client(texts[number::clients]) for number in range(clients)))

    return lambda: asyncio.run(serve())


CASES = {
    "Batcher: requests from 64 clients": (2000, lambda count: from_clients(count, 64)),
    "Batcher: requests that all wait at once": (2000, lambda n: from_clients(n, n)),
}

import asyncio

import numpy as np

import brim
from support.manual import program


def test_the_handler_answers_each_request_from_shared_calls():
    sizes = []

    def model(batch):
        sizes.append(len(batch))
        np.ones((len(batch), max(map(len, batch)), 4096), np.uint8)
        return [sum(tokens) for tokens in batch]

    page = {"brim": brim, "model": model}
    exec(program("serving"), page)

    async def ask():
        sizes.clear()
        replies = await asyncio.gather(*(page["handle"]([number] * 8) for number in range(40)))
        await page["batcher"].aclose()
        return replies

    assert asyncio.run(ask()) == [8 * number for number in range(40)]
    assert sum(sizes) == 40 > len(sizes)

"""Sending the requests and checking the replies."""

import http.client
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from ray import serve
from replicas import Fixed, Limited
from texts import LONGEST, Request

from serve_entities import ask

CLIENTS = 64
SERVERS = {"brim": Limited, "fixed": Fixed}


def timed(request: Request) -> tuple[bool, float]:
    """Whether the reply was the right one, and how long it took."""
    start = time.perf_counter()
    try:
        is_right = ask(request.text) == request.reply
    except (OSError, http.client.HTTPException) as error:
        print(f"lost a reply: {error}", file=sys.stderr)
        is_right = False
    return is_right, time.perf_counter() - start


def measure(name: str, requests: list[Request]) -> dict[str, float]:
    options = {"max_ongoing_requests": 512, "logging_config": {"enable_access_log": False}}
    try:
        server = serve.run(serve.deployment(SERVERS[name], **options).bind())
        before, began = server.counters.remote().result(), time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as clients:
            rights, latencies = zip(*clients.map(timed, requests), strict=True)
        seconds = time.perf_counter() - began
        after = server.counters.remote().result()
        most_of_the_longest = max(size for size, length in after["shapes"] if length == LONGEST)
        share = server.share_of_budget.remote(most_of_the_longest).result()
        if server.a_whole_burst_fits.remote().result():
            sys.exit("The memory limit is too loose to show whether batches are sized.")
    finally:
        serve.shutdown()

    shapes, tokens = after["shapes"], sum(request.tokens for request in requests)
    return {
        "requests": len(rights),
        "requests/s": len(rights) / seconds,
        "requests/CPU s": len(rights) / (after["cpu"] - before["cpu"]),
        "median, s": statistics.median(latencies),
        "99th percentile, s": statistics.quantiles(latencies, n=100)[98],
        "mean batch": len(rights) / len(shapes),
        "safe size": before["safe size"],
        "most of the longest": most_of_the_longest,
        "their cost/budget": share,
        "most of any": max(size for size, _ in shapes),
        "padded/real tokens": sum(size * length for size, length in shapes) / tokens,
        "out of memory": after["failures"],
        "wrong or lost": rights.count(False),
    }

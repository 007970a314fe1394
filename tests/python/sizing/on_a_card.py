"""Checks that need CUDA PyTorch and 2 GiB free. They share a process, and so its imports."""

import gc
import json
import logging
import random
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import pytest
import torch

import brim

layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True, device="cuda").eval()


@torch.inference_mode()
def run(batch_size, length):
    return layer(torch.zeros(batch_size, length, 512, device="cuda"))[:, 0, :4]


def encode(lengths):
    time.sleep(0.05)  # so that larger is faster, on any card
    return run(len(lengths), max(lengths))


def ooms():
    return torch.cuda.memory_stats()["num_ooms"]


def fits(batch_size, length):
    torch.cuda.empty_cache()
    try:
        run(batch_size, length)
    except torch.OutOfMemoryError:
        return False
    return True


CHECKS = []
check = CHECKS.append


@check
def calibrated_sizes_fit_and_come_close():
    probes, generator = [], torch.cuda.get_rng_state()

    def probe(*shape):
        probes.append(shape)
        torch.rand(1, device="cuda")
        run(*shape)

    profile = brim.calibrate(probe, max_length=512)
    assert len(probes) <= 24
    assert torch.equal(torch.cuda.get_rng_state(), generator)
    assert (profile.device, profile.weights) == (
        "cuda:0",
        pytest.approx(torch.cuda.memory_reserved(), rel=0.2),
    )
    assert profile.budget == pytest.approx(0.9 * torch.cuda.mem_get_info()[0], rel=0.02)
    assert all(fits(profile.batch_size(length), length) for length in range(1, 600, 3))
    assert not any(fits(int(1.5 * profile.batch_size(n)), n) for n in (50, 200, 512))


@check
def a_profile_is_refused_on_another_card_or_allocator():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "profile.json")
        brim.calibrate(run, max_length=8).save(path)
        assert brim.Profile.load(path).batch_size(8) > 100
        saved = json.loads(path.read_text())
        for name in ("card/cuda:0", "torch_version", "torch_allocator"):
            assert name in saved["conditions"]
            path.write_text(json.dumps(saved | {"conditions": {name: "another"}}))
            with pytest.raises(brim.Error, match=f'{name} was "another"'):
                brim.Profile.load(path)


@check
def a_profile_follows_the_current_card():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "profile.json")
        brim.calibrate(run, max_length=8).save(path)
        path.write_text(path.read_text().replace("cuda:0", "cuda:5"))
        assert brim.Profile.load(path).device == "cuda:0"


@check
def map_fills_the_card_without_running_out():
    lengths, before = [random.randint(200, 512) for _ in range(3000)], ooms()
    with brim.record() as recording, brim.phase("encode"):
        results = brim.map(encode, lengths, length=int)
    assert ooms() == before
    assert all(row.device.type == "cpu" and row.shape == (4,) for row in results)
    assert len(results) == len(lengths)
    (phase,) = recording.summary().to_dict()["phases"]
    assert phase["memory_peak"]["cuda:0"] > 1 << 30


@check
def map_keeps_its_cache_inside_a_tight_budget():
    reserved = []

    def watched(lengths):
        result = encode(lengths)
        reserved.append(torch.cuda.max_memory_reserved())
        return result

    run(1, 1)
    torch.cuda.empty_cache()
    start = torch.cuda.memory_reserved()
    brim.map(watched, [random.randint(64, 256) for _ in range(2000)], length=int, budget="600MiB")
    assert 0.7 <= (max(reserved) - start) / (600 << 20) <= 1


@check
def map_recovers_when_a_neighbour_takes_the_memory_under_it():
    grab = "import sys, torch; torch.ones(1, device='cuda'); print(flush=True); input(); " + (
        "x = torch.empty(800 << 20, dtype=torch.uint8, device='cuda'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", grab], **pipes) as neighbour:
        neighbour.stdout.readline()
        done, before, arrived = [], ooms(), False

        def identify(items):
            nonlocal arrived
            if len(done) > 1500 and not arrived:
                torch.cuda.empty_cache()
                print(file=neighbour.stdin, flush=True)
                arrived = neighbour.stdout.readline()
            encode([256] * len(items))
            done.extend(items)
            return items

        assert brim.map(identify, range(3000)) == sorted(done) == list(range(3000))
        assert ooms() == before + 1
        neighbour.kill()


@check
def an_item_that_cannot_fit_is_named():
    with pytest.raises(brim.DoesNotFit) as caught:
        brim.map(encode, [8, 16, 900_000, 8], length=int)
    error = caught.value
    assert (error.index, error.length) == (2, 900_000)
    assert error.needed > error.available > 1 << 30
    assert isinstance(error.__cause__, torch.OutOfMemoryError)
    assert torch.cuda.memory_allocated() < 100 << 20


@check
def results_that_pile_up_are_blamed():
    hoard, warnings = [], []
    handler = logging.Handler()
    handler.emit = lambda record: warnings.append(record.getMessage())
    logging.getLogger("brim").addHandler(handler)

    def leak(items):
        hoard.append(torch.empty(len(items), 16 << 20, dtype=torch.uint8, device="cuda"))
        return items

    with pytest.raises(brim.Error, match="smaller batch would not help"):
        brim.map(leak, range(1000), on_error=lambda *_: None)
    assert ["piling up" in text for text in warnings] == [True]


@check
def the_governor_settles_in_its_band():
    governor, size, sizes = brim.Governor(), 4, []
    for _ in range(14):
        run(size, 128)
        usage, size = governor.usage(), governor.adjust(size)
        sizes.append(size)
    assert 0.7 <= usage <= 0.9
    assert len(set(sizes[-4:])) == 1, sizes


@check
def memory_gives_the_frameworks_figures_and_a_peak_that_outlives_resets():
    torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
    brim.map(list, range(3))
    memory = brim.memory()
    assert (
        memory == brim.memory(0) == brim.memory(torch.device("cuda")) == brim.devices()[0].memory()
    )
    assert (memory.allocated, memory.reserved) == (
        torch.cuda.memory_allocated(),
        torch.cuda.memory_reserved(),
    )
    assert memory.peak >= 1 << 30 > torch.cuda.max_memory_allocated()
    assert memory.available == memory.free + memory.reserved - memory.allocated


outcomes = {}
for each in CHECKS:
    random.seed(0)
    try:
        outcomes[each.__name__] = each()
    except BaseException:  # noqa: BLE001 - the test fails with it
        outcomes[each.__name__] = traceback.format_exc()
    gc.collect()
    torch.cuda.empty_cache()
print(json.dumps(outcomes))

import datetime
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
import torch.distributed as dist
from common import (
    Spike,
    Tagger,
    assert_same,
    gradients,
    raises,
    room,
    run_checks,
    sentences,
    token_loss,
)
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

import brim

dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=120))
RANK = dist.get_rank()
BATCHES = [sentences(9, 5, seed=1), sentences(30, 14, seed=2)]


def whole(*batches):
    model = Tagger()
    losses = [token_loss(model, batch) for batch in batches]
    sum(losses).backward()
    return losses[-1].item(), gradients(model.parameters())


def wrapped(**options):
    model = DistributedDataParallel(Tagger(), **options)
    accumulator = brim.Accumulator(model, length=len, weight=len)

    def backward(batch):
        with room(512):
            loss = accumulator.backward(batch, lambda part: token_loss(model, part))
        return loss, gradients(model.parameters())

    return model, backward


def check_only_one_rank_runs_out():
    for where in ("forward", "backward"):
        model, backward = wrapped()
        spike = model.module.spike = Spike(where, lambda rows: RANK == 1 and rows > 4)
        model.module.offset += RANK  # DDP gives every rank the first one's buffers.
        for _ in range(2):
            model.zero_grad()
            assert_same(backward(BATCHES[RANK]), whole(BATCHES[0] + BATCHES[1]))
        assert bool(spike.failures) == (RANK == 1)


def check_no_sync_puts_off_the_average():
    model, backward = wrapped(gradient_as_bucket_view=True)
    with model.no_sync():
        _, local = backward(BATCHES[RANK][:4])
    first, both = BATCHES[0][:4] + BATCHES[1][:4], BATCHES[0] + BATCHES[1]
    assert not torch.allclose(local[-1], whole(first)[1][-1])
    assert_same(backward(BATCHES[RANK]), whole(first, both))


def check_a_rank_with_no_examples_between_ordinary_steps():
    model, backward = wrapped(find_unused_parameters=True)
    for _ in range(2):
        token_loss(model, BATCHES[0]).backward()
        assert_same(gradients(model.parameters()), whole(BATCHES[0])[1])
        model.zero_grad()
        assert_same(backward(BATCHES[1] if RANK else []), whole(BATCHES[1]))
        model.zero_grad()


def check_every_rank_raises_if_one_cannot_go_on():
    model, backward = wrapped()
    _, before = backward(BATCHES[RANK])
    model.module.spike = Spike("backward", lambda rows: RANK == 1)
    with raises(brim.DoesNotFit, "of length" if RANK else "rank 1 cannot go on"):
        backward(BATCHES[RANK])
    model.module.spike = Spike()
    with raises(TypeError, "Got int") if RANK == 0 else raises(brim.Error, "rank 0 cannot go on"):
        backward(BATCHES[1] if RANK else 7)
    assert_same(gradients(model.parameters()), before, 0)
    model.zero_grad()
    assert_same(backward(BATCHES[RANK]), whole(BATCHES[0] + BATCHES[1]))


def check_what_would_hang_is_refused():
    mesh = init_device_mesh("cpu", (2,))
    with raises(ValueError, "FSDP"):
        brim.Accumulator(fully_shard(torch.nn.Linear(4, 4), mesh=mesh))
    mesh._pg_registry.clear()  # DTensor's caches keep the mesh, which would keep gloo running.
    with raises(ValueError, "static_graph"):
        wrapped(static_graph=True)
    for shares_buffers in True, False:
        model, _ = wrapped(forward_sync_buffers=shares_buffers, find_unused_parameters=True)
        with raises(ValueError, "give the wrapper"):
            brim.Accumulator(model.module).backward(BATCHES[0], partial(token_loss, model))


def check_a_loss_that_communicates_is_refused_before_it_can_hang():
    def in_the_backward_pass(loss):
        loss.register_hook(lambda gradient: dist.all_reduce(gradient))

    def on_one_rank(_):
        if RANK:
            dist.barrier()

    model, backward = wrapped()
    for communicate in (
        lambda loss: dist.all_gather([loss.detach().clone() for _ in range(2)], loss.detach()),
        lambda loss: dist.group.WORLD.allreduce([loss.detach()]).wait(),
        in_the_backward_pass,
        on_one_rank,
    ):

        def loss_fn(part, communicate=communicate):
            loss = token_loss(model, part)
            communicate(loss)
            return loss

        with raises((ValueError, brim.Error), "loss that calls torch.distributed"):
            brim.Accumulator(model).backward(BATCHES[RANK], loss_fn)
    assert_same(backward(BATCHES[RANK]), whole(BATCHES[0] + BATCHES[1]))


def check_another_thread_may_communicate_meanwhile():
    model, count = DistributedDataParallel(Tagger()), torch.ones(1)

    def loss_fn(part):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(dist.all_reduce, count).result()
        return token_loss(model, part)

    brim.Accumulator(model).backward(BATCHES[RANK][:1], loss_fn)
    assert count == 2


run_checks(globals())

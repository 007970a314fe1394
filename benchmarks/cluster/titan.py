"""Llama 3 8B under FSDP2 on eight H200s, as torchtitan trained it in February 2025.

Source: github.com/datacrunch-research/benchmarks, docs/README.md, a log of torchtitan's
llama3_8b.toml that gives the peak reserved GiB. One sequence of 8,192 tokens a card, bfloat16 over
float32 weights, selective checkpointing by operator, expandable segments, and no compilation.
The log does not say which form of AdamW ran: the fused one is assumed, and so is flash attention.
"""

import itertools
import json
import os
from collections import defaultdict
from typing import Any

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn import functional
from torch.utils.checkpoint import CheckpointPolicy, create_selective_checkpoint_contexts

WIDTH, INNER, HEAD, GROUP, LAYERS, WORDS, LENGTH = 4096, 14336, 128, 4, 32, 128256, 8192
aten = torch.ops.aten


class Norm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return (wide * (wide.pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt()).type_as(x) * self.scale


def linear(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False)


def rotate(x: Tensor, turns: Tensor) -> Tensor:
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns[:, None]).flatten(3).type_as(x)


def share_among_heads(x: Tensor) -> Tensor:
    return x.unsqueeze(3).expand(-1, -1, -1, GROUP, -1).flatten(2, 3)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.inputs = nn.ModuleList(linear(WIDTH, WIDTH // share) for share in (1, GROUP, GROUP))
        self.mix = linear(WIDTH, WIDTH)
        self.gate, self.up = linear(WIDTH, INNER), linear(WIDTH, INNER)
        self.down = linear(INNER, WIDTH)
        self.first_norm, self.second_norm = Norm(), Norm()

    def attend(self, x: Tensor, turns: Tensor) -> Tensor:
        q, k, v = (project(x).unflatten(-1, (-1, HEAD)) for project in self.inputs)
        q, k = rotate(q, turns), rotate(k, turns)
        heads = (each.transpose(1, 2) for each in (q, share_among_heads(k), share_among_heads(v)))
        attended = functional.scaled_dot_product_attention(*heads, is_causal=True)
        return self.mix(attended.transpose(1, 2).flatten(2))

    def feed(self, x: Tensor) -> Tensor:
        return self.down(functional.silu(self.gate(x)) * self.up(x))

    def forward(self, x: Tensor, turns: Tensor) -> Tensor:
        x = x + self.attend(self.first_norm(x), turns)
        return x + self.feed(self.second_norm(x))


def keep_attention_and_every_other_product() -> Any:
    products = defaultdict(itertools.count)

    def policy(context: Any, operator: Any, *_: Any, **__: Any) -> CheckpointPolicy:
        keep = operator is aten._scaled_dot_product_flash_attention.default
        keep |= operator is aten.mm.default and next(products[context.is_recompute]) % 2 == 0
        return CheckpointPolicy.MUST_SAVE if keep else CheckpointPolicy.PREFER_RECOMPUTE

    return create_selective_checkpoint_contexts(policy)


class Llama(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        selective = {"context_fn": keep_attention_and_every_other_product}
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.ModuleList(checkpoint_wrapper(Block(), **selective) for _ in range(LAYERS))
        self.norm, self.head = Norm(), linear(WIDTH, WORDS)
        self.register_buffer("turns", torch.empty(LENGTH, HEAD // 2, dtype=torch.complex64))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x, self.turns)
        return self.head(self.norm(x))


peaks = {}


def read(moment: str) -> None:
    peaks[moment] = torch.cuda.max_memory_reserved() / 2**30
    torch.cuda.reset_peak_memory_stats()


dist.init_process_group("nccl")
torch.cuda.set_device(dist.get_rank())
torch.backends.cuda.enable_cudnn_sdp(False)
with torch.device("meta"):
    model = Llama()
precision = MixedPrecisionPolicy(torch.bfloat16, torch.float32)
for block in model.blocks:
    fully_shard(block, mp_policy=precision, reshard_after_forward=block is not model.blocks[-1])
fully_shard(model, mp_policy=precision).to_empty(device="cuda")
read("model")
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
for step in range(4):
    tokens, labels = torch.randint(WORDS, (2, 1, LENGTH)).cuda()
    optimizer.zero_grad()
    scores = model(tokens)
    loss = functional.cross_entropy(scores.flatten(0, 1).float(), labels.flatten())
    del scores
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
    optimizer.step()
    if step == 0:
        read("step 1")
read("later steps")
print(json.dumps(peaks))
dist.destroy_process_group()

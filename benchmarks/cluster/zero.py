"""Twenty linear layers under DDP on two cards, with Adam's state whole or sharded.

Source: github.com/pytorch/tutorials, recipes_source/zero_redundancy_optimizer.rst, which gives
rank 0's peak allocation in MB. It dates from PyTorch 1.8, whose Adam updated one tensor at a time,
and names no card. It used gloo, where this asks for nccl.
"""

import json
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.optim import ZeroRedundancyOptimizer

peaks = {}


def read(moment: str) -> None:
    peaks[moment] = torch.cuda.max_memory_allocated() // 10**6


dist.init_process_group("nccl")
torch.cuda.set_device(dist.get_rank())
layers = nn.Sequential(*(nn.Linear(2000, 2000, device="cuda") for _ in range(20)))
model = nn.parallel.DistributedDataParallel(layers, device_ids=[dist.get_rank()])
read("wrapped")
if "--shard" in sys.argv:
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, foreach=False)
else:
    optimizer = torch.optim.Adam(model.parameters(), foreach=False)
inputs, targets = torch.randn(2, 20, 2000, device="cuda")
nn.functional.mse_loss(model(inputs), targets).backward()
read("backward")
optimizer.step()
read("step")
print(json.dumps(peaks))
dist.destroy_process_group()

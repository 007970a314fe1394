"""A small convolutional network under the first FSDP on two cards.

Source: github.com/pytorch/pytorch, test/distributed/fsdp/test_fsdp_memory.py, which holds real
cards to within 1 MiB of these figures: the MiB allocated after the first forward pass, without
cuBLAS's workspaces. It names no card.
"""

import json
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel as Sharded
from torch.utils.checkpoint import checkpoint


def stage(inputs: int, outputs: int, kernel: int, padding: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=padding)
    return [convolution, Sharded(nn.BatchNorm2d(outputs)), nn.ReLU(inplace=True)]


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        stages = [layer for inputs in (64, 128, 128) for layer in stage(inputs, 128, 5, 2)]
        self.stem = Sharded(nn.Sequential(*stage(3, 64, 3, 0)))
        self.body = Sharded(nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten()))
        self.head = Sharded(nn.Linear(128, 10))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if "--checkpoint" in sys.argv:
            return self.head(checkpoint(self.body, self.stem(images), use_reentrant=True))
        return self.head(self.body(self.stem(images)))


dist.init_process_group("nccl")
torch.cuda.set_device(dist.get_rank())
images = torch.randn(2, 3, 224, 224).cuda()
model = Sharded(Network().cuda())
scores = model(images)
torch._C._cuda_clearCublasWorkspaces()
print(json.dumps({"forward": torch.cuda.memory_allocated() / 2**20}))
dist.destroy_process_group()

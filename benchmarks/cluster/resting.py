"""What the 70B scripts print once they have trained."""

import json
import os
import re
from pathlib import Path

import torch


def host_peak(pid: int) -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def print_figures(parameters: int) -> None:
    host = host_peak(os.getpid()) + host_peak(os.getppid())  # torchrun's too
    resting = torch.cuda.memory_allocated()
    print(json.dumps({"parameters": parameters, "resting": resting, "host": host}))

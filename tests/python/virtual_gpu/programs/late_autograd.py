"""Ends while the autograd thread waits for the GIL, as happens by chance on a busy machine."""

import ctypes
import os
import sys
from pathlib import Path

import torch

sleep_holding_the_gil = ctypes.PyDLL(None).usleep

# On one core, the thread then runs only while this one sleeps.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
weight = torch.ones(4, device="cuda", requires_grad=True)
weight.sum().backward()
for thread in Path("/proc/self/task").iterdir():
    if "autograd" in (thread / "comm").read_text():
        os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))

sys.setswitchinterval(1)
weight.sum().backward()
sleep_holding_the_gil(200_000)
